package app_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// finalizer is f's own, since each operator watches the Secrets of all tests.
func (f *fixture) finalizer() string { return f.Namespace + "." + ours }

func (f *fixture) hold() string { return f.finalizer() + "-of-widget" }

func holding() hooks {
	return hooks{
		Refs: refTo(schema.GroupKind{Kind: "Secret"}), Apply: succeed, Cleanup: succeed,
		Paused: app.AnnotationIsTrue[*Widget]("paused"), Orphan: app.AnnotationIsTrue[*Widget]("orphan"),
	}
}

func heldSecrets() []app.RefKind {
	return []app.RefKind{{Object: &corev1.Secret{}, MetadataOnly: true, Hold: true}}
}

func (f *fixture) holdOptions() app.Options {
	return app.Options{Finalizer: f.finalizer(), RefKinds: heldSecrets()}
}

func secretIn(namespace, name string, finalizers ...string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Finalizers: finalizers}}
}

func (f *fixture) isHeld(s *corev1.Secret) bool { return slices.Contains(s.Finalizers, f.hold()) }

func isFree(s *corev1.Secret) bool { return len(s.Finalizers)+len(s.Annotations) == 0 }

func (f *fixture) createSecret(name string, finalizers ...string) *corev1.Secret {
	secret := secretIn(f.Namespace, name, finalizers...)
	require.NoError(f.T, f.Other.Create(f.T.Context(), secret))
	return secret
}

// refer creates a Widget that refers to an object, with a label if one is given.
func (f *fixture) refer(name, target string, label ...string) *Widget {
	w := &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: name}, Spec: testfixture.Spec{Secret: target}}
	if len(label) > 0 {
		w.Labels = map[string]string{label[0]: label[1]}
	}
	require.NoError(f.T, f.Other.Create(f.T.Context(), w))
	return w
}

// shard makes f the operator of one shard.
func (f *fixture) shard(name string) *fixture {
	f.tune = func(o *manager.Options) { require.NoError(f.T, app.Shard(o, "shard="+name, &Widget{})) }
	return f
}

// replica returns another operator for the namespace of f.
func (f *fixture) replica() *fixture { return &fixture{Env: f.Env, registry: prometheus.NewRegistry()} }

func TestAHeldObjectCostsTwoWritesAndNothingAtRest(t *testing.T) {
	f := newFixture(t)
	secret := f.createSecret("s")
	f.start(holding(), f.holdOptions())
	names := []string{"a", "b", "c"}
	for _, name := range names {
		testenv.WaitFor(t, f.Other, f.refer(name, "s"), isReady)
	}
	testenv.WaitFor(t, f.Other, secret, f.isHeld)
	require.Empty(t, secret.Annotations)
	require.Len(t, f.Counter.Requests().For("secrets").Writes(), 1)
	f.settle()
	require.EqualValues(t, len(names), f.applies.Load(), "our own write wakes nobody")

	f.stop()
	f.Counter.Reset()
	f.start(holding(), f.holdOptions())
	f.eventually(func(t *assert.CollectT) { require.EqualValues(t, 2*len(names), f.applies.Load()) })
	f.Patch("a", `{"metadata":{"labels":{"any":"change"}}}`)
	f.eventually(func(t *assert.CollectT) { require.EqualValues(t, 2*len(names)+1, f.applies.Load()) })
	for _, r := range f.Counter.Requests() {
		require.True(t, r.Resource == "" || r.Verb == "list" || r.Verb == "watch", "%v", r) // the first is discovery
		require.False(t, r.Resource == "widgets" && r.Namespace == "", "%v", r)
	}

	f.Patch("a", `{"metadata":{"annotations":{"orphan":"true"}}}`)
	for _, name := range names {
		f.Delete(name)
	}
	testenv.WaitFor(t, f.Other, secret, isFree)
	f.eventually(func(t *assert.CollectT) { require.Len(t, f.Counter.Requests().For("secrets").Writes(), 1) })
	require.NoError(t, f.Other.DeleteAllOf(t.Context(), &Widget{}, client.InNamespace(f.Namespace)))
	f.eventually(func(t *assert.CollectT) { require.Zero(t, app.Indexed(f.app)) })
	f.requireNoErrorLogged()
}

func TestAnObjectWaitsWithNoFinalizerUntilItsReferenceCanBeHeld(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	secret := f.createSecret("s", theirs)
	require.NoError(t, f.Other.Delete(ctx, secret))
	f.start(holding(), f.holdOptions())
	waits := func(text string) {
		w := f.await(func(w *Widget) bool { return hasReason(app.ReasonReferenceMissing)(w) && message(w) == text })
		require.Empty(t, w.Finalizers)
	}
	f.refer("w", "a/b")
	waits("waiting for Secret a/b, which does not exist")
	f.Patch("w", `{"spec":{"secret":"s"}}`)
	waits("waiting for Secret s, which is being deleted")
	f.strip(secret)
	waits("waiting for Secret s, which does not exist")
	require.Zero(t, f.applies.Load())
	secret = f.createSecret("s")
	f.await(isReady)
	testenv.WaitFor(t, f.Other, secret, f.isHeld)
}

