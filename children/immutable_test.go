package children_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestAnImmutableFieldIsNamedAndNothingIsDeleted(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{}, &batchv1.Job{}, &corev1.Secret{}, &corev1.Service{}, &rbacv1.RoleBinding{})
	version := func(v int) list {
		d, svc, secret := deployment("a", "shop:1"), service("a"), password("a")
		d.Spec.Selector, d.Spec.Template = pods(fmt.Sprint("private", v), "shop:1")
		secret.Type = corev1.SecretType(fmt.Sprint("private", v))
		svc.Spec.ClusterIP = []string{"", "None"}[v]
		binding := &rbacv1.RoleBinding{ObjectMeta: named("a"), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: fmt.Sprint("private", v)}}
		return listOf(d, job("a", fmt.Sprint("private", v)), secret, svc, binding)
	}
	e.apply(version(0))
	e.catchUp()
	state, err := e.try(version(1))
	assert.NotContains(t, err.Error(), "private", "the error shows contents")
	for i, want := range []string{"spec.selector", "spec.template", "type", "spec.clusterIPs[0]", "roleRef"} {
		immutable, ok := errors.AsType[*children.ImmutableError](state[i].Err)
		require.True(t, ok, state[i].Err)
		assert.Contains(t, immutable.Fields, want)
	}
	e.requireRequests(5)

	l := version(1)
	for i := range l {
		l[i].Recreate = true
	}
	e.apply(l, recreated, recreated, recreated, recreated, recreated)
	e.requireRest(l)
}

func TestAStatefulSetIsRecreatedAndKeepsItsPods(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{})
	set := statefulSet("a", "shop:1")
	l := list{{Object: set, Recreate: true, KeepPods: true}}
	e.apply(l)
	pod := e.dependent(set, "apps/v1", "StatefulSet")

	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	e.apply(l, recreated)
	e.until(l, children.State.Ready)
	require.NoError(t, server.Settle(t.Context()))
	assert.Equal(t, appsv1.ParallelPodManagement, stored(e, set).Spec.PodManagementPolicy)
	assert.True(t, e.exists(pod))
}

func TestAChangedClaimTemplateNeedBlockNoOtherChange(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{})
	version := func(image, class string) *appsv1.StatefulSet {
		set := statefulSet("a", image)
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*claim("data", "1Gi")}
		set.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = &class
		return set
	}
	e.apply(listOf(version("shop:1", "slow")))
	e.requireRest(listOf(version("shop:1", "slow")))
	next := version("shop:2", "fast")
	e.apply(list{{Object: next, HandOver: []string{"spec.volumeClaimTemplates"}}}, updated)
	assert.Equal(t, "shop:2", stored(e, next).Spec.Template.Spec.Containers[0].Image)

	e.until(list{{Object: next, Recreate: true, KeepPods: true}}, children.State.Ready)
	assert.Equal(t, "fast", *stored(e, next).Spec.VolumeClaimTemplates[0].Spec.StorageClassName)
}

func TestARefusedReplacementDeletesNothing(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	l := list{{Object: d, Recreate: true}}
	e.apply(l)
	before := stored(e, d)

	d.Spec.Selector.MatchLabels["app"] = "matches-no-pod"
	_, err := e.try(l)
	require.ErrorContains(t, err, "its replacement is refused")
	d.Spec.Selector.MatchLabels["app"], d.Spec.Replicas = "a", new(int32(-1))
	_, err = e.try(l)
	require.ErrorContains(t, err, "spec.replicas")
	assert.Equal(t, before.UID, stored(e, d).UID)
	assert.Equal(t, before.Spec, stored(e, d).Spec)
}

// requireImmutable shows that the change is an ImmutableError, and is made with Recreate.
func (e *env) requireImmutable(before, after client.Object) {
	e.t.Helper()
	e.apply(listOf(before))
	e.catchUp()
	old := stored(e, before)
	_, err := e.try(listOf(after))
	require.ErrorAs(e.t, err, new(*children.ImmutableError))
	e.requireUntouched(old)
	l := list{{Object: after, Recreate: true}}
	e.untilAction(l, recreated)
	e.until(l, func(s children.State) bool { return s[0].Action != waiting })
	require.NotEqual(e.t, old.GetUID(), stored(e, after).GetUID())
}

func TestAHeadlessServiceGetsAnAddressOnlyByRecreation(t *testing.T) {
	e := newEnv(t, &corev1.Service{})
	headless, nodePort := service("a"), service("a")
	headless.Spec.ClusterIP, nodePort.Spec.Type = corev1.ClusterIPNone, corev1.ServiceTypeNodePort
	for _, next := range []*corev1.Service{service("a"), nodePort} {
		e.requireImmutable(headless, next)
		assert.NotEqual(t, corev1.ClusterIPNone, stored(e, next).Spec.ClusterIP)
		e.apply(nil, pruned)
	}
	e.apply(listOf(headless))
	e.apply(list{{Object: service("a"), HandOver: []string{"spec.clusterIP"}}}, updated)
}

