package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// Each step is an edit, the condition that shows that the operator has dealt
// with it, and what kstatus must then make of the stored object.
func TestKstatusReadsEveryOutcome(t *testing.T) {
	const inProgress, current, failed = kstatus.InProgressStatus, kstatus.CurrentStatus, kstatus.FailedStatus
	type step struct {
		edit, condition, reason string
		want                    kstatus.Status
	}
	mode := func(m string) string { return fmt.Sprintf(`{"spec":{"mode":%q}}`, m) }
	annotate := func(key string, value bool) string {
		return fmt.Sprintf(`{"metadata":{"annotations":{%q:"%t"}}}`, key, value)
	}
	success := step{mode("ok"), status.Ready, "Succeeded", current}
	outcomes := map[string]step{
		"waiting":             {mode("wait"), status.Ready, "NoQuota", inProgress},
		"error":               {mode("error"), status.Ready, "Failed", inProgress},
		"panic":               {mode("panic"), status.Ready, "Panicked", inProgress},
		"terminal":            {mode("terminal"), status.Ready, "Stalled", failed},
		"invalid spec":        {mode("invalid"), status.Ready, "InvalidSpec", failed},
		"unhealthy dependent": {mode("unhealthy"), status.Ready, "DatabaseDown", inProgress},
		"running":             {mode("block"), status.Ready, "Running", inProgress},
	}
	stories := map[string][]step{"success": {success}}
	for name, outcome := range outcomes {
		stories[name+" on a new object"] = []step{outcome}
		stories[name+" after success"] = []step{success, outcome}
		if name != "running" {
			stories["success after "+name] = []step{outcome, success}
		}
	}
	// Here the observed generation is current, so the conditions alone must tell.
	for m, name := range map[string]string{"wait": "waiting", "error": "error", "panic": "panic", "terminal": "terminal"} {
		rerun := outcomes[name]
		rerun.edit = fmt.Sprintf(`{"metadata":{"annotations":{"rerun":%q}}}`, m)
		stories[name+" on a later run of the same spec"] = []step{success, rerun}
	}
	for key, reason := range map[string]string{"paused": "Paused", "canceled": "Canceled"} {
		halt := func(want kstatus.Status) step { return step{annotate(key, true), status.Paused, reason, want} }
		resume := step{annotate(key, false), status.Ready, "Succeeded", current}
		stories[key+" from the start"] = []step{halt(inProgress), resume}
		stories[key+" when Ready, then edited"] = []step{success, halt(current), {mode("edited"), status.Paused, reason, inProgress}, resume}
		stories[key+" when waiting"] = []step{outcomes["waiting"], halt(inProgress)}
		stories[key+" with an unhealthy dependent"] = []step{outcomes["unhealthy dependent"], halt(inProgress)}
		stories[key+" when stalled"] = []step{outcomes["terminal"], halt(failed)}
	}
	stories["canceled when running"] = []step{success, outcomes["running"], {annotate("canceled", true), status.Paused, "Canceled", inProgress}}

	on := newStage(t)
	on.runModal(t)
	for name, steps := range stories {
		t.Run(name, func(t *testing.T) {
			thing := on.create(t, steps[0].edit)
			for i, s := range steps {
				if i > 0 {
					on.edit(t, thing, s.edit)
				}
				assertKstatus(t, s.want, on.await(t, thing, s.condition, s.reason))
			}
		})
	}
}

func TestKstatusDoesNotCallUnseenWorkCurrent(t *testing.T) {
	on := newStage(t)
	thing := on.create(t, `{}`)
	require.EqualValues(t, -1, thing.Status.ObservedGeneration)
	assertKstatus(t, kstatus.InProgressStatus, on.stored(t, thing))

	stop := on.runModal(t)
	assertKstatus(t, kstatus.CurrentStatus, on.await(t, thing, status.Ready, "Succeeded"))
	stop()
	on.edit(t, thing, `{"spec":{"mode":"edited"}}`)
	require.True(t, meta.IsStatusConditionTrue(thing.Status.Conditions, status.Ready), "Ready is left from the old spec")
	assertKstatus(t, kstatus.InProgressStatus, on.stored(t, thing))

	on.runModal(t)
	assertKstatus(t, kstatus.CurrentStatus, on.await(t, thing, status.Ready, "Succeeded"))
}

