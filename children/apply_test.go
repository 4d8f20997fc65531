package children_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
)

const (
	unchanged, created, updated, repaired = children.Unchanged, children.Created, children.Updated, children.Repaired
	adopted, recreated, waiting, failed   = children.Adopted, children.Recreated, children.Waiting, children.Failed
	pruned, kept                          = children.Pruned, children.Kept

	container = "/spec/template/spec/containers/0"
)

// requireCounts goes through the life of a child of each form.
func requireCounts(t *testing.T, e *env) {
	version := func(v string) list {
		svc := service("a")
		svc.Labels = map[string]string{"version": v}
		return list{
			{Object: deployment("a", "shop:"+v)},
			{Object: svc},
			{Object: &corev1.Secret{ObjectMeta: named("a"), StringData: map[string]string{"k": v}}},
			{ApplyConfiguration: corev1ac.ConfigMap("a", "").WithData(map[string]string{"k": v})},
			{Object: custom("Plain", "a", map[string]any{"version": v, "size": 1, "none": nil})},
		}
	}
	each := func(a children.Action) []children.Action { return slices.Repeat([]children.Action{a}, 5) }
	e.apply(version("1"), each(created)...)
	e.requireRequests(5)
	e.until(version("1"), children.State.Ready)
	e.requireRest(version("1"))

	e.apply(version("2"), each(updated)...)
	e.requireRequests(5)
	e.until(version("2"), children.State.Ready)
	e.requireRest(version("2"))

	e.apply(nil, each(pruned)...)
	e.requireRequests(5 + 1) // and the owner
	e.requireRest(nil)
	require.False(t, e.exists(service("a")))
}

func countedKinds() []client.Object {
	return []client.Object{&appsv1.Deployment{}, &corev1.Service{}, &corev1.Secret{}, &corev1.ConfigMap{}, custom("Plain", "", nil)}
}

func TestAChildCostsOneRequestToCreateChangeOrPruneAndNoneAtRest(t *testing.T) {
	requireCounts(t, newEnv(t, countedKinds()...))
}

func TestAnEditToOurFieldIsUndoneInOneRequest(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	e.until(listOf(d), children.State.Ready)
	want := stored(e, d)
	for _, patch := range []string{
		`[{"op":"replace","path":"` + container + `/image","value":"other"}]`,
		`[{"op":"add","path":"` + container + `/args/-","value":"--debug"}]`,
		`[{"op":"remove","path":"` + container + `/env"}]`,
		`[{"op":"remove","path":"` + container + `/ports"}]`,
		`[{"op":"replace","path":"` + container + `/resources/limits/cpu","value":"2"}]`,
		`{"spec":{"replicas":7}}`,
		`{"metadata":{"managedFields":[{}]}}`,
	} {
		e.edit(d, patch)
		e.catchUp()
		e.apply(listOf(d), repaired)
		e.requireRequests(1)
		require.Equal(t, want.Spec, stored(e, d).Spec, patch)
	}
	e.requireRest(listOf(d))
}

func TestAFreeFormMapThatLostAllOurFieldsIsRepaired(t *testing.T) {
	e := newEnv(t, custom("Plain", "", nil))
	plain := custom("Plain", "a", map[string]any{"size": int64(1)})
	e.apply(listOf(plain))
	for _, patch := range []string{`{"spec":{"size":null}}`, `{"spec":{"size":2}}`} {
		e.edit(plain, patch)
		e.start()
		e.apply(listOf(plain), repaired)
		require.Equal(t, plain.Object["spec"], stored(e, plain).Object["spec"])
	}
}

func TestFieldsThatWeNeverSetStayAndOnesThatWeDropGo(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	d := deployment("a", "shop:1")
	e.apply(listOf(d))
	e.edit(d, `[
		{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"sidecar","image":"proxy"}},
		{"op":"add","path":"/spec/template/spec/tolerations","value":[{"key":"spot","operator":"Exists"}]},
		{"op":"add","path":"/spec/template/metadata/annotations","value":{"kubectl.kubernetes.io/restartedAt":"now"}},
		{"op":"add","path":"`+container+`/env/0","value":{"name":"THEIRS","value":"1"}}]`)
	e.catchUp()
	e.requireRest(listOf(d))

	d.Spec.Replicas, d.Spec.Template.Spec.Containers[0].Env = new(int32(0)), nil
	e.apply(listOf(d), updated)
	got := stored(e, d)
	assert.Zero(t, *got.Spec.Replicas)
	assert.Equal(t, []corev1.EnvVar{{Name: "THEIRS", Value: "1"}}, got.Spec.Template.Spec.Containers[0].Env)
	assert.Len(t, got.Spec.Template.Spec.Containers, 2)
	assert.Len(t, got.Spec.Template.Spec.Tolerations, 1)
	assert.Len(t, got.Spec.Template.Annotations, 1)
}