func TestARecreatedAndPrunedChildIsMissingWhileTheWatchLags(t *testing.T) {
	e := newEnv(t, &batchv1.Job{})
	first := listOf(job("a", "shop:1"))
	e.apply(first)
	e.catchUp()
	e.holdEvents()
	e.apply(list{{Object: job("a", "shop:2"), Recreate: true}}, recreated)
	e.apply(nil, pruned)
	e.apply(first, created)
}

func TestAPodGainsAContainerOnlyByRecreation(t *testing.T) {
	e := newEnv(t, &corev1.Pod{})
	pod := &corev1.Pod{ObjectMeta: named("a"), Spec: job("a", "shop:1").Spec.Template.Spec}
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	next := pod.DeepCopy()
	next.Spec.Containers = append(next.Spec.Containers, corev1.Container{Name: "second", Image: "proxy"})
	e.requireImmutable(pod, next)
}

func TestACELRuleIsQuotedAndMayMakeAFieldImmutable(t *testing.T) {
	e := prepare(t, custom("Ruled", "", nil))
	require.NoError(t, testfixture.Install(t.Context(), server.Config(), os.DirFS("testdata/ruled")))
	e.start()
	version := func(zone, disk string, size int) client.Object {
		return custom("Ruled", "a", map[string]any{"zone": zone, "disk": map[string]any{"type": disk}, "size": int64(size)})
	}
	e.requireImmutable(version("a", "ssd", 1), version("b", "ssd", 1))
	e.requireImmutable(version("b", "ssd", 1), version("b", "hdd", 1))
	before := stored(e, version("", "", 0))
	for size, want := range map[int]string{9: "too large: the size must be below 5", 2: "the size cannot be changed while a backup runs"} {
		_, err := e.try(list{{Object: version("b", "hdd", size), Recreate: true}})
		assert.ErrorContains(t, err, want)
		e.requireUntouched(before)
	}
}

func TestOnlyAWebhookThatSaysImmutableCausesARecreation(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	refusals := map[string]error{
		"busy":    errors.New("the data cannot be changed while a backup runs"),
		"later":   apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "a", field.ErrorList{field.Forbidden(field.NewPath("data"), "immutable until noon")}),
		"frozen":  apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "a", field.ErrorList{field.Forbidden(field.NewPath("data"), "there is a change freeze")}),
		"broken":  apierrors.NewInternalError(errors.New("cannot load the list of immutable fields")),
		"state":   apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "a", field.ErrorList{field.Forbidden(field.NewPath("data"), "cannot be changed when a backup runs")}),
		"name":    errors.New("[immutable-labels] ConfigMap/shop/immutable is for administrators"),
		"forever": errors.New("data.k is immutable"),
	}
	testenv.Admit(t, server, here(e, configMap("a")), func(c *corev1.ConfigMap) error { return refusals[c.Data["k"]] },
		testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Update}})
	e.requireImmutable(configMap("a", "k", "first"), configMap("a", "k", "forever"))
	before := stored(e, configMap("a"))
	for _, v := range []string{"busy", "later", "frozen", "broken", "state", "name"} {
		_, err := e.try(list{{Object: configMap("a", "k", v), Recreate: true}})
		require.Error(t, err, v)
		assert.NotErrorAs(t, err, new(*children.ImmutableError), v)
		e.requireUntouched(before)
	}
}

func TestAWebhookThatFindsTheReplacementTakenPreventsTheDeletion(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	s := secret("a", "1234")
	l := list{{Object: s, Recreate: true}}
	e.apply(l)
	before := stored(e, s)
	testenv.Admit(t, server, here(e, s), func(*corev1.Secret) error {
		return apierrors.NewAlreadyExists(schema.GroupResource{Resource: "hosts"}, "shop")
	}, testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Create}})
	s.Type = "example.com/other"
	_, err := e.try(l)
	require.ErrorContains(t, err, "its replacement is refused")
	e.requireUntouched(before)
}

func TestAServiceThatAsksForATakenAddressIsNotDeleted(t *testing.T) {
	if !server.Real() {
		t.Skip("it takes kube-apiserver's allocator")
	}
	e := newEnv(t, &corev1.Service{})
	alias := &corev1.Service{ObjectMeta: named("a"), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "example.com"}}
	e.apply(listOf(alias))
	before, next := stored(e, alias), service("a")
	next.Spec.ClusterIP = create(e, service("holder")).Spec.ClusterIP
	_, err := e.try(list{{Object: next, Recreate: true}})
	require.ErrorContains(t, err, "already allocated")
	e.requireUntouched(before)
}

func TestAClaimIsNotRecreatedForItsSize(t *testing.T) {
	if !server.Real() {
		t.Skip("it takes kube-apiserver's validation")
	}
	e := newEnv(t, &corev1.PersistentVolumeClaim{})
	sized := func(size string) list {
		c := claim("data", size)
		c.Spec.StorageClassName = new("")
		return list{{Object: c, Recreate: true, Prune: children.PruneAlways}}
	}
	e.apply(sized("2Gi"))
	for _, size := range []string{"3Gi", "1Gi"} {
		_, err := e.try(sized(size))
		require.Error(t, err, size)
		require.True(t, e.exists(claim("data", size)), size)
		require.Equal(t, "2Gi", stored(e, claim("data", size)).Spec.Resources.Requests.Storage().String())
	}
}
