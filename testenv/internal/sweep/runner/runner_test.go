package runner

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

type configMaps = corev1client.ConfigMapInterface

func newRunner(t *testing.T) *Runner {
	t.Parallel()
	rn := New(Options{
		Server: testenv.Options{Embedded: true, Controllers: testenv.NoControllers}, // With an old etcd, kube-apiserver ends a bare watch.
		Setup:  func(context.Context, *rest.Config) error { return nil }, Patience: 100 * time.Millisecond,
	}, nil)
	t.Cleanup(func() { assert.NoError(t, errors.Join(rn.AwaitOperators(), rn.Servers.Stop())) })
	return rn
}

// playStep plays a run of one step.
func playStep(t *testing.T, rn *Runner, operator func(context.Context, configMaps) error, step func(context.Context, *Run) error) error {
	return rn.Play(t.Context(), func(r *Run) error {
		r.Operator.Main = func(ctx context.Context, cfg *rest.Config) error {
			return operator(ctx, corev1client.NewForConfigOrDie(cfg).ConfigMaps(metav1.NamespaceDefault))
		}
		return r.Step("one", func(ctx context.Context) error { return step(ctx, r) })
	})
}

func create(value string) func(context.Context, configMaps) error {
	return func(ctx context.Context, c configMaps) error {
		_, err := c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"k": value}}, metav1.CreateOptions{})
		return err
	}
}

func TestRunsOnOneServerCanBeCompared(t *testing.T) {
	rn := newRunner(t)
	var ends [2]*state.Snapshot
	for i := range ends {
		require.NoError(t, playStep(t, rn, create("old"), func(ctx context.Context, r *Run) (err error) {
			require.NoError(t, r.Settle(ctx, nil))
			ends[i], err = r.Snapshot(ctx)
			return err
		}))
	}
	want, err := state.Learn(*ends[0], *ends[1], "of the old release")
	require.NoError(t, err)
	compare := func(ctx context.Context, r *Run) error {
		return r.SettleOn(ctx, func(ctx context.Context) error {
			got, err := r.Snapshot(ctx)
			require.NoError(t, err)
			return want.Compare(*got, true)
		})
	}
	require.NoError(t, playStep(t, rn, create("old"), compare))
	require.ErrorContains(t, playStep(t, rn, create("new"), compare), "the runs of the old release:\n  configmaps default/a: .data.k is \"new\", want \"old\"")
	require.Equal(t, 1, rn.Servers.Free())
}

func TestTheLogTellsChangesFromWritesWithoutEffect(t *testing.T) {
	operator := func(ctx context.Context, c configMaps) error {
		err := create("v")(ctx, c)
		assert.True(t, apierrors.IsAlreadyExists(create("v")(ctx, c)))
		_, patchErr := c.Patch(ctx, "a", types.MergePatchType, []byte(`{}`), metav1.PatchOptions{})
		return errors.Join(err, patchErr)
	}
	require.NoError(t, playStep(t, newRunner(t), operator, func(ctx context.Context, r *Run) error {
		require.NoError(t, r.Settle(ctx, nil))
		writes := r.Log.Current().Operator
		require.Equal(t, "create configmaps default/a, patch configmaps default/a", writes.String())
		require.Len(t, writes, 2)
		require.True(t, writes[0].Changed && writes[0].Created)
		require.False(t, writes[1].Changed)
		return nil
	}))
}

func TestAnOperatorThatExitsIsRestartedOnlyAsOftenAsIsTolerated(t *testing.T) {
	rn := newRunner(t)
	refuseTwice := func(tolerated int64) error {
		return playStep(t, rn, create("v"), func(ctx context.Context, r *Run) error {
			refusals := 0
			r.Intercept = func(req *Request, send func() error) error {
				if refusals == 2 {
					return send()
				}
				refusals++
				return req.Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "not yet")
			}
			r.Operator.TolerateExits(tolerated)
			return r.Settle(ctx, nil)
		})
	}
	require.ErrorContains(t, refuseTwice(1), "the operator exited: not yet")
	require.NoError(t, refuseTwice(2))
}

