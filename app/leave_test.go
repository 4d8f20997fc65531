package app_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

const moveAway, moveBack = `{"metadata":{"labels":{"elsewhere":"true"}}}`, `{"metadata":{"labels":null}}`

func isHere(w *Widget) bool { return w.Labels["elsewhere"] == "" }

func noFinalizer(w *Widget) bool { return len(w.Finalizers) == 0 }

func TestAnotherControllersObjectGetsNoHookFinalizerOrStatus(t *testing.T) {
	f := newFixture(t)
	f.Create("w", theirs)
	f.Patch("w", moveAway)
	f.startByHand(hooks{
		Manages:  isHere,
		Validate: func(*Widget) error { return errors.New("not for us to say") },
		Apply:    succeed, Cleanup: succeed,
	}, app.Options{OnLeave: app.LeaveCleanup})
	require.Zero(t, f.pass())
	f.Delete("w")
	require.Zero(t, f.pass())
	f.RequireCost(0, 0)
	require.Zero(t, f.applies.Load()+f.cleanups.Load())
}

func TestAPanicInManagesWritesNothingAndIsRetried(t *testing.T) {
	f := newFixture(t)
	f.Create("w", ours)
	f.startByHand(hooks{Manages: func(*Widget) bool { panic("oops") }, Apply: succeed, Cleanup: succeed}, app.Options{OnLeave: app.LeaveCleanup})
	require.Positive(t, f.pass())
	f.RequireCost(0, 0)
	require.Contains(t, fmt.Sprint(f.logs.all()), "oops")
}

func TestAnObjectThatLeavesIsHandedOverOrCleanedUp(t *testing.T) {
	for _, tc := range []struct {
		name     string
		selector bool
		policy   app.LeavePolicy
		cause    error
	}{
		{"Manages, hand over", false, app.LeaveHandOver, app.ErrNotManaged},
		{"Manages, clean up", false, app.LeaveCleanup, app.ErrNotManaged},
		{"selector, hand over", true, app.LeaveHandOver, app.ErrDeleted},
		{"selector, clean up", true, app.LeaveCleanup, app.ErrDeleted},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(t)
			started, cause := make(chan bool, 1), make(chan error, 1)
			var cleaned list[string]
			h := hooks{
				Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
					if f.applies.Load() > 1 {
						return app.Result{}, nil
					}
					w.Status.ID = "external"
					started <- true
					<-ctx.Done()
					cause <- context.Cause(ctx)
					return app.Result{}, ctx.Err()
				},
				Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
					switch cleaned.add(w.Status.ID); f.cleanups.Load() {
					case 1:
						return app.Result{}, errors.New("the cloud is down")
					case 2:
						return app.Result{Waiting: true, RequeueAfter: tick}, nil
					}
					return app.Result{}, nil
				},
			}
			if tc.selector {
				f.tune = func(o *manager.Options) { o.Cache.DefaultLabelSelector, _ = labels.Parse("!elsewhere") }
			} else {
				h.Manages = isHere
			}
			f.start(h, app.Options{OnLeave: tc.policy})
			f.Create("w")
			receive(t, started)
			f.Patch("w", moveAway)
			require.ErrorIs(t, receive(t, cause), tc.cause)
			f.await(func(w *Widget) bool { return w.Status.ID == "external" })

			if tc.policy == app.LeaveCleanup {
				f.await(noFinalizer)
				require.Equal(t, []string{"external", "external", "external"}, cleaned.all())
			}
			if tc.selector {
				f.eventually(func(t *assert.CollectT) { require.Zero(t, app.Records(f.app)) })
			}
			f.settle()
			require.Empty(t, f.Get("w").Status.Conditions, "no outcome is written to another's object")
			if tc.policy == app.LeaveHandOver {
				require.Equal(t, []string{ours}, f.Get("w").Finalizers)
				require.Empty(t, cleaned.all())
			}

			f.Patch("w", moveBack)
			require.Equal(t, []string{ours}, f.await(isReady).Finalizers)
		})
	}
}

