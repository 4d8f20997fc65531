package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// once calls work for a widget until that has succeeded, and its result is in the status.
func (r reconciler) once(ctx context.Context, key client.ObjectKey, work func(*Widget) (string, error)) (err error) {
	w := &Widget{}
	if err := r.Get(ctx, key, w); err != nil || w.Status.ID != "" {
		return client.IgnoreNotFound(err)
	}
	if w.Status.ID, err = work(w); err != nil {
		return err
	}
	return r.Status().Update(ctx, w)
}

func (r reconciler) generatesAName(ctx context.Context, key client.ObjectKey) error {
	return r.once(ctx, key, func(w *Widget) (string, error) {
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, GenerateName: "a-"}}
		if r.fixed {
			child.Name = childName(w)
		}
		err := r.Create(ctx, child)
		return child.Name, client.IgnoreAlreadyExists(err)
	})
}

func (r reconciler) regeneratesItsPassword(ctx context.Context, key client.ObjectKey) error {
	return r.once(ctx, key, func(*Widget) (string, error) {
		secret := &corev1.Secret{ObjectMeta: named("a"), Data: map[string][]byte{"password": []byte("hunter2-" + rand.String(16))}}
		err := r.Create(ctx, secret)
		if apierrors.IsAlreadyExists(err) && !r.fixed {
			err = r.Update(ctx, secret)
		}
		return "a", client.IgnoreAlreadyExists(err)
	})
}

// ownsItsChildLate takes a child that exists to be finished.
func (r reconciler) ownsItsChildLate(ctx context.Context, key client.ObjectKey) error {
	w, child := &Widget{}, configMap("a")
	if err := r.Get(ctx, key, w); err != nil {
		return client.IgnoreNotFound(err)
	}
	own := func() error { return controllerutil.SetControllerReference(w, child, r.Scheme()) }
	if r.fixed {
		return errors.Join(own(), client.IgnoreAlreadyExists(r.Create(ctx, child)))
	}
	if err := r.Create(ctx, child); err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	return errors.Join(own(), r.Update(ctx, child))
}

func withoutChecks(steps func(world) []Step) func(world) []Step {
	return func(w world) []Step {
		all := steps(w)
		for i := range all {
			all[i].Check = nil
		}
		return all
	}
}

func TestWithNoCheckEachBugThatShowsInTheClusterIsFoundAndItsTwinPasses(t *testing.T) {
	t.Parallel()
	lostRecord := func(resource string) []string {
		return []string{
			"create/crash-after/create_" + resource, "create/lost-reply/create_" + resource,
			"create/crash-before/update_widgets.status_ns_a", "create/server-error/update_widgets.status_ns_a",
			"create/throttled/update_widgets.status_ns_a", "create/conflict/update_widgets.status_ns_a", "create/lag/update_widgets.status_ns_a",
		}
	}
	for _, bug := range []struct {
		name      string
		reconcile reconcileFunc
		steps     func(world) []Step
		caughtAt  []string
		says      string
	}{
		{"child made with generateName", reconciler.generatesAName, createOnly, lostRecord("configmaps_ns_*"), `configmaps ns/a-\w+: should not exist`},
		{"password regenerated", reconciler.regeneratesItsPassword, createOnly, lostRecord("secrets_ns_a"),
			`secrets ns/a: \.data\.password changed its random value`},
		{"child without an owner reference", reconciler.ownsItsChildLate, createAndDelete, []string{
			"create/crash-after/create_configmaps_ns_a", "create/lost-reply/create_configmaps_ns_a",
			"create/crash-before/update_configmaps_ns_a", "create/server-error/update_configmaps_ns_a",
			"create/throttled/update_configmaps_ns_a", "create/conflict/update_configmaps_ns_a",
		}, `configmaps ns/a: \.metadata\.ownerReferences\[0\]\.kind is absent, want "Widget"`},
	} {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			sweepVerdicts(t, widgetScenario(bug.reconcile, true, withoutChecks(bug.steps)), Options{Skip: isDenial}).requireFailures(t)
			all := sweepVerdicts(t, widgetScenario(bug.reconcile, false, withoutChecks(bug.steps)), Options{Skip: isDenial})
			all.requireFailures(t, bug.caughtAt...)
			for _, name := range bug.caughtAt {
				require.Regexp(t, bug.says, all[name].Error())
				require.NotContains(t, all[name].Error(), "hunter2")
			}
		})
	}
}

func TestAWriteBehindATimerIsPartOfTheEndState(t *testing.T) {
	t.Parallel()
	all := sweepVerdicts(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			if err := errors.Join(ensure(ctx, own, "a"), sleep(ctx, 450*time.Millisecond)); err != nil {
				return err
			}
			_ = ensure(ctx, own, "late") // the bug
			return nil
		}, nil)
	}, Options{Skip: only(ServerError), Patience: time.Second})
	all.requireFailures(t, "run/server-error/create_configmaps_ns_late")
	require.ErrorContains(t, all["run/server-error/create_configmaps_ns_late"], "configmaps ns/late: is missing")
}

// The first run's long Quiet stands for a busy machine, where a wait for rest
// can outlast a timer.
func TestTheSecondRunWaitsForATimerThatTheFirstMetByChance(t *testing.T) {
	t.Parallel()
	var s *sweep
	s = testSweep(t, func(c Cluster) Scenario {
		s.runner.Quiet = time.Millisecond // from the next run on
		return job(c, func(ctx context.Context, own client.Client) error {
			return errors.Join(ensure(ctx, own, "a"), sleep(ctx, time.Second), ensure(ctx, own, "late"))
		}, nil)
	}, Options{Quiet: 2 * time.Second, Patience: 3 * time.Second})
	require.NoError(t, s.record(t.Context()))
	require.Contains(t, pointNames(s.plan.points, LostReply), "run/lost-reply/create_configmaps_ns_late")
}
