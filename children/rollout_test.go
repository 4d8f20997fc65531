package children_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func web(image string, replicas int32, policy children.RolloutPolicy) children.Child {
	d := deployment("a", image)
	d.Spec.Replicas = &replicas
	return children.Child{Object: d, Rollout: policy}
}

func (e *env) podTemplate() corev1.PodTemplateSpec {
	return stored(e, deployment("a", "")).Spec.Template
}

func TestAHeldWorkloadIsScaledAndRepairedAndRollsWhenItIsLetGo(t *testing.T) {
	for name, kind := range map[string]client.Object{
		"typed":    &appsv1.Deployment{},
		"metadata": &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, kind, &corev1.ConfigMap{})
			e.apply(list{web("shop:1", 1, children.RolloutHeld), {Object: configMap("old")}}, created, created)
			e.edit(deployment("a", ""), `{"spec":{"template":{"metadata":{"annotations":{"restartedAt":"1"}}}}}`)
			before := e.podTemplate()
			e.catchUp()

			l := list{web("shop:2", 3, children.RolloutHeld)}
			plan, err := e.kids.Plan(t.Context(), e.owner, l)
			require.NoError(t, err)
			assert.True(t, plan[0].Held)
			e.apply(l, updated, children.Kept)
			e.catchUp()
			state := e.apply(l, unchanged, children.Kept)
			assert.True(t, state[0].Held)
			assert.Contains(t, state.Message(), "its roll-out is held")
			_, err = e.kids.Prune(t.Context(), e.owner, l)
			require.NoError(t, err)
			assert.True(t, e.exists(configMap("old")))
			assert.Equal(t, before, e.podTemplate())
			assert.EqualValues(t, 3, *stored(e, deployment("a", "")).Spec.Replicas)
			if name == "typed" {
				e.requireRest(l)
			}

			e.edit(deployment("a", ""), `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"edited"},`+
				`{"op":"replace","path":"/spec/template/metadata/annotations/restartedAt","value":"2"}]`)
			e.untilAction(l, children.Repaired)
			before.Annotations["restartedAt"] = "2"
			assert.Equal(t, before, e.podTemplate())

			assert.False(t, e.apply(list{web("shop:2", 3, "")})[0].Held)
			before.Spec.Containers[0].Image = "shop:2"
			assert.Equal(t, before, e.podTemplate())
			assert.NotContains(t, stored(e, deployment("a", "")).Annotations, e.opts.Domain+"/held-pod-template")
		})
	}
}

func TestAHoldCostsNothingWhileThePodTemplateStaysOrIsChangedBack(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	e.apply(list{web("shop:1", 1, "")})
	e.catchUp()
	e.requireRest(list{web("shop:1", 1, children.RolloutHeld)})
	assert.False(t, e.apply(list{web("shop:1", 2, children.RolloutHeld)}, updated)[0].Held)
	e.requireRequests(1)
	assert.True(t, e.apply(list{web("shop:2", 2, children.RolloutHeld)})[0].Held)
	assert.False(t, e.apply(list{web("shop:1", 2, children.RolloutHeld)})[0].Held)
	e.catchUp()
	assert.True(t, e.apply(list{web("shop:1", 2, children.RolloutHeld)}, unchanged).Ready())
}

func TestWhatAWebhookOrAnEarlierOperatorMadeOfAPodTemplateIsNoRollout(t *testing.T) {
	e := prepare(t, &appsv1.Deployment{})
	e.opts.FormerFieldManagers = []string{"old"}
	e.start()
	testenv.Admit(t, server, here(e, deployment("a", "")), func(d *appsv1.Deployment) error {
		c := &d.Spec.Template.Spec.Containers[0]
		c.Image = "mirror/" + strings.TrimPrefix(c.Image, "mirror/")
		return nil
	}, testenv.AdmitOptions{})
	old := here(e, deployment("a", "shop:1"))
	old.OwnerReferences = e.ownerReference()
	require.NoError(t, e.Other.Create(t.Context(), old, client.FieldOwner("old")))
	for _, image := range []string{"shop:1", "shop:2", "shop:1"} {
		l := list{web(image, 3, children.RolloutHeld)}
		assert.Equal(t, image != "shop:1", e.apply(l)[0].Held, image)
		assert.Equal(t, old.Spec.Template, e.podTemplate())
		e.catchUp()
		e.requireRest(l)
	}
	e.apply(list{web("shop:1", 3, "")})
	assert.Equal(t, old.Spec.Template, e.podTemplate())
}

