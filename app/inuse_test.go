package app_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/handler"
)

// subscribers is an InUse hook that names n users.
func subscribers(n *atomic.Int32) func(context.Context, *Widget) ([]handler.Ref, error) {
	return func(_ context.Context, w *Widget) (users []handler.Ref, _ error) {
		for i := n.Load(); i > 0; i-- {
			users = append(users, handler.Ref{Kind: schema.GroupKind{Kind: "Subscriber"}, Namespace: w.Namespace, Name: fmt.Sprint("s", i)})
		}
		return users, nil
	}
}

func TestARecheckOfTheSameUsersRunsNoApplyAndMakesNoRequest(t *testing.T) {
	f := newFixture(t)
	var users atomic.Int32
	users.Store(7)
	f.startByHand(hooks{Apply: succeed, Cleanup: succeed, InUse: subscribers(&users)}, app.Options{})
	f.Create("w")
	require.Zero(t, f.pass())
	f.Delete("w")
	require.Equal(t, 30*time.Second, f.pass())
	require.Equal(t, map[string]string{"Ready": "False/InUse", "Reconciling": "True/InUse"}, conditions(f.Get("w")))
	require.Equal(t, "deletion waits for Subscriber s1, Subscriber s2, Subscriber s3, Subscriber s4, Subscriber s5 and 2 more", message(f.Get("w")))

	f.Counter.Reset()
	require.Equal(t, 30*time.Second, f.pass())
	require.Empty(t, f.Counter.Requests())
	require.EqualValues(t, 2, f.applies.Load())

	users.Store(1)
	f.pass()
	require.Equal(t, "deletion waits for Subscriber s1", message(f.Get("w")))
	require.Zero(t, f.cleanups.Load())
	users.Store(0)
	f.pass()
	f.awaitGone()
	require.EqualValues(t, 1, f.cleanups.Load())
}

func TestAnObjectInUseIsAppliedAsBeforeUntilItIsOrphaned(t *testing.T) {
	f := newFixture(t)
	var users atomic.Int32
	users.Store(1)
	f.start(hooks{
		Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
			if w.Status.Count++; w.Spec.Size == 2 {
				return app.Result{}, reconcile.TerminalError(errors.New("too large"))
			}
			return app.Result{RequeueAfter: time.Duration(w.Spec.Size-1) * tick}, ctx.Err()
		},
		Cleanup: succeed, InUse: subscribers(&users),
		Paused: app.AnnotationIsTrue[*Widget]("paused"), Orphan: app.AnnotationIsTrue[*Widget]("orphan"),
	}, app.Options{})
	says := func(text string) func(*Widget) bool {
		return func(w *Widget) bool {
			return hasReason(app.ReasonInUse)(w) && message(w) == "deletion waits for Subscriber s1"+text
		}
	}
	f.Create("w")
	f.await(isReady)
	f.Delete("w")
	f.await(says(""))
	f.Patch("w", `{"spec":{"size":2}}`)
	f.await(says("; too large"))
	f.Patch("w", `{"spec":{"size":3}}`)
	f.await(func(w *Widget) bool { return w.Status.Count > 6 }) // by its own timer
	f.Patch("w", `{"metadata":{"annotations":{"paused":"true"}}}`)
	f.settle()
	applies := f.applies.Load()
	f.Patch("w", `{"spec":{"size":1}}`)
	f.settle()
	require.Equal(t, applies, f.applies.Load())
	f.Patch("w", `{"metadata":{"annotations":{"orphan":"true"}}}`)
	f.awaitGone()
	require.Zero(t, f.cleanups.Load())
}

func TestAFailureOfInUseIsRetriedAndHoldsBackCleanup(t *testing.T) {
	f := newFixture(t)
	var asked atomic.Int32
	f.start(hooks{Apply: succeed, Cleanup: succeed, InUse: func(context.Context, *Widget) ([]handler.Ref, error) {
		assert.Zero(t, f.cleanups.Load())
		switch asked.Add(1) {
		case 1:
			panic("oops")
		case 2:
			return nil, reconcile.TerminalError(errors.New("no answer"))
		}
		return nil, nil
	}}, app.Options{})
	f.Create("w")
	f.await(isReady)
	f.Delete("w")
	f.awaitGone()
	require.Equal(t, []int32{3, 1, 1}, []int32{asked.Load(), f.applies.Load(), f.cleanups.Load()})
}
