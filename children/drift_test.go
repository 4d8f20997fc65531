package children_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// requireUndone shows that an edit requeues the owner and is undone once, and that one is found after a restart.
func (e *env) requireUndone(obj client.Object, edit func(), undone func() bool) {
	e.t.Helper()
	e.apply(listOf(obj))
	e.catchUp()
	e.apply(listOf(obj))
	for _, restart := range []bool{false, true} {
		edit()
		require.False(e.t, undone())
		if restart {
			e.start()
		} else {
			e.awaitRequeue()
		}
		e.apply(listOf(obj))
		require.True(e.t, undone())
		e.apply(listOf(obj), unchanged)
	}
	e.requireRest(listOf(obj))
}

func TestAnEmptyListStaysEmpty(t *testing.T) {
	e := newEnv(t, &networkingv1.NetworkPolicy{}, &rbacv1.RoleBinding{})
	typed := &networkingv1.NetworkPolicy{ObjectMeta: named("typed"), Spec: networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{}}}
	rendered := &unstructured.Unstructured{Object: object{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": object{"name": "rendered"}, "spec": object{"podSelector": object{}, "ingress": []any{}},
	}}
	for _, policy := range []client.Object{typed, rendered} {
		e.requireUndone(policy, func() { e.edit(policy, `{"spec":{"ingress":[{}]}}`) }, func() bool {
			return stored(e, &networkingv1.NetworkPolicy{ObjectMeta: named(policy.GetName())}).Spec.Ingress == nil
		})
	}

	binding := &rbacv1.RoleBinding{ObjectMeta: named("a"), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "a"}}
	bind := func() { e.edit(binding, `{"subjects":[{"kind":"User","name":"eve"}]}`) }
	e.apply(listOf(binding))
	bind()
	e.catchUp()
	e.requireRest(listOf(binding))
	binding.Subjects = []rbacv1.Subject{}
	e.apply(listOf(binding), repaired)
	e.requireUndone(binding, bind, func() bool { return stored(e, binding).Subjects == nil })

	bind()
	e.catchUp()
	binding.Labels = map[string]string{"changed": "meanwhile"}
	e.apply(listOf(binding), updated)
	assert.Nil(t, stored(e, binding).Subjects)
}

func TestAnEmptyListThatIsNotOursToKeepMayBeFilled(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{}, &rbacv1.ClusterRole{})
	d := deployment("a", "shop:1")
	d.Spec.Template.Spec.Containers[0].Env, d.Spec.Template.Spec.Tolerations = []corev1.EnvVar{}, []corev1.Toleration{}
	aggregated := &rbacv1.ClusterRole{ObjectMeta: named(e.Namespace), Rules: []rbacv1.PolicyRule{}, AggregationRule: &rbacv1.AggregationRule{
		ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"a": "b"}}},
	}}
	l := list{{Object: d, HandOver: []string{"spec.template.spec.tolerations"}}, {Object: aggregated, Prune: children.PruneNever}}
	e.apply(l)
	e.edit(d, `[{"op":"add","path":"`+container+`/env","value":[{"name":"THEIRS"}]},{"op":"add","path":"/spec/template/spec/tolerations","value":[{"operator":"Exists"}]}]`)
	e.edit(aggregated, `{"rules":[{"apiGroups":[""],"resources":["pods"],"verbs":["get"]}]}`)
	e.catchUp()
	e.requireRest(l)
}

func TestSwappedInitContainersAreSwappedBack(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	d.Spec.Template.Spec.InitContainers = []corev1.Container{{Name: "restore", Image: "i"}, {Name: "migrate", Image: "i"}}
	const inits = "/spec/template/spec/initContainers"
	e.requireUndone(d, func() { e.edit(d, `[{"op":"move","from":"`+inits+`/0","path":"`+inits+`/1"}]`) }, func() bool {
		return stored(e, d).Spec.Template.Spec.InitContainers[0].Name == "restore"
	})

	e.edit(d, `[{"op":"add","path":"`+inits+`/1","value":{"name":"theirs","image":"i"}}]`)
	e.catchUp()
	e.requireRest(listOf(d))
}

