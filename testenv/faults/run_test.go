package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
)

func configMap(name string) *corev1.ConfigMap { return &corev1.ConfigMap{ObjectMeta: named(name)} }

func ensure(ctx context.Context, c client.Client, name string) error {
	return client.IgnoreAlreadyExists(c.Create(ctx, configMap(name)))
}

// job is a scenario of one step, whose operator has a client and no cache.
func job(c Cluster, operator func(context.Context, client.Client) error, check func(context.Context) error, waive ...Rule) Scenario {
	return Scenario{
		Operator: func(ctx context.Context, cfg *rest.Config) error {
			own, err := newClient(cfg)
			if err != nil {
				return err
			}
			return operator(ctx, own)
		},
		Steps: []Step{step("run", c.Create(namespace()), check, waive...)},
	}
}

func exists(c Cluster, name string) func(context.Context) error {
	return func(ctx context.Context) error {
		obj := configMap(name)
		return c.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	}
}

func TestEachFaultHasItsEffectOnServerAndOperator(t *testing.T) {
	t.Parallel()
	for fault, want := range map[Fault]struct {
		stored bool
		is     func(error) bool
	}{
		CrashBefore: {false, func(err error) bool { return errors.Is(err, runner.ErrKilled) }},
		CrashAfter:  {true, func(err error) bool { return errors.Is(err, runner.ErrKilled) }},
		LostReply:   {true, func(err error) bool { return errors.Is(err, errLostReply) }},
		ServerError: {false, apierrors.IsInternalError},
		Throttled:   {false, apierrors.IsTooManyRequests},
	} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			var failures atomic.Int32
			sweepVerdicts(t, func(c Cluster) Scenario {
				looked := make(chan struct{})
				var starts atomic.Int32
				return job(c, func(ctx context.Context, own client.Client) error {
					if starts.Add(1) > 1 {
						<-looked
						return ensure(ctx, own, "a")
					}
					defer close(looked)
					err := ensure(ctx, own, "a")
					if err != nil {
						failures.Add(1)
						assert.True(t, want.is(err), "%v", err)
						assert.Equal(t, want.stored, exists(c, "a")(t.Context()) == nil)
					}
					return err
				}, exists(c, "a"))
			}, Options{Skip: only(fault)}).requireFailures(t)
			require.EqualValues(t, 1, failures.Load())
		})
	}
}

func TestCrashedOperatorStaysCutOffAfterItsSuccessorStarts(t *testing.T) {
	t.Parallel()
	var zombies atomic.Int32
	sweepVerdicts(t, func(c Cluster) Scenario {
		succeeded, tried := make(chan struct{}), make(chan struct{})
		var starts atomic.Int32
		return job(c, func(ctx context.Context, own client.Client) error {
			start := starts.Add(1)
			if ensure(ctx, own, "a") == nil {
				if close(succeeded); start > 1 {
					<-tried
				}
				return nil
			}
			defer close(tried)
			<-succeeded
			zombies.Add(1)
			undying := context.WithoutCancel(ctx)
			assert.ErrorIs(t, own.Delete(undying, configMap("a")), runner.ErrKilled)
			assert.ErrorIs(t, Call(undying, "late", func() error { return nil }), runner.ErrKilled)
			return nil
		}, exists(c, "a"))
	}, Options{Skip: only(CrashBefore, CrashAfter)}).requireFailures(t)
	require.EqualValues(t, 2, zombies.Load())
}

func TestRetriesAtShutdownDoNotOutlastTheRun(t *testing.T) {
	t.Parallel()
	s := testSweep(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			err := ensure(ctx, own, "a")
			<-ctx.Done()
			for client.IgnoreNotFound(own.Delete(context.WithoutCancel(ctx), configMap("a"))) != nil {
				time.Sleep(10 * time.Millisecond)
			}
			return err
		}, exists(c, "a"))
	}, Options{})
	require.NoError(t, s.record(t.Context()))
	require.NoError(t, s.runner.AwaitOperators())
}

// The work stands for an operator that a busy machine gives little CPU.
func TestDuplicateAfterWorkThatOutlastsQuietIsCaught(t *testing.T) {
	s := testSweep(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			err := ensure(ctx, own, "a")
			for start := time.Now(); time.Since(start) < 3*activity.StartUp && ctx.Err() == nil; {
				continue
			}
			return errors.Join(err, ensure(ctx, own, "duplicate"))
		}, func(ctx context.Context) error {
			if exists(c, "duplicate")(ctx) == nil {
				return errors.New("found the duplicate")
			}
			return exists(c, "a")(ctx)
		})
	}, Options{})
	require.ErrorContains(t, s.record(t.Context()), "found the duplicate")
}