func TestAllocatedAddressesSurviveAChange(t *testing.T) {
	e := newEnv(t, &corev1.Service{})
	svc := service("a")
	svc.Spec.Type = corev1.ServiceTypeNodePort
	e.apply(listOf(svc))
	before := stored(e, svc).Spec
	require.NotEmpty(t, before.ClusterIP)
	require.NotZero(t, before.Ports[0].NodePort)

	svc.Spec.Selector["track"] = "stable"
	e.apply(listOf(svc), updated)
	after := stored(e, svc).Spec
	assert.Equal(t, before.ClusterIP, after.ClusterIP)
	assert.Equal(t, before.Ports, after.Ports)
}

func TestStringDataIsRepairedAndItsDroppedKeysGo(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	secret := &corev1.Secret{ObjectMeta: named("a"), StringData: map[string]string{"a": "1", "b": "2"}, Data: map[string][]byte{"empty": nil}}
	e.apply(listOf(secret))
	e.edit(secret, `{"stringData":{"a":"other"}}`)
	e.untilAction(listOf(secret), repaired)
	delete(secret.StringData, "b")
	e.apply(listOf(secret), updated)
	assert.Equal(t, map[string][]byte{"a": []byte("1"), "empty": {}}, stored(e, secret).Data)
	e.requireRest(listOf(secret))
}

func TestAFieldIsHandedOverWithoutBeingReset(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	handedOver := func(image string, replicas *int32) list {
		d := deployment("a", image)
		d.Spec.Replicas = replicas
		return list{{Object: d, HandOver: []string{"spec.replicas"}}}
	}
	d := deployment("a", "shop:1")
	replicas := func() int { return int(*stored(e, d).Spec.Replicas) }
	e.apply(listOf(d))
	e.catchUp()
	e.apply(handedOver("shop:1", nil), updated)
	e.requireRequests(1)
	require.Equal(t, 2, replicas(), "before the autoscaler has written")

	scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 9}}
	require.NoError(t, e.Other.SubResource("scale").Update(t.Context(), here(e, d), client.WithSubResourceBody(scale)))
	e.catchUp()
	e.requireRest(handedOver("shop:1", new(int32(3))))
	e.apply(handedOver("shop:2", new(int32(3))), updated)
	require.Equal(t, 9, replicas())

	e.remove(d)
	e.untilAction(handedOver("shop:2", new(int32(3))), created)
	require.Equal(t, 3, replicas(), "the first value")
}

func TestAStoredFieldThatClashesWithOursIsRemoved(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{}, &corev1.Service{})
	d, svc := deployment("a", "shop:1"), service("a")
	e.apply(listOf(d, svc))
	e.edit(d, `[{"op":"add","path":"`+container+`/env/-","value":{"name":"THEIRS"}}]`)
	want, wantPorts := stored(e, d).Spec.Template, stored(e, svc).Spec.Ports

	e.edit(d, `[{"op":"replace","path":"`+container+`/readinessProbe","value":{"tcpSocket":{"port":80}}}]`)
	e.edit(svc, `[{"op":"replace","path":"/spec/ports/0/port","value":81}]`)
	e.catchUp()
	e.apply(listOf(d, svc), repaired, repaired)
	assert.Equal(t, want, stored(e, d).Spec.Template)
	if server.Real() { // the embedded server allows two ports of one name
		assert.Equal(t, wantPorts, stored(e, svc).Spec.Ports)
	}

	d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	e.apply(listOf(d, svc), updated, unchanged)
	assert.Equal(t, d.Spec.Strategy, stored(e, d).Spec.Strategy)
	e.requireRest(listOf(d, svc))
}

func TestAFightIsSlowedDownAndNamesTheOtherWriter(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	c := configMap("a", "k", "ours")
	e.apply(listOf(c))
	var err error
	repairs := -1
	for ; err == nil && repairs < 20; repairs++ {
		e.edit(c, `{"data":{"k":"theirs"}}`)
		e.awaitRequeue()
		_, err = e.try(listOf(c))
	}
	require.ErrorIs(t, err, children.ErrContested)
	assert.ErrorContains(t, err, `"other", at .data.k`)
	assert.GreaterOrEqual(t, repairs, 9)
	e.requireRequests(0)
	e.apply(listOf(configMap("a", "k", "new")), updated)
}