func TestAnOrderThatAWebhookChoseRunsNoJobAgain(t *testing.T) {
	e := newEnv(t, &batchv1.Job{})
	j := job("a", "shop:1")
	j.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A"}, {Name: "B"}}
	testenv.Admit(t, server, here(e, j), func(j *batchv1.Job) error {
		slices.Reverse(j.Spec.Template.Spec.Containers[0].Env)
		return nil
	}, testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Create}})
	l := list{{Object: j, Recreate: true}}
	e.apply(l)
	uid := stored(e, j).UID
	e.requireRest(l)
	e.edit(j, `{"spec":{"activeDeadlineSeconds":1000}}`)
	e.catchUp()
	e.apply(l, unchanged)
	e.apply(l, unchanged)
	e.requireRequests(0)
	assert.Equal(t, uid, stored(e, j).UID)
}

func TestAnOrderThatAWebhookChoseRestartsNoPodAndCostsNoRequest(t *testing.T) {
	for _, operations := range [][]admissionv1.OperationType{{admissionv1.Create}, {admissionv1.Create, admissionv1.Update}} {
		t.Run(fmt.Sprint(operations), func(t *testing.T) {
			e := newEnv(t, &appsv1.Deployment{})
			d := deployment("a", "shop:1")
			d.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "B"}, {Name: "A"}}
			testenv.Admit(t, server, here(e, d), func(d *appsv1.Deployment) error {
				slices.SortFunc(d.Spec.Template.Spec.Containers[0].Env, func(a, b corev1.EnvVar) int { return strings.Compare(a.Name, b.Name) })
				return nil
			}, testenv.AdmitOptions{Operations: operations})
			l := list{{Object: d, HandOver: []string{"spec.replicas"}}}
			e.apply(l)
			e.edit(d, `{"spec":{"replicas":5}}`)
			e.catchUp()
			e.requireRest(l)
		})
	}
}

func TestAnEmptyListThatADefaultOrAWebhookFillsCostsNoRequest(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{}, &networkingv1.NetworkPolicy{})
	d, policy := deployment("typed", "shop:1"), &networkingv1.NetworkPolicy{ObjectMeta: named("a")}
	d.Spec.Template.Spec.Tolerations, policy.Spec.PolicyTypes = []corev1.Toleration{}, []networkingv1.PolicyType{}
	rendered := &unstructured.Unstructured{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(deployment("rendered", "shop:1")))}
	rendered.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	require.NoError(t, unstructured.SetNestedSlice(rendered.Object, []any{}, "spec", "template", "spec", "tolerations"))
	spot := []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	for _, name := range []string{"typed", "rendered"} {
		testenv.Admit(t, server, here(e, deployment(name, "")), func(d *appsv1.Deployment) error {
			if len(d.Spec.Template.Spec.Tolerations) == 0 {
				d.Spec.Template.Spec.Tolerations = spot
			}
			return nil
		}, testenv.AdmitOptions{})
	}
	l := listOf(d, rendered, policy)
	e.apply(l)
	e.catchUp()
	e.requireRest(l)

	e.edit(d, `{"spec":{"template":{"spec":{"tolerations":[{"operator":"Exists"}]}}}}`)
	e.edit(rendered, `{"spec":{"template":{"spec":{"tolerations":[{"operator":"Exists"}]}}}}`)
	e.edit(policy, `{"spec":{"policyTypes":["Egress"]}}`)
	e.catchUp()
	e.apply(l, repaired, repaired, repaired)
	assert.Equal(t, spot, stored(e, d).Spec.Template.Spec.Tolerations)
	e.catchUp()
	e.requireRest(l)
}

