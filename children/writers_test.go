package children_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func withSecondContainer(d *appsv1.Deployment) *corev1.Container {
	pod := &d.Spec.Template.Spec
	pod.Containers = append(pod.Containers, corev1.Container{Name: "second", Image: "proxy:1", ReadinessProbe: pod.Containers[0].ReadinessProbe.DeepCopy()})
	return &pod.Containers[1]
}

func TestARepairRemovesOnlyTheFieldThatCannotStandBesideOurs(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	withSecondContainer(d).ReadinessProbe.ProbeHandler = corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(80)}}
	e.apply(listOf(d))
	const first, second = container + "/readinessProbe", "/spec/template/spec/containers/1/readinessProbe"
	e.edit(d, `[{"op":"add","path":"`+first+`/initialDelaySeconds","value":7},{"op":"add","path":"`+second+`/initialDelaySeconds","value":9}]`)
	want := stored(e, d).Spec
	for _, swap := range []string{ // the server names their field in one, and ours in the other
		`[{"op":"move","from":"` + first + `/httpGet","path":"` + first + `/tcpSocket"},{"op":"replace","path":"` + first + `/tcpSocket","value":{"port":80}}]`,
		`[{"op":"move","from":"` + second + `/tcpSocket","path":"` + second + `/httpGet"}]`,
	} {
		e.edit(d, swap)
		e.catchUp()
		generation := stored(e, d).Generation
		e.apply(listOf(d), repaired)
		assert.Equal(t, want, stored(e, d).Spec)
		assert.Equal(t, generation+1, stored(e, d).Generation, "one roll-out")
	}
	e.requireRest(listOf(d))
}

func TestAnApplyThatFailsHasChangedNothing(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	e.apply(listOf(d))
	requireRefusal := func(l list, text ...string) {
		t.Helper()
		e.catchUp()
		before := stored(e, d)
		_, err := e.try(l)
		for _, want := range text {
			require.ErrorContains(t, err, want)
		}
		after := stored(e, d)
		after.ResourceVersion = before.ResourceVersion
		require.Equal(t, before, after)
	}
	e.edit(d, `[{"op":"add","path":"`+container+`/resources/limits/memory","value":"1Gi"}]`)
	if server.Real() { // the embedded server does not compare requests with limits
		next := d.DeepCopy()
		withSecondContainer(next).Resources = corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("2")}, Limits: corev1.ResourceList{"cpu": resource.MustParse("1")},
		}
		requireRefusal(listOf(next), "containers[1].resources.requests")
		next = d.DeepCopy()
		next.Spec.Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"memory": resource.MustParse("2Gi")}
		requireRefusal(listOf(next), "limits.memory", `"other"`)
	}

	e.edit(d, `[{"op":"replace","path":"`+container+`/readinessProbe","value":{"tcpSocket":{"port":80}}}]`)
	testenv.Admit(t, server, here(e, d), func(d *appsv1.Deployment) error {
		if *d.Spec.Replicas > 3 {
			return errors.New("too many")
		}
		return nil
	}, testenv.AdmitOptions{})
	d.Spec.Replicas = new(int32(-1))
	requireRefusal(listOf(d), "spec.replicas")
	d.Spec.Replicas = new(int32(4))
	requireRefusal(listOf(d), "too many")
}

func TestAFormerFieldManagerIsTakenOverOnce(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.opts.FormerFieldManagers = []string{"manager"}
	old := here(e, configMap("a", "k", "1", "dropped", "v"))
	old.OwnerReferences = e.ownerReference()
	require.NoError(t, server.Client().Create(t.Context(), old, client.FieldOwner("manager")))
	e.start()
	e.apply(listOf(configMap("a", "k", "1")))
	theirs := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":["example.com/theirs"]}}`))
	require.NoError(t, server.Client().Patch(t.Context(), old, theirs, client.FieldOwner("manager")))
	e.apply(listOf(configMap("a", "k", "2")), updated)
	assert.Len(t, stored(e, old).Finalizers, 1)
	assert.Equal(t, map[string]string{"k": "2"}, stored(e, old).Data)
}