func TestAnObjectThatLeftWhileTheOperatorWasDownIsCleanedUp(t *testing.T) {
	f := newFixture(t)
	f.Create("w", ours)
	f.Patch("w", moveAway)
	f.start(hooks{Manages: isHere, Apply: succeed, Cleanup: succeed}, app.Options{OnLeave: app.LeaveCleanup})
	f.await(noFinalizer)
	require.EqualValues(t, 1, f.cleanups.Load())
}

func TestALateOutcomeFromTheOldShardLeavesTheNewOnesAlone(t *testing.T) {
	f := newFixture(t)
	var firstRun atomic.Bool
	started, finish := make(chan bool, 1), make(chan bool)
	f.tune = func(o *manager.Options) { require.NoError(t, app.Shard(o, "!elsewhere", &Widget{})) }
	f.start(hooks{Cleanup: succeed, Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		if firstRun.CompareAndSwap(false, true) {
			started <- true
			<-ctx.Done()
			<-finish
		}
		w.Status.ID = "made by the old shard"
		return app.Result{Waiting: true}, nil
	}}, app.Options{})
	f.Create("w")
	receive(t, started)

	f.tune = func(o *manager.Options) { require.NoError(t, app.Shard(o, "elsewhere", &Widget{})) }
	f.start(hooks{Apply: succeed, Cleanup: succeed}, app.Options{})
	f.Patch("w", moveAway)
	f.await(isReady)
	close(finish)
	require.Equal(t, map[string]string{"Ready": "True/Succeeded"}, conditions(f.await(hasID("made by the old shard"))))
	require.EqualValues(t, 2, f.applies.Load())

	f.Delete("w")
	f.awaitGone()
	require.EqualValues(t, 1, f.cleanups.Load())
	require.NotContains(t, strings.Join(f.logs.all(), "\n"), "Reconciler error")
}

func TestAMoveToAnotherShardIsNeverCleanedUp(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) { require.NoError(t, app.Shard(o, "!elsewhere", &Widget{})) }
	f.start(hooks{Apply: succeed, Cleanup: succeed}, app.Options{OnLeave: app.LeaveCleanup})
	f.Create("w")
	f.await(isReady)
	f.Patch("w", moveAway)
	f.eventually(func(t *assert.CollectT) { require.Zero(t, app.Records(f.app)) })
	require.Zero(t, f.cleanups.Load())
	require.Equal(t, []string{ours}, f.Get("w").Finalizers)
}

func TestAnObjectOutsideTheCachesNamespacesIsIgnored(t *testing.T) {
	f := newFixture(t)
	f.startByHand(hooks{Apply: succeed, Cleanup: succeed}, app.Options{OnLeave: app.LeaveCleanup})
	result, err := f.app.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Namespace: "another-installation", Name: "w"}})
	require.NoError(t, err)
	require.Zero(t, result)
	require.Zero(t, app.Records(f.app))
	f.RequireCost(0, 0)
}

func TestACanceledHookThatReturnsLateLeavesTheNextClassesStatusAlone(t *testing.T) {
	for _, policy := range []app.LeavePolicy{app.LeaveHandOver, app.LeaveCleanup} {
		for _, selector := range []bool{false, true} {
			t.Run(fmt.Sprint("policy ", policy, ", selector ", selector), func(t *testing.T) {
				f := newFixture(t)
				started, finish := make(chan bool, 1), make(chan bool)
				var cleaned list[string]
				a := hooks{
					Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
						started <- true
						<-ctx.Done()
						<-finish
						w.Status.ID, w.Status.Endpoint = "a", testfixture.Endpoint{Host: "a", Port: 1}
						assert.Error(t, app.SaveProgress(ctx, w))
						return app.Result{}, ctx.Err()
					},
					Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
						if cleaned.add(w.Status.ID); f.cleanups.Load() == 1 {
							return app.Result{}, errors.New("the cloud is down")
						}
						w.Status.ID = ""
						return app.Result{}, nil
					},
				}
				if selector {
					f.tune = func(o *manager.Options) { o.Cache.DefaultLabelSelector, _ = labels.Parse("!elsewhere") }
				} else {
					a.Manages = isHere
				}
				f.start(a, app.Options{OnLeave: policy})
				f.Create("w")
				receive(t, started)

				f.tune = nil
				f.start(hooks{Manages: func(w *Widget) bool { return !isHere(w) }, Apply: func(_ context.Context, w *Widget) (app.Result, error) {
					w.Status.ID, w.Status.Endpoint.Host = "b", "b"
					return app.Result{}, nil
				}}, app.Options{})
				f.Patch("w", moveAway)
				f.await(isReady)
				allow := f.refusePatches("/status") // so that a later reconcile has to save it
				close(finish)
				f.eventually(func(t *assert.CollectT) { require.Contains(t, fmt.Sprint(f.logs.all()), "StatusNotSaved") })
				allow()

				w := f.await(func(w *Widget) bool {
					return w.Status.Endpoint.Port == 1 && (policy == app.LeaveHandOver || noFinalizer(w))
				})
				require.Equal(t, []string{"b", "b"}, []string{w.Status.ID, w.Status.Endpoint.Host})
				require.EqualValues(t, 2, f.applies.Load())
				if policy == app.LeaveCleanup {
					require.Equal(t, []string{"a", "a"}, cleaned.all(), "it cleans up what it made, and not what b did")
				}
			})
		}
	}
}