func TestAWatchThatIsHeldDeliversBeforeTheCheck(t *testing.T) {
	seen := make(chan struct{})
	operator := func(ctx context.Context, c configMaps) error {
		w, err := c.Watch(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		<-w.ResultChan()
		close(seen)
		<-ctx.Done()
		return nil
	}
	delivered := func(context.Context) error {
		select {
		case <-seen:
			return nil
		default:
			return errors.New("no event")
		}
	}
	require.NoError(t, playStep(t, newRunner(t), operator, func(ctx context.Context, r *Run) error {
		require.NoError(t, r.Settle(ctx, nil))
		r.Watches.HoldAll()
		require.NoError(t, create("v")(ctx, corev1client.NewForConfigOrDie(r.Config()).ConfigMaps(metav1.NamespaceDefault)))
		require.NoError(t, r.Watches.AwaitCurrent(ctx))
		require.Error(t, delivered(ctx))
		return r.Settle(ctx, delivered)
	}))
}

func TestABackOffIsWaitedForUntilItsRetryHasCome(t *testing.T) {
	rn := newRunner(t)
	rn.Patience = time.Hour
	// After so many failures, the back-off is longer than Options.Timeout.
	operator := func(ctx context.Context, c configMaps) error {
		for range 16 {
			assert.Error(t, c.Delete(ctx, "a", metav1.DeleteOptions{}))
		}
		time.Sleep(2 * activity.StartUp) // its back-off
		err := errors.Join(create("v")(ctx, c), c.Delete(ctx, "a", metav1.DeleteOptions{}))
		<-ctx.Done()
		return err
	}
	require.NoError(t, playStep(t, rn, operator, func(ctx context.Context, r *Run) error {
		require.NoError(t, r.Settle(ctx, nil))
		require.Len(t, r.Log.Current().Operator, 2)
		return nil
	}))
}

// A work queue counts the failures of a reconcile, whichever request they come from.
func TestABackOffThatOneRequestRaisedIsWaitedForAfterAnotherFails(t *testing.T) {
	rn := newRunner(t)
	rn.Patience = time.Hour
	operator := func(ctx context.Context, c configMaps) error {
		for range 16 {
			assert.Error(t, c.Delete(ctx, "a", metav1.DeleteOptions{}))
		}
		err := errors.Join(create("v")(ctx, c), c.Delete(ctx, "a", metav1.DeleteOptions{}), create("v")(ctx, c))
		assert.Error(t, create("v")(ctx, c))
		time.Sleep(4 * activity.StartUp) // its back-off
		err = errors.Join(err, c.Delete(ctx, "a", metav1.DeleteOptions{}), create("v")(ctx, c))
		<-ctx.Done()
		return err
	}
	require.NoError(t, playStep(t, rn, operator, func(ctx context.Context, r *Run) error {
		require.NoError(t, r.Settle(ctx, nil))
		require.Len(t, r.Log.Current().Operator, 5)
		return nil
	}))
}

func TestTheWaitForALateWriteDoesNotGrowInABusyProcess(t *testing.T) {
	rn, spans := newRunner(t), 0
	require.NoError(t, playStep(t, rn, func(ctx context.Context, _ configMaps) error {
		<-ctx.Done()
		return nil
	}, func(ctx context.Context, r *Run) error {
		r.activity = activity.NewMonitor(rn.Quiet, func() bool {
			spans++
			time.Sleep(200 * time.Millisecond) // the other tests' work
			return false
		})
		return r.AwaitLastWrite(ctx, time.Second, false, nil)
	}))
	require.Less(t, spans, 30, "a second of silence is 40 spans")
}

func TestATimeOutDuringACheckReportsTheLastDifference(t *testing.T) {
	err := playStep(t, newRunner(t), create("v"), func(ctx context.Context, r *Run) error {
		ctx, timeOut := context.WithCancel(ctx)
		defer timeOut()
		checks := 0
		return r.Settle(ctx, func(ctx context.Context) error {
			if checks++; checks == 1 {
				return errors.New("a is missing")
			}
			timeOut()
			return ctx.Err()
		})
	})
	require.ErrorContains(t, err, "the check last said: a is missing")
}