func TestOnceKeepsTheFirstValue(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	once := func() list { return list{{Object: password("a"), Once: true}} }
	first := once()
	requireFirst := func() {
		t.Helper()
		got := password("a")
		require.NoError(t, e.kids.Read(t.Context(), e.owner, got))
		require.Equal(t, first[0].Object.(*corev1.Secret).Data, got.Data)
	}
	require.True(t, apierrors.IsNotFound(e.kids.Read(t.Context(), e.owner, password("a"))))

	// Another replica creates it, and this one's cache does not show that.
	behind := e.kids
	e.stop()
	e.start()
	e.apply(first, created)
	state, err := behind.Apply(t.Context(), e.owner, once())
	require.NoError(t, err)
	require.Equal(t, unchanged, state[0].Action)
	requireFirst()
	e.requireRest(once())

	for patch, want := range map[string]children.Action{
		`{"metadata":{"labels":null}}`: repaired, `{"metadata":{"annotations":null}}`: adopted, `{"metadata":{"ownerReferences":null}}`: adopted,
	} {
		e.edit(password("a"), patch)
		e.untilAction(once(), want)
		requireFirst()
	}
	e.requireRest(once())
}

func TestOnceFollowsOurPrunePolicyAndKeepsThatOfAnotherWriter(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	once := func(policy children.PrunePolicy) list {
		return list{{Object: password("a"), Once: true, Prune: policy}}
	}
	key := e.opts.Domain + "/prune"
	e.apply(once(children.PruneNever))
	e.apply(once(""), adopted)
	assert.NotContains(t, stored(e, password("a")).Annotations, key)

	e.edit(password("a"), fmt.Sprintf(`{"metadata":{"labels":null,"annotations":{%q:"never"}}}`, key))
	e.untilAction(once(""), repaired)
	e.apply(nil, kept)
}

func TestAChangeOfConfigurationRollsThePods(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{}, &corev1.Secret{}, &appsv1.Deployment{})
	d, settings, theirs := deployment("a", "shop:1"), configMap("a", "k", "1"), configMap("theirs", "k", "1")
	l := list{
		{Object: d, RestartOn: map[string]client.Object{"settings": settings, "token": password("a"), "theirs": theirs}},
		{Object: settings}, {Object: password("a"), Once: true},
	}
	e.apply(l, created, created, created)
	assert.EqualValues(t, stored(e, password("a")).UID, stored(e, d).Spec.Template.Annotations["token"])
	e.requireRest(l)

	settings.Labels = map[string]string{"no": "restart"}
	e.apply(l, unchanged, updated, unchanged)
	settings.Data["k"] = "2"
	e.apply(l, updated, updated, unchanged)
	theirs.Data["k"] = "2"
	e.apply(l, updated, unchanged, unchanged)
	e.remove(password("a"))
	e.untilAction(l, updated)
	assert.EqualValues(t, 4, stored(e, d).Generation)

	settings.Immutable = new(true)
	e.apply(l)
	settings.Data["k"] = "3"
	state, _ := e.try(l)
	assert.Equal(t, []children.Action{waiting, failed, unchanged}, actions(state), "the Pods would start with the old data")
}

func TestAMistakeIsAnErrorBeforeAnyWrite(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{}, &batchv1.Job{}, &appsv1.Deployment{})
	e.opts.Namespaces = []string{e.Namespace}
	e.start()
	c, d, expiring, foreign, elsewhere := configMap("b"), deployment("b", "i"), job("b", "i"), configMap("b"), configMap("b")
	expiring.Spec.TTLSecondsAfterFinished = new(int32(60))
	foreign.OwnerReferences = []metav1.OwnerReference{{UID: "other", Controller: new(true)}}
	elsewhere.Namespace = "default"
	for want, child := range map[string]children.Child{
		"not in Options.Kinds":                {Object: service("b")},
		"not in Options.Namespaces":           {Object: elsewhere},
		"in the list twice":                   {Object: here(e, configMap("a"))},
		"needs a valid name":                  {Object: configMap("")},
		`has "../b"`:                          {Object: configMap("../b")},
		"either Object or ApplyConfiguration": {},
		"is nil":                              {Object: (*corev1.ConfigMap)(nil)},
		"another controller":                  {Object: foreign},
		"run again":                           {Object: expiring},
		"with Once":                           {Object: c, Once: true, Recreate: true},
		"needs Recreate":                      {Object: c, KeepPods: true},
		"no PrunePolicy":                      {Object: c, Prune: "Never"},
		"paths like":                          {Object: d, HandOver: []string{"/spec/replicas"}},
		"through a list":                      {Object: d, HandOver: []string{"spec.template.spec.containers.image"}},
		"no Pod template":                     {Object: c, RestartOn: map[string]client.Object{"a": configMap("a")}},
		"ConfigMap or a Secret":               {Object: d, RestartOn: map[string]client.Object{"a": d}},
		"name for an annotation":              {Object: d, RestartOn: map[string]client.Object{"a b": c}},
		"later stage":                         {Object: d, Stage: -1, RestartOn: map[string]client.Object{"a": configMap("a")}},
	} {
		state, err := e.try(list{{Object: configMap("a")}, child})
		assert.False(t, state.Ready())
		assert.ErrorIs(t, err, children.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
		e.requireRequests(0)
	}

	d.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A"}, {Name: "A"}}
	_, err := e.try(listOf(d))
	assert.ErrorIs(t, err, children.ErrInvalid, "which only the server can tell")

	_, err = e.try(listOf(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}, "data": map[string]any{"pin": 987654321},
	}}))
	assert.ErrorContains(t, err, ".data.pin")
	assert.NotContains(t, err.Error(), "987654321")
}