func TestKstatusReadsADeletingObjectAsTerminating(t *testing.T) {
	on := newStage(t)
	on.runModal(t)
	thing := on.create(t, `{"spec":{"mode":"in use"}}`)
	assertKstatus(t, kstatus.CurrentStatus, on.await(t, thing, status.Ready, "Succeeded"))
	require.NoError(t, on.user.Delete(t.Context(), thing))
	assertKstatus(t, kstatus.TerminatingStatus, on.await(t, thing, status.Ready, "InUse"))

	on.edit(t, thing, `{"spec":{"mode":"ok"}}`)
	require.Eventually(t, func() bool {
		return apierrors.IsNotFound(on.user.Get(t.Context(), client.ObjectKeyFromObject(thing), &Thing{}))
	}, time.Minute, 10*time.Millisecond)
}

// runModal runs an operator whose hooks end as spec.mode, or a run request, says.
func (on stage) runModal(t *testing.T) (stop func()) {
	mgr, _, err := on.newManager(16) // a blocked hook holds a worker
	require.NoError(t, err)
	things, err := app.New(mgr, app.Hooks[*Thing]{
		Validate: func(thing *Thing) error {
			if thing.Spec.Mode == "invalid" {
				return errors.New("no such mode")
			}
			return nil
		},
		Apply: applyMode,
		Cleanup: func(_ context.Context, thing *Thing) (app.Result, error) {
			if thing.Spec.Mode == "in use" {
				return app.Result{Waiting: true, Reason: "InUse"}, nil
			}
			return app.Result{}, nil
		},
		Report:     func(thing *Thing, o app.Outcome) { app.ReportConditions(thing, o, status.Dependent{Type: "Database"}) },
		Paused:     app.AnnotationIsTrue[*Thing]("paused"),
		Canceled:   app.AnnotationIsTrue[*Thing]("canceled"),
		RunRequest: app.AnnotationValue[*Thing]("rerun"),
	}, app.Options{Finalizer: finalizerName, ReportRunning: true})
	require.NoError(t, err)
	require.NoError(t, things.Builder().Complete(things))
	return testenv.Run(t, mgr.Start)
}

func applyMode(ctx context.Context, thing *Thing) (app.Result, error) {
	status.Set(thing, "Database", metav1.ConditionTrue, "DatabaseUp", "")
	switch cmp.Or(thing.Annotations["rerun"], thing.Spec.Mode) {
	case "wait":
		return app.Result{Waiting: true, Reason: "NoQuota"}, nil
	case "error":
		return app.Result{}, errors.New("the provider is down")
	case "panic":
		panic("a bug")
	case "terminal":
		return app.Result{}, reconcile.TerminalError(errors.New("the region is closed"))
	case "unhealthy":
		status.Set(thing, "Database", metav1.ConditionFalse, "DatabaseDown", "")
	case "block":
		<-ctx.Done()
		return app.Result{}, ctx.Err()
	}
	return app.Result{}, nil
}

// stage is a server, with a namespace for Things.
type stage struct {
	*cluster
	namespace string
}

func newStage(t *testing.T) stage {
	c := newTestCluster(t)
	namespace, err := c.newNamespace(t.Context())
	require.NoError(t, err)
	return stage{c, namespace}
}

func (on stage) create(t *testing.T, fields string) *Thing {
	thing := &Thing{ObjectMeta: metav1.ObjectMeta{Namespace: on.namespace, GenerateName: "thing-"}}
	require.NoError(t, json.Unmarshal([]byte(fields), thing))
	require.NoError(t, on.user.Create(t.Context(), thing))
	return thing
}

func (on stage) edit(t *testing.T, thing *Thing, patch string) {
	require.NoError(t, on.user.Patch(t.Context(), thing, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// stored reads the object as kstatus's users do: live, and without our Go type.
func (on stage) stored(t require.TestingT, thing *Thing) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(thingKind())
	require.NoError(t, on.user.Get(context.Background(), client.ObjectKeyFromObject(thing), u))
	return u
}

// await returns the stored object once a condition has the reason, for the
// current generation.
func (on stage) await(t *testing.T, thing *Thing, conditionType, reason string) (u *unstructured.Unstructured) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		u = on.stored(t, thing)
		c := meta.FindStatusCondition(status.Unstructured(u).GetConditions(), conditionType)
		require.NotNil(t, c, "no %s in %v", conditionType, u.Object["status"])
		assert.Equal(t, reason, c.Reason)
		assert.Equal(t, u.GetGeneration(), c.ObservedGeneration)
	}, time.Minute, 10*time.Millisecond)
	return u
}

func assertKstatus(t *testing.T, want kstatus.Status, u *unstructured.Unstructured) {
	t.Helper()
	got, err := kstatus.Compute(u)
	require.NoError(t, err)
	assert.Equal(t, want, got.Status, "generation %d, status %v", u.GetGeneration(), u.Object["status"])
}