func TestAnObjectThatLeftTheSelectorWhileTheOperatorWasDownIsCleanedUp(t *testing.T) {
	f := newFixture(t)
	for name, patch := range map[string]string{
		"w":                    moveAway,
		"stays":                `{}`,
		"another-installation": `{}`,
		"another-shard":        `{"metadata":{"labels":{"shard":"b"}}}`,
	} {
		f.Create(name, ours)
		f.Patch(name, patch)
	}
	f.Create("never-ours", theirs)
	f.Patch("never-ours", moveAway)
	// Its list is refused once, and then shows an object that the cache has yet to get.
	var lists atomic.Int32
	release := make(chan func(), 1)
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/widgets") && r.URL.Query().Get("labelSelector") == "" {
			assert.Contains(t, r.URL.Path, f.Namespace, "a Role is enough")
			switch lists.Add(1) {
			case 1:
				return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
			case 2:
				assert.Eventually(t, func() bool { return f.applies.Load() > 0 }, patience, tick)
				release <- f.holdWatches()
				f.Create("not-cached-yet", ours)
			}
		}
		return next.RoundTrip(r)
	})
	f.tune = func(o *manager.Options) {
		o.Cache.DefaultLabelSelector, _ = labels.Parse("!elsewhere")
		o.Cache.DefaultFieldSelector = fields.OneTermNotEqualSelector("metadata.name", "another-installation")
		require.NoError(t, app.Shard(o, "!shard", &Widget{}))
		sharded := o.NewCache
		o.NewCache = func(cfg *rest.Config, opts cache.Options) (cache.Cache, error) {
			c, err := sharded(cfg, opts)
			return struct{ cache.Cache }{c}, err
		}
	}
	var cleaned list[string]
	f.start(hooks{Apply: succeed, Cleanup: func(_ context.Context, w *Widget) (app.Result, error) {
		cleaned.add(w.Name)
		return app.Result{}, nil
	}}, app.Options{OnLeave: app.LeaveCleanup})
	f.await(noFinalizer)
	(<-release)()
	require.Equal(t, []string{"w"}, cleaned.all(), "the others come before it in the list")
}

func TestAnObjectThatIsBackInTheSelectorIsNotCleanedUpThoughTheCacheLacksIt(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) { o.Cache.DefaultLabelSelector, _ = labels.Parse("!elsewhere") }
	f.Create("w", ours)
	f.Patch("w", moveAway)
	var reads atomic.Int32
	release := make(chan func(), 1)
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/widgets/w") && reads.Add(1) == 1 {
			release <- f.holdWatches()
			f.Patch("w", moveBack)
		}
		return next.RoundTrip(r)
	})
	f.start(hooks{Apply: succeed, Cleanup: succeed}, app.Options{OnLeave: app.LeaveCleanup})
	f.eventually(func(t *assert.CollectT) { require.True(t, reads.Load() > 1 || f.cleanups.Load() > 0) })
	(<-release)()
	f.await(isReady)
	require.Zero(t, f.cleanups.Load())
}