func TestOperatorThatNeverRestsFailsWithoutWaitingForTimeout(t *testing.T) {
	t.Parallel()
	s := testSweep(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			err := ensure(ctx, own, "a")
			for i := 0; err == nil; i++ {
				err = own.Patch(ctx, configMap("a"), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"n":"%d"}}`, i)))
			}
			return err
		}, exists(c, "a"))
	}, Options{})
	require.ErrorContains(t, s.record(t.Context()), `never comes to rest: it sent "patch configmaps"`)
}

func TestFaultThatNeverFiresIsNotAPass(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	all := sweepVerdicts(t, func(c Cluster) Scenario {
		recording := runs.Add(1) <= 2
		return job(c, func(ctx context.Context, own client.Client) error {
			if recording {
				return ensure(ctx, own, "a")
			}
			return nil
		}, nil, SameEnd)
	}, Options{Skip: only(LostReply)})
	require.ErrorIs(t, all["run/lost-reply/create_configmaps_ns_a"], errNeverFired)
	require.ErrorContains(t, all["run/lost-reply/create_configmaps_ns_a"], "could not tell")
}

func TestWritesThatChangeNothingAreNotPoints(t *testing.T) {
	t.Parallel()
	s := testSweep(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			return errors.Join(ensure(ctx, own, "a"), ensure(ctx, own, "a"),
				own.Patch(ctx, configMap("a"), client.RawPatch(types.MergePatchType, []byte(`{}`))),
				own.Create(ctx, configMap("b"), client.DryRunAll))
		}, exists(c, "a"))
	}, Options{})
	require.NoError(t, s.record(t.Context()))
	require.Equal(t, []string{"run/lost-reply/create_configmaps_ns_a"}, pointNames(s.plan.points, LostReply))
}

func TestRunsLeaveNothingForTheNext(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(context.Context, client.Client) error{
		"objects that it made": func(ctx context.Context, c client.Client) error {
			held := configMap("held")
			held.Finalizers = []string{cleanup}
			return errors.Join(c.Create(ctx, held), c.Create(ctx, widgetCRD("other.example.com")),
				c.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "wide"}}))
		},
		"a change to what Setup made": func(ctx context.Context, c client.Client) error {
			return c.Patch(ctx, widgetCRD("faults.example.com"), client.RawPatch(types.JSONPatchType,
				[]byte(`[{"op":"test","path":"/metadata/labels","value":null},{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]`)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := testSweep(t, func(c Cluster) Scenario {
				var done atomic.Bool
				return job(c, func(ctx context.Context, own client.Client) error {
					defer done.Store(true)
					return change(ctx, own)
				}, func(context.Context) error {
					if !done.Load() {
						return errors.New("not done")
					}
					return nil
				})
			}, Options{Parallel: 1})
			s.runner.Servers = &servers.Pool{}
			defer func() { require.NoError(t, s.runner.Servers.Stop()) }()
			require.NoError(t, s.record(t.Context()), "the second run met what the first left")
			require.Equal(t, name == "objects that it made", s.runner.Servers.Free() == 1, "the server is kept")
		})
	}
}

func TestLeasesAndEventsAreNotPointsAndACrashedLeaderIsReplaced(t *testing.T) {
	t.Parallel()
	all := sweepVerdicts(t, func(c Cluster) Scenario {
		w := world{Client: c.Client}
		return Scenario{
			Operator: func(ctx context.Context, cfg *rest.Config) error {
				opts := managerOptions()
				opts.LeaderElection, opts.LeaderElectionNamespace, opts.LeaderElectionID = true, "ns", "leader"
				opts.LeaseDuration, opts.RenewDeadline = new(time.Hour), new(time.Minute)
				mgr, err := ctrl.NewManager(cfg, opts)
				if err != nil {
					return err
				}
				err = ctrl.NewControllerManagedBy(mgr).For(&Widget{}).
					Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
						mgr.GetEventRecorder("test").Eventf(configMap("a"), nil, "Normal", "Seen", "Look", "a widget")
						return ctrl.Result{}, ensure(ctx, mgr.GetClient(), "a")
					}))
				return errors.Join(err, mgr.Start(ctx))
			},
			Steps: []Step{step("create", w.create, exists(c, "a"))},
		}
	}, Options{Skip: only(CrashBefore)})
	require.Equal(t, verdicts{"create/crash-before/create_configmaps_ns_a": nil}, all)
}

// A Call with the wrong context fails every sweep, so this test is not parallel.
func TestMistakesInSetUpAreNamed(t *testing.T) {
	idle := func(context.Context, *rest.Config) error { return nil }
	pass := func(context.Context) error { return nil }
	steps := []Step{{Name: "a", Check: pass}}
	for want, scenario := range map[string]Scenario{
		"no Operator":                  {Steps: steps},
		"no Steps":                     {Operator: idle},
		"step 1 has no Name":           {Operator: idle, Steps: []Step{{Check: pass}}},
		`waives "rest", which is none`: {Operator: idle, Steps: []Step{step("a", nil, nil, "rest")}},
		`two steps are named "a"`:      {Operator: idle, Steps: append(steps, steps...)},
		"never changed anything":       {Operator: idle, Steps: steps},
		"its Do failed: oops":          {Operator: idle, Steps: []Step{step("a", func(context.Context) error { return errors.New("oops") }, pass)}},
		"the operator exited: oops":    {Operator: func(context.Context, *rest.Config) error { return errors.New("oops") }, Steps: steps},
		"panic: oops":                  {Operator: func(context.Context, *rest.Config) error { panic("oops") }, Steps: steps},
		"Call needs the context": {Operator: func(context.Context, *rest.Config) error {
			return Call(context.Background(), "x", func() error { return nil })
		}, Steps: steps},
	} {
		requireCouldNotTell(t, testSweep(t, func(Cluster) Scenario { return scenario }, Options{}), want)
	}
	_, err := newSweep(nil, Options{})
	require.ErrorContains(t, err, "scenario function is nil")
	_, err = newSweep(func(Cluster) Scenario { return Scenario{} }, Options{Parallel: -1})
	require.ErrorContains(t, err, "must not be negative")
}