func TestListsThatWereEditedBeforeAnUpgradeStayUntilTheirNextEdit(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	d.Spec.Template.Spec.Tolerations, d.Spec.Template.Spec.Containers[0].Env = []corev1.Toleration{}, []corev1.EnvVar{{Name: "A"}, {Name: "B"}}
	e.apply(listOf(d))
	e.edit(d, `[{"op":"add","path":"/spec/template/spec/tolerations","value":[{"operator":"Exists"}]},
		{"op":"move","from":"`+container+`/env/0","path":"`+container+`/env/1"},
		{"op":"remove","path":"/metadata/annotations/`+e.opts.Domain+`~1child-identity"}]`) // the release 6ccb1d5 did not write it
	before := stored(e, d).Spec.Template
	e.catchUp()
	e.apply(listOf(d), repaired)
	e.requireRequests(1)
	e.catchUp()
	e.requireRest(listOf(d))
	assert.Equal(t, before, stored(e, d).Spec.Template)

	d.Spec.MinReadySeconds = 1
	e.apply(listOf(d), updated)
	assert.Equal(t, before.Spec.Tolerations, stored(e, d).Spec.Template.Spec.Tolerations)
	e.catchUp()
	e.requireRest(listOf(d))

	e.edit(d, `{"spec":{"template":{"spec":{"tolerations":[{"key":"new","operator":"Exists"}]}}}}`)
	e.untilAction(listOf(d), repaired)
	assert.Empty(t, stored(e, d).Spec.Template.Spec.Tolerations)
}

func TestARestoredWorkloadKeepsWhatAWebhookPutIntoAnEmptyList(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	d.Spec.Template.Spec.Tolerations = []corev1.Toleration{}
	e.apply(listOf(d))
	backup := stored(e, d)
	e.remove(d)
	backup.UID, backup.ResourceVersion, backup.ManagedFields, backup.OwnerReferences = "", "", nil, nil
	backup.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	create(e, backup)
	e.catchUp()
	e.apply(listOf(d), adopted)
	e.catchUp()
	e.requireRest(listOf(d))
	assert.Equal(t, backup.Spec.Template, stored(e, d).Spec.Template)
}

func TestAnothersStringDataOverOurKeyIsUndone(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	s := secret("a", "1234")
	e.requireUndone(s, func() {
		require.NoError(t, e.Other.Apply(t.Context(), corev1ac.Secret("a", e.Namespace).WithStringData(map[string]string{"pin": "0000"})))
	}, func() bool { return string(stored(e, s).Data["pin"]) == "1234" })
}

func TestABudgetsOtherFieldIsSwappedBack(t *testing.T) {
	e := newEnv(t, &policyv1.PodDisruptionBudget{})
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: named("a"), Spec: policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))}}
	e.requireUndone(budget, func() { e.edit(budget, `{"spec":{"minAvailable":null,"maxUnavailable":1}}`) }, func() bool {
		return assert.ObjectsAreEqual(budget.Spec, stored(e, budget).Spec)
	})
}

func TestAServiceAccountThatWeDropGoes(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	pod := &d.Spec.Template.Spec
	for _, names := range [][2]string{{"admin", ""}, {"", ""}, {"", "old"}, {"", "older"}, {"", ""}} {
		pod.ServiceAccountName, pod.DeprecatedServiceAccount = names[0], names[1]
		e.apply(listOf(d))
		require.Equal(t, names[0]+names[1], stored(e, d).Spec.Template.Spec.ServiceAccountName)
	}
	e.requireRest(listOf(d))

	e.edit(d, `{"spec":{"template":{"spec":{"serviceAccountName":"theirs"}}}}`)
	d.Spec.Replicas = new(int32(3))
	e.apply(listOf(d), updated)
	assert.Equal(t, "theirs", stored(e, d).Spec.Template.Spec.ServiceAccountName)
}

func TestAnEditThatAPlanHasReadStillRequeuesTheOwner(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	c := configMap("a", "k", "1")
	e.apply(listOf(c))
	e.start()
	release := e.holdEvents()
	e.edit(c, `{"data":{"k":"theirs"}}`)
	_, err := e.kids.Plan(t.Context(), e.owner, listOf(configMap("a", "k", "2")))
	require.NoError(t, err)
	release()
	e.awaitRequeue()
	e.apply(listOf(c), repaired)
}

func TestARepeatedNameInAListIsAMistakeThatSaysSo(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	d.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A", Value: "private"}, {Name: "A"}}
	_, err := e.try(listOf(d))
	require.ErrorIs(t, err, children.ErrInvalid)
	assert.ErrorContains(t, err, `.env: duplicate entries for key [name="A"]; an apply needs each once`)
	assert.NotContains(t, err.Error(), "private")
}