func TestATakeoverKeepsTheDefaultsThatWereStored(t *testing.T) {
	e := prepare(t, &appsv1.Deployment{}, &corev1.Service{})
	e.opts.FormerFieldManagers = []string{"manager"}
	d, svc := here(e, deployment("a", "shop:latest")), here(e, service("a"))
	old := client.WithFieldOwner(server.Client(), "manager")
	for _, obj := range []client.Object{d, svc} {
		obj.SetOwnerReferences(e.ownerReference())
		require.NoError(t, old.Create(t.Context(), obj))
	}
	require.NoError(t, old.Patch(t.Context(), d, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"`+container+`/image","value":"shop:1"}]`))))
	require.NoError(t, old.Patch(t.Context(), svc, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/ports/0/port","value":81}]`))))
	e.catchUp()
	moved := service("a")
	moved.Spec.Ports[0].Port = 81
	l := listOf(deployment("a", "shop:1"), moved)
	e.apply(l, updated, updated)
	assert.Equal(t, d.Spec, stored(e, d).Spec)
	assert.Equal(t, svc.Spec, stored(e, svc).Spec)
	e.requireRest(l)
}

func TestAFieldThatAnotherSetBeforeUsStaysWhenWeDropIt(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	create(e, configMap("a", "shared", "v"))
	e.apply(list{{Object: configMap("a", "shared", "v", "ours", "v"), Adopt: true}}, adopted)
	e.apply(listOf(configMap("a")), updated)
	assert.Equal(t, map[string]string{"shared": "v"}, stored(e, configMap("a")).Data)
}

func TestAKeyWithDotsIsHandedOver(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &appsv1.Deployment{}, custom("Plain", "", nil))
	certificate := &corev1.Secret{ObjectMeta: named("a"), StringData: map[string]string{"tls.crt": "first", "tls.key": "first"}}
	plain := custom("Plain", "a", map[string]any{"files": map[string]any{"a.conf": "first"}})
	l := list{{Object: certificate, HandOver: []string{"data.tls.crt", "stringData.tls.key"}}, {Object: plain, HandOver: []string{"spec.files.a.conf"}}}
	e.apply(l)
	e.edit(certificate, `{"stringData":{"tls.crt":"theirs","tls.key":"theirs"}}`)
	e.edit(plain, `{"spec":{"files":{"a.conf":"theirs"}}}`)
	e.start()
	certificate.Labels = map[string]string{"new": "label"}
	e.apply(l, updated, unchanged)
	assert.Equal(t, map[string][]byte{"tls.crt": []byte("theirs"), "tls.key": []byte("theirs")}, stored(e, certificate).Data)

	for path, obj := range map[string]client.Object{"spec.replica": deployment("b", "i"), "spec.Replicas": deployment("b", "i"), "spec.file": plain, "status.replicas": deployment("b", "i")} {
		_, err := e.try(list{{Object: obj, HandOver: []string{path}}})
		assert.ErrorIs(t, err, children.ErrInvalid, path)
	}
}

// rewrittenJob returns a Job whose image a webhook changes when it is created.
func (e *env) rewrittenJob() *batchv1.Job {
	j := job("a", "shop:1")
	testenv.Admit(e.t, server, here(e, j), func(j *batchv1.Job) error {
		j.Spec.Template.Spec.Containers[0].Image = "mirror/shop:1"
		return nil
	}, testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Create}})
	return j
}

func TestARepairOfOurMarksWritesOnlyTheMarks(t *testing.T) {
	e := newEnv(t, &batchv1.Job{})
	j := e.rewrittenJob()
	l := list{{Object: j, Recreate: true}}
	e.apply(l)
	before := stored(e, j)
	for _, field := range []string{"ownerReferences", "labels", "annotations"} {
		e.edit(j, `{"metadata":{"`+field+`":null}}`)
		e.until(l, func(s children.State) bool { return s[0].Action != unchanged })
		after := stored(e, j)
		require.Equal(t, before.UID, after.UID, field)
		assert.True(t, metav1.IsControlledBy(after, e.owner))
		assert.Equal(t, before.Annotations, after.Annotations)
	}
	e.requireRest(l)
}