func (f *fixture) strip(obj client.Object) {
	require.NoError(f.T, f.Other.Patch(f.T.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
}

func TestAStrippedFinalizerReturnsEvenWhilePausedAndWhateverWakeOnSays(t *testing.T) {
	f := newFixture(t)
	secret, opts := f.createSecret("s"), f.holdOptions()
	opts.RefKinds[0].WakeOn = predicate.NewPredicateFuncs(func(client.Object) bool { return false })
	f.start(holding(), opts)
	f.refer("w", "s")
	f.await(isReady)
	f.Patch("w", `{"metadata":{"annotations":{"paused":"true"}}}`)
	f.await(func(w *Widget) bool { return conditions(w)["Paused"] != "" })
	f.strip(secret)
	testenv.WaitFor(t, f.Other, secret, f.isHeld)
}

func TestAFailedHoldIsRetriedForAnObjectThatIsNotApplied(t *testing.T) {
	for _, why := range []string{"paused", "invalid"} {
		t.Run(why, func(t *testing.T) {
			f, h := newFixture(t), holding()
			h.Paused = func(*Widget) bool { return why == "paused" }
			h.Validate = func(*Widget) error { return errors.New("invalid") }
			secret, allow := f.createSecret("s"), f.refusePatches("/secrets/s")
			f.Create("w", f.finalizer())
			f.Patch("w", `{"spec":{"secret":"s"}}`)
			f.start(h, f.holdOptions())
			f.await(func(w *Widget) bool { return len(w.Status.Conditions) > 0 })
			allow()
			testenv.WaitFor(t, f.Other, secret, f.isHeld)
		})
	}
}

func TestANewReleaseRenamesTheFinalizerOrTurnsItOff(t *testing.T) {
	f := newFixture(t)
	former := f.finalizer() + "-v0"
	used, unused := f.createSecret("s", former+"-of-widget"), f.createSecret("unused", former+"-of-widget")
	f.refer("w", "s")
	opts := f.holdOptions()
	opts.FormerFinalizers = []string{former}
	f.start(holding(), opts)
	testenv.WaitFor(t, f.Other, used, func(s *corev1.Secret) bool { return f.isHeld(s) && len(s.Finalizers) == 1 })
	testenv.WaitFor(t, f.Other, unused, isFree)
	f.stop()
	opts.RefKinds[0].Hold = false
	f.start(holding(), opts)
	testenv.WaitFor(t, f.Other, used, isFree)
}

func (f *fixture) grantRolesOnly() {
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/v1/secrets") || strings.HasSuffix(r.URL.Path, "/v1/widgets") {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
		}
		return next.RoundTrip(r)
	})
}

func TestNothingIsStrandedWithASelectorAndRolesOnly(t *testing.T) {
	f := newFixture(t)
	f.grantRolesOnly()
	f.tune = func(o *manager.Options) { o.Cache.DefaultLabelSelector, _ = labels.Parse("mine") }
	left := f.createSecret("left-by-a-crash", f.hold())
	f.start(holding(), app.Options{Finalizer: f.finalizer(), OnLeave: app.LeaveCleanup, RefKinds: []app.RefKind{{Object: &corev1.Secret{}, Hold: true}}})
	testenv.WaitFor(t, f.Other, left, isFree)

	secret := f.createSecret("s")
	f.refer("w", "s", "mine", "yes")
	f.await(isReady)
	testenv.WaitFor(t, f.Other, secret, f.isHeld)
	f.Patch("w", `{"metadata":{"labels":null}}`)
	testenv.WaitFor(t, f.Other, secret, isFree)
	require.EqualValues(t, 1, f.cleanups.Load())
}

func TestACopyIsReleasedWhereTheControllerWatchesNothing(t *testing.T) {
	for _, limit := range []string{"namespaces", "selector", "roles"} {
		t.Run(limit, func(t *testing.T) {
			f := newFixture(t)
			opts, namespace := f.holdOptions(), f.Namespace
			opts.RefKinds[0].MetadataOnly = limit == "roles"
			switch limit {
			case "namespaces":
				namespace = srv.Namespace(t)
			case "selector":
				f.tune = func(o *manager.Options) { o.Cache.DefaultLabelSelector, _ = labels.Parse("mine") }
			case "roles":
				f.grantRolesOnly()
			}
			f.start(holding(), opts)
			for _, name := range []string{"at-the-start", "later"} {
				copied := secretIn(namespace, name, f.hold())
				require.NoError(t, f.Other.Create(t.Context(), copied))
				testenv.WaitFor(t, f.Other, copied, isFree)
			}
		})
	}
}

