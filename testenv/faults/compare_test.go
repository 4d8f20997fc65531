package faults

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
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

// syncPorts does not allow for the server's default protocol, unless it is fixed.
func syncPorts(ctx context.Context, c client.Client, fixed bool) error {
	want := []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(80)}}
	service := &corev1.Service{ObjectMeta: named("a")}
	_, err := controllerutil.CreateOrUpdate(ctx, c, service, func() error {
		if same := reflect.DeepEqual(want, service.Spec.Ports) || fixed && equality.Semantic.DeepDerivative(want, service.Spec.Ports); !same {
			service.Spec.Ports = want
		}
		return nil
	})
	return err
}

func (r reconciler) fightsTheDefaults(ctx context.Context, _ client.ObjectKey) error {
	return syncPorts(ctx, r.Client, r.fixed)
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
		caughtAt  []string // none if it shows only outside the cluster
		says      string
	}{
		{"child made with generateName", reconciler.generatesAName, createOnly, lostRecord("configmaps_ns_*"), `configmaps ns/a-\w+: should not exist`},
		{"password regenerated", reconciler.regeneratesItsPassword, createOnly, lostRecord("secrets_ns_a"),
			`secrets ns/a: \.data\.password changed its random value`},
		{"update on defaults", reconciler.fightsTheDefaults, createOnly, []string{"create/restart"},
			`writes when it is restarted at rest: update services ns/a`},
		{"child without an owner reference", reconciler.ownsItsChildLate, createAndDelete, []string{
			"create/crash-after/create_configmaps_ns_a", "create/lost-reply/create_configmaps_ns_a",
			"create/crash-before/update_configmaps_ns_a", "create/server-error/update_configmaps_ns_a",
			"create/throttled/update_configmaps_ns_a", "create/conflict/update_configmaps_ns_a",
		}, `configmaps ns/a: \.metadata\.ownerReferences\[0\]\.kind is absent, want "Widget"`},
		{"create repeated after a stale read", reconciler.trustsItsCache, createOnly, []string{"create/lag/patch_widgets.status_ns_a"},
			`widgets ns/a: \.status\.token changed its random value`},
		{"children leaked after a missed delete", reconciler.waitsToSeeTheDelete, createTwice, []string{"delete/gap"},
			`configmaps ns/a-<UID of a deleted object>: should not exist`},
		{"both finalizer bugs", reconciler.savesFinalizerLate, createAndDelete, nil, ""},
		{"create repeated after a lost reply", reconciler.retriesBlindly, createOnly, nil, ""},
		{"create repeated after a status conflict", reconciler.losesItsID, createOnly, nil, ""},
	} {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			sweepVerdicts(t, widgetScenario(bug.reconcile, true, withoutChecks(bug.steps)), Options{}).requireFailures(t)
			if bug.caughtAt == nil {
				return
			}
			all := sweepVerdicts(t, widgetScenario(bug.reconcile, false, withoutChecks(bug.steps)), Options{})
			all.requireFailures(t, bug.caughtAt...)
			for _, name := range bug.caughtAt {
				require.Regexp(t, bug.says, all[name].Error())
				require.NotContains(t, all[name].Error(), "hunter2")
			}
		})
	}
}

func TestSlowUpdateLoopFailsWithoutACheckOrOnRequest(t *testing.T) {
	t.Parallel()
	record := func(fixed bool, check func(context.Context) error, opts Options) error {
		opts.Quiet = time.Millisecond
		return testSweep(t, func(c Cluster) Scenario {
			return job(c, func(ctx context.Context, own client.Client) (err error) {
				for err == nil {
					err = errors.Join(syncPorts(ctx, own, fixed), sleep(ctx, 200*time.Millisecond))
					if fixed {
						<-ctx.Done()
					}
				}
				return err
			}, check)
		}, opts).record(t.Context())
	}
	pass := func(context.Context) error { return nil }
	require.ErrorContains(t, record(false, nil, Options{}), "never comes to rest")
	require.ErrorContains(t, record(false, pass, Options{RequireRest: true}), "never comes to rest")
	require.NoError(t, record(false, pass, Options{}))
	require.NoError(t, record(true, nil, Options{}))
}

func TestRestartIsPlannedBesideACheckOnlyOnRequest(t *testing.T) {
	t.Parallel()
	scenario := widgetScenario(reconciler.fightsTheDefaults, false, func(w world) []Step {
		return []Step{{"create", w.create, func(ctx context.Context) error {
			return w.Get(ctx, client.ObjectKey{Namespace: "ns", Name: "a"}, &corev1.Service{})
		}}}
	})
	require.ErrorContains(t, testSweep(t, scenario, Options{Skip: only(Restart)}).record(t.Context()), "no fault point")
	sweepVerdicts(t, scenario, Options{Skip: only(Restart), RequireRest: true}).requireFailures(t, "create/restart")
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