func TestAMistakeInSetUpIsAnError(t *testing.T) {
	e := prepare(t)
	mgr, kinds := e.cluster(), []client.Object{&corev1.Secret{}}
	ready := func(client.Object) children.Readiness { return children.Readiness{Ready: true} }
	twoChecks := map[client.Object]func(client.Object) children.Readiness{&corev1.Secret{}: ready, &corev1.Secret{}: ready}
	for want, opts := range map[string]children.Options{
		"Readiness has":        {Domain: domain, Kinds: kinds, Readiness: twoChecks},
		"Options.Domain":       {Kinds: kinds},
		"Kinds is empty":       {Domain: domain},
		"twice":                {Domain: domain, Kinds: append(kinds, kinds...)},
		"is nil":               {Domain: domain, Kinds: []client.Object{nil}},
		"Missing":              {Domain: domain, Kinds: []client.Object{custom("Missing", "", nil)}},
		"Options.MatchLabels":  {Domain: domain, Kinds: kinds, MatchLabels: map[string]string{"a": "b,c"}},
		"Options.Namespaces":   {Domain: domain, Kinds: kinds, Namespaces: []string{"", "a"}},
		"Options.FieldManager": {Domain: domain, Kinds: kinds, FieldManager: "\n"},
		"Options.Readiness":    {Domain: domain, Kinds: kinds, Readiness: map[client.Object]func(client.Object) children.Readiness{&corev1.Pod{}: nil}},
	} {
		_, err := children.New(mgr, &Shop{}, opts)
		assert.ErrorContains(t, err, want)
	}
	kids, err := children.New(mgr, &Shop{}, children.Options{Domain: domain, Kinds: kinds})
	require.NoError(t, err)
	for want, owner := range map[string]client.Object{"WatchesRawSource": e.owner, "no UID": &Shop{}, "is for Widget": password("a")} {
		_, err = kids.Apply(t.Context(), owner, nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestAPlanSaysWhatApplyWouldDoAndWritesNothing(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	fixed := func(v string) children.Child {
		c := configMap("fixed", "k", v)
		c.Immutable = new(true)
		return children.Child{Object: c, Recreate: true}
	}
	e.apply(append(listOf(configMap("same"), configMap("changed", "k", "1"), configMap("dropped")), fixed("1")))
	l := append(listOf(configMap("same"), configMap("changed", "k", "2"), configMap("new")), fixed("2"))

	e.Counter.Reset()
	plan, err := e.kids.Plan(t.Context(), e.owner, l)
	require.NoError(t, err)
	assert.Equal(t, []children.Action{unchanged, updated, created, recreated, pruned}, actions(plan))
	assert.False(t, plan.Ready())
	_, err = e.kids.Plan(t.Context(), e.owner, listOf(create(e, configMap("theirs"))))
	assert.ErrorIs(t, err, children.ErrNameTaken)
	assert.Empty(t, e.requests().Writes())
	e.apply(l, actions(plan)...)
}

func TestMetricsCountChangesAndFailuresByKind(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	_, err := e.try(listOf(configMap("a"), configMap("b"), create(e, configMap("theirs"))))
	require.Error(t, err)
	e.apply(listOf(configMap("a")))
	families, err := e.opts.Registerer.(*prometheus.Registry).Gather()
	require.NoError(t, err)
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			got[name] = metric.GetCounter().GetValue()
		}
	}
	assert.Equal(t, map[string]float64{
		"reconcilekit_children_changes_total created widget ConfigMap":     2,
		"reconcilekit_children_changes_total pruned widget ConfigMap":      1,
		"reconcilekit_children_failures_total widget ConfigMap name_taken": 1,
	}, got)
}