func TestAnInstallationForAnotherNamespaceLeavesAHoldAlone(t *testing.T) {
	f := newFixture(t)
	elsewhere := &fixture{Env: &testfixture.Env{T: t, Namespace: srv.Namespace(t), Other: f.Other}}
	secret := elsewhere.createSecret("s", f.hold())
	elsewhere.refer("about-to-get-its-finalizer", "s")
	first := f.createSecret("first", f.hold())
	f.start(holding(), f.holdOptions())
	testenv.WaitFor(t, f.Other, first, isFree)
	testenv.WaitFor(t, f.Other, f.createSecret("in-a-later-batch", f.hold()), isFree)
	require.NoError(t, f.Other.Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
	require.True(t, f.isHeld(secret))
}

func TestADeletionEndsWhenAReferrerThatNobodyWatchesHasGone(t *testing.T) {
	f := newFixture(t)
	secret := f.createSecret("s", f.hold())
	f.refer("w", "s", "shard", "down")
	require.NoError(t, f.Other.Delete(t.Context(), secret))
	f.shard("a").start(holding(), f.holdOptions())
	f.eventually(func(t *assert.CollectT) {
		lists := slices.DeleteFunc(f.Counter.Requests().For("widgets"), func(r testenv.Request) bool { return r.Namespace != "" })
		require.Greater(t, len(lists), 2)
	})
	testenv.WaitFor(t, f.Other, secret, f.isHeld)
	f.Delete("w")
	testenv.WaitGone(t, f.Other, secret)
}

func TestANewReferrerFinishesAReleaseThatAnotherShardHasDecided(t *testing.T) {
	f := newFixture(t)
	secret := f.createSecret("s", f.hold())
	require.NoError(t, f.Other.Delete(t.Context(), secret))
	var patches atomic.Int32
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/secrets/") && patches.Add(1) == 2 {
			<-r.Context().Done() // until the crash
			return nil, r.Context().Err()
		}
		return next.RoundTrip(r)
	})
	f.shard("a").start(holding(), f.holdOptions())
	f.eventually(func(t *assert.CollectT) { require.EqualValues(t, 2, patches.Load()) })
	f.stop()

	f.refer("w", "s", "shard", "b")
	f.shard("b").start(holding(), f.holdOptions())
	testenv.WaitGone(t, f.Other, secret)
	require.Empty(t, f.await(hasReason(app.ReasonReferenceMissing)).Finalizers)
	require.Zero(t, f.applies.Load())
}

func TestAReferrerThatIsNewerThanTheListStopsTheRelease(t *testing.T) {
	for _, where := range []string{"replica", "shard", "class"} {
		t.Run("in a "+where, func(t *testing.T) {
			f := newFixture(t)
			var armed atomic.Bool
			listed, resume := make(chan struct{}), make(chan struct{})
			testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				resp, err := next.RoundTrip(r)
				if err != nil || !strings.HasSuffix(r.URL.Path, "/v1/widgets") || !armed.Swap(false) {
					return resp, err
				}
				body, err := io.ReadAll(resp.Body)
				err = errors.Join(err, resp.Body.Close())
				resp.Body = io.NopCloser(bytes.NewReader(body))
				close(listed)
				select {
				case <-resume:
				case <-r.Context().Done():
				}
				return resp, err
			})
			start := func(f *fixture, name string) {
				h := holding()
				switch where {
				case "class":
					h.Manages = func(w *Widget) bool { return w.Labels["shard"] == name }
				case "shard":
					f.shard(name)
				}
				f.start(h, f.holdOptions())
			}
			secret, marker := f.createSecret("s", f.hold()), secretIn(f.Namespace, "marker", f.hold())
			require.NoError(t, f.Other.Delete(t.Context(), secret))
			armed.Store(true)
			start(f, "a")
			receive(t, listed)

			f.refer("w", "s", "shard", "b")
			if where != "replica" {
				other := f.replica()
				start(other, "b")
				f.await(isReady)
				other.stop()
			}
			f.await(isReady)
			close(resume)
			require.NoError(t, f.Other.Create(t.Context(), marker))
			testenv.WaitFor(t, f.Other, marker, isFree) // by a later batch
			require.NoError(t, f.Other.Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
			require.Equal(t, where != "replica", len(secret.Annotations) > 0, "the fence")
		})
	}
}