func TestPodsAreKeptOnlyIfTheNewSelectorFindsThem(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{})
	set := statefulSet("a", "shop:1")
	l := list{{Object: set, Recreate: true, KeepPods: true}}
	e.until(l, children.State.Ready)
	before := stored(e, set)

	set.Spec.Template.Labels["tier"], set.Spec.Selector.MatchLabels["tier"] = "db", "db"
	_, err := e.try(l)
	require.ErrorContains(t, err, "selector")
	e.requireUntouched(before)

	delete(set.Spec.Selector.MatchLabels, "tier")
	require.NoError(t, server.SetRollout(t.Context(), here(e, set), testenv.RolloutHeld))
	e.apply(l, updated)
	set.Spec.Selector.MatchLabels["tier"] = "db"
	_, err = e.try(l)
	require.ErrorContains(t, err, "selector", "old Pods lack the label")

	require.NoError(t, server.SetRollout(t.Context(), here(e, set), testenv.RolloutComplete))
	e.catchUp()
	e.apply(l, recreated)
}

func TestEveryCharacterIsStoredAsGiven(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	for _, text := range []string{"a\u0085b", "\u007f\u0080\u009f\u00a0", "\x00\x1b\u2028\ufeff\ufffe\uffff\U0001F600 \\u0085"} {
		l := listOf(configMap("a", "k", text))
		_, err := e.kids.Plan(t.Context(), e.owner, l)
		require.NoError(t, err)
		e.apply(l)
		assert.Equal(t, text, stored(e, configMap("a")).Data["k"])
	}
}

func TestTheOperatorsOwnAnnotationsAreStored(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	c := configMap("a")
	c.Annotations = map[string]string{e.opts.Domain + "/revision": "7", e.opts.Domain + "/secrets": "db,tls"}
	e.apply(listOf(c))
	assert.Subset(t, stored(e, c).Annotations, c.Annotations)
}

func TestAnEditedVolumeIsRepaired(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "s"}}}}
	d.Spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: "/v"}}
	e.apply(listOf(d))
	e.edit(d, `[{"op":"replace","path":"/spec/template/spec/volumes/0","value":{"name":"v","emptyDir":{}}}]`)
	e.catchUp()
	e.apply(listOf(d), repaired)
}

func TestAnEditedBackendIsRepaired(t *testing.T) {
	e := newEnv(t, &networkingv1.Ingress{})
	i := &networkingv1.Ingress{ObjectMeta: named("a"), Spec: networkingv1.IngressSpec{DefaultBackend: &networkingv1.IngressBackend{
		Service: &networkingv1.IngressServiceBackend{Name: "a", Port: networkingv1.ServiceBackendPort{Number: 80}},
	}}}
	e.apply(listOf(i))
	e.edit(i, `[{"op":"replace","path":"/spec/defaultBackend","value":{"resource":{"kind":"Bucket","name":"b"}}}]`)
	e.catchUp()
	e.apply(listOf(i), repaired)
}

func TestAnothersRequestsAreNotRemovedForOurLimits(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	withSecondContainer(d)
	c := d.Spec.Template.Spec.Containers
	c[0].Resources = corev1.ResourceRequirements{}
	e.apply(listOf(d))
	e.edit(d, `[{"op":"add","path":"`+container+`/resources","value":{"requests":{"cpu":"2","memory":"1Gi"}}},
		{"op":"add","path":"/spec/template/spec/containers/1/resources","value":{"requests":{"memory":"64Mi"}}}]`)
	e.catchUp()
	for i := range c {
		c[i].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("1")}
	}
	_, err := e.try(listOf(d))
	if server.Real() {
		assert.ErrorContains(t, err, "requests.cpu")
	}
	now := stored(e, d).Spec.Template.Spec.Containers
	assert.Equal(t, "1Gi", now[0].Resources.Requests.Memory().String())
	assert.Equal(t, "64Mi", now[1].Resources.Requests.Memory().String(), "a container that has no clash")
}

func TestARestoredJobDoesNotRunAgain(t *testing.T) {
	e := newEnv(t, &batchv1.Job{})
	j := e.rewrittenJob()
	l := list{{Object: j, Recreate: true}}
	e.apply(l)
	uid := stored(e, j).UID
	require.NoError(t, e.Other.Delete(t.Context(), e.owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	e.catchUp()
	e.owner = e.Create("shop")
	_, err := e.try(l)
	assert.NoError(t, err)
	assert.Equal(t, uid, stored(e, j).UID)
}