func TestAFailedMigrationHoldsBackOnlyTheRollout(t *testing.T) {
	e := newEnv(t, &batchv1.Job{}, &appsv1.Deployment{}, &corev1.Secret{})
	release := func(version string, replicas int32) list {
		pin, server := secret("a", version), web("shop:"+version, replicas, children.RolloutStaged)
		server.Stage, server.RestartOn = 1, map[string]client.Object{"pin": pin}
		return list{server, {Object: job("migrate-"+version, "shop:"+version)}, {Object: pin, Stage: 1}}
	}
	e.apply(release("1", 1), children.Waiting, created, children.Waiting)
	e.until(release("1", 1), children.State.Ready)
	before := e.podTemplate()

	require.NoError(t, server.SetRollout(t.Context(), here(e, job("migrate-2", "")), testenv.RolloutFailed))
	state := e.until(release("2", 4), children.State.Stalled)
	assert.Contains(t, state[0].Message, "its roll-out waits for Job")
	assert.Equal(t, before, e.podTemplate())
	assert.EqualValues(t, 4, *stored(e, deployment("a", "")).Spec.Replicas)
	assert.True(t, e.exists(job("migrate-1", "")), "nothing is pruned meanwhile")

	e.until(release("1", 4), children.State.Ready)
	assert.Equal(t, before, e.podTemplate(), "going back restarts nothing")
	e.until(release("3", 4), children.State.Ready)
	assert.Equal(t, "shop:3", e.podTemplate().Spec.Containers[0].Image)
	assert.NotEqual(t, before.Annotations, e.podTemplate().Annotations)
}

func TestARestartThatWasHeldIsNotLost(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{}, &corev1.Secret{})
	with := func(policy children.RolloutPolicy) list {
		workload := restartsOn(password("a"))
		workload.Rollout = policy
		return list{workload, login()}
	}
	e.apply(with(children.RolloutHeld))
	before := e.restartMark()
	e.edit(password("a"), `{"stringData":{"password":"by-hand"}}`)
	e.until(with(children.RolloutHeld), func(s children.State) bool { return s[0].Held })
	e.catchUp()
	e.requireRest(with(children.RolloutHeld))
	assert.Equal(t, before, e.restartMark())
	e.apply(with(""))
	assert.NotEqual(t, before, e.restartMark())
}

func TestARestartByHandPassesAHoldThatBeganWithARestore(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	const restartedAt = "kubectl.kubernetes.io/restartedAt"
	restart := func(at string) {
		e.edit(deployment("a", ""), `{"spec":{"template":{"metadata":{"annotations":{"`+restartedAt+`":"`+at+`"}}}}}`)
	}
	e.apply(list{web("shop:1", 1, children.RolloutHeld)})
	restart("1")
	e.restoreAll(deployment("a", ""))
	l := list{web("shop:2", 1, children.RolloutHeld)}
	e.apply(l)
	restart("2")
	e.catchUp()
	assert.True(t, e.apply(l, unchanged)[0].Held)
	assert.Equal(t, "2", e.podTemplate().Annotations[restartedAt])
}

// kubectl rollout undo also brings back the annotations that a ReplicaSet has copied.
func TestAnUndoDuringAHoldIsUndone(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	e.apply(list{web("shop:1", 1, "")})
	first := stored(e, deployment("a", ""))
	e.apply(list{web("shop:2", 1, "")})
	l := list{web("shop:3", 1, children.RolloutHeld)}
	e.apply(l)
	undo, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": "/spec/template", "value": first.Spec.Template}, {"op": "replace", "path": "/metadata/annotations", "value": first.Annotations},
	})
	require.NoError(t, err)
	e.edit(first, string(undo))
	e.untilAction(l, updated)
	assert.Equal(t, "shop:2", e.podTemplate().Spec.Containers[0].Image)
}

func TestAHeldWorkloadIsNotRecreated(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{})
	e.apply(listOf(statefulSet("a", "shop:1")))
	before, next := stored(e, statefulSet("a", "")), statefulSet("a", "shop:2")
	next.Spec.ServiceName = "other"
	assert.True(t, e.apply(list{{Object: next, Recreate: true, Rollout: children.RolloutHeld}}, children.Waiting)[0].Held)
	assert.Equal(t, before.UID, stored(e, before).UID)
	e.apply(list{{Object: next, Recreate: true}}, children.Recreated)
}

func TestAJobIsNotStartedOnTheWordOfAStaleOwner(t *testing.T) {
	e := newEnv(t, &batchv1.Job{})
	e.Patch("shop", `{"spec":{"size":7}}`)
	e.apply(listOf(job("a", "shop:1")), children.Waiting)
	e.owner = e.Get("shop")
	e.apply(listOf(job("a", "shop:1")), created)
	e.requireRequests(2)
}
