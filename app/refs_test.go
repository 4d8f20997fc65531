package app_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func refTo(kind schema.GroupKind) func(*Widget) []handler.Ref {
	return func(w *Widget) []handler.Ref {
		return []handler.Ref{{Kind: kind, Namespace: w.Namespace, Name: w.Spec.Secret}}
	}
}

func hasID(id string) func(*Widget) bool { return func(w *Widget) bool { return w.Status.ID == id } }

func TestAReferenceThatTheCachesSelectorHidesStillWakesItsReferrer(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	var extraWatches atomic.Int32
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if q := r.URL.Query(); strings.HasSuffix(r.URL.Path, "/configmaps") && q.Has("watch") && !q.Has("labelSelector") {
			extraWatches.Add(1)
			context.AfterFunc(r.Context(), func() { extraWatches.Add(-1) })
		}
		return next.RoundTrip(r)
	})
	f.tune = func(o *manager.Options) { o.Cache.DefaultLabelSelector, _ = labels.Parse("!hidden") }
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "c"}, Data: map[string]string{"k": "visible"}}
	require.NoError(t, f.Other.Create(ctx, cm))
	f.Create("w")
	f.Patch("w", `{"spec":{"secret":"c"}}`)
	f.start(hooks{Refs: refTo(schema.GroupKind{Kind: "ConfigMap"}), Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		var read corev1.ConfigMap
		err := f.mgr.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: "c"}, &read)
		w.Status.ID = read.Data["k"]
		return app.Result{}, client.IgnoreNotFound(err)
	}}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.ConfigMap{}}}})
	f.await(hasID("visible"))
	require.Zero(t, extraWatches.Load(), "a cached reference needs no other watch")

	cm.Labels = map[string]string{"hidden": "true"}
	for _, value := range []string{"1", "2"} {
		cm.Data["k"] = value
		require.NoError(t, f.Other.Update(ctx, cm))
		f.await(hasID(value))
	}
	require.NoError(t, f.Other.Delete(ctx, cm))
	f.await(hasID(""))
	cm.ResourceVersion = ""
	require.NoError(t, f.Other.Create(ctx, cm))
	f.await(hasID("2"))
	require.Positive(t, extraWatches.Load())

	f.Delete("w")
	f.eventually(func(t *assert.CollectT) { require.Zero(t, extraWatches.Load()) })
}

func TestAReferenceThatMayNotBeWatchedDoesNotBlockApply(t *testing.T) {
	f := newFixture(t)
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		assert.NotContains(t, r.URL.Path, "/a/b/", "a reference is no path")
		if strings.Contains(r.URL.Path, "/namespaces/forbidden/") {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
		}
		return next.RoundTrip(r)
	})
	f.start(hooks{Apply: succeed, Refs: func(*Widget) []handler.Ref {
		secret := schema.GroupKind{Kind: "Secret"}
		return []handler.Ref{{Kind: secret, Namespace: "forbidden", Name: "s"}, {Kind: secret, Name: "s"}, {Kind: secret, Namespace: "a/b", Name: "s"}}
	}}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.Secret{}}}})
	f.Create("w")
	f.await(isReady)
}

func TestAnOptionalKindMayBeInstalledAfterTheStart(t *testing.T) {
	// This starts before the parallel tests, which then run during its 10 seconds of waiting.
	f := &fixture{registry: prometheus.NewRegistry(), Env: &testfixture.Env{T: t, Namespace: srv.Namespace(t), Other: srv.Client(), Config: srv.Config()}}
	issuer := &unstructured.Unstructured{}
	issuer.SetGroupVersionKind(schema.GroupVersionKind{Group: f.Namespace + ".example.com", Version: "v1", Kind: "Issuer"})
	f.Create("w")
	f.Patch("w", `{"spec":{"secret":"i"}}`)
	f.start(hooks{Apply: succeed, Refs: refTo(issuer.GroupVersionKind().GroupKind())}, app.Options{RefKinds: []app.RefKind{{Object: issuer, Optional: true}}})
	f.await(isReady)

	crd := fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: issuers.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Issuer, plural: issuers}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, issuer.GroupVersionKind().Group)
	require.NoError(t, testfixture.Install(t.Context(), srv.Config(), fstest.MapFS{"crd.yaml": {Data: []byte(crd)}}))
	issuer.SetNamespace(f.Namespace)
	issuer.SetName("i")
	require.NoError(t, f.Other.Create(t.Context(), issuer))
	t.Parallel()
	f.eventually(func(t *assert.CollectT) { require.EqualValues(t, 2, f.applies.Load()) })
}

func TestReferrersInACycleAreSlowedDownAndReported(t *testing.T) {
	f := newFixture(t)
	var events recorder
	for name, other := range map[string]string{"w": "v", "v": "w"} {
		f.Create(name)
		f.Patch(name, fmt.Sprintf(`{"spec":{"secret":%q}}`, other))
	}
	started := time.Now()
	f.start(hooks{
		Refs: refTo(testfixture.GroupVersion().WithKind("Widget").GroupKind()),
		Apply: func(_ context.Context, w *Widget) (app.Result, error) {
			if w.Spec.Size == 1 {
				w.Status.Count++
			}
			return app.Result{}, nil
		},
	}, app.Options{RefKinds: []app.RefKind{{Object: &Widget{}}}, Recorder: &events})
	f.eventually(func(t *assert.CollectT) { require.Contains(t, fmt.Sprint(events.all()), "Warning ReconcileLoop") })
	require.Contains(t, fmt.Sprint(f.logs.all()), "does not come to rest")

	// It goes on, at one run a second for each. No load on the machine can break this bound.
	slowed := f.applies.Load()
	f.eventually(func(t *assert.CollectT) { require.Greater(t, f.applies.Load(), slowed+3) })
	require.LessOrEqual(t, float64(f.applies.Load()), 2*(12+time.Since(started).Seconds()))
	f.Patch("w", `{"spec":{"size":2}}`)
	f.await(func(w *Widget) bool { return w.Status.ObservedGeneration == w.Generation })
}

func TestMetadataOnlyKeepsASecretsDataOutOfTheManagersCache(t *testing.T) {
	for _, rights := range []string{"ClusterRole", "Role"} {
		t.Run(rights, func(t *testing.T) {
			f, ctx := newFixture(t), t.Context()
			var watched list[string]
			testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if rights == "Role" && r.URL.Path == "/api/v1/secrets" {
					return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
				}
				resp, err := next.RoundTrip(r)
				if err == nil && resp.StatusCode == http.StatusOK && strings.HasSuffix(r.URL.Path, "/secrets") && r.URL.Query().Has("watch") {
					watched.add(r.URL.Path)
				}
				return resp, err
			})
			f.tune = func(o *manager.Options) { o.Cache.ReaderFailOnMissingInformer = true }
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
				Namespace: f.Namespace, Name: "s", Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "hunter2"},
			}}
			require.NoError(t, f.Other.Create(ctx, secret))
			f.Create("w")
			f.Patch("w", `{"spec":{"secret":"s"}}`)
			f.start(hooks{Apply: succeed, Refs: secretRef}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.Secret{}, MetadataOnly: true}}})
			f.await(isReady)

			cached := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
			err := f.mgr.GetCache().Get(ctx, client.ObjectKeyFromObject(secret), cached)
			require.Empty(t, cached.Annotations)
			require.ErrorAs(t, err, new(*cache.ErrResourceNotCached))

			secret.StringData = map[string]string{"k": "v"}
			require.NoError(t, f.Other.Update(ctx, secret))
			f.eventually(func(t *assert.CollectT) { require.EqualValues(t, 2, f.applies.Load()) })
			require.Len(t, slices.Compact(watched.all()), 1) // a server that cannot stream the list gets a second request
		})
	}
}

func TestARelistOfUnchangedReferencesRunsNoHook(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	firstWatch, breakWatch := context.WithCancel(ctx)
	defer breakWatch()
	var expired, resumed atomic.Bool
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch {
		case r.URL.Path == "/api/v1/secrets":
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
		case !strings.HasSuffix(r.URL.Path, "/secrets") || !r.URL.Query().Has("watch"):
			return next.RoundTrip(r)
		case firstWatch.Err() == nil:
			return next.RoundTrip(r.WithContext(firstWatch))
		case !expired.Swap(true):
			return &http.Response{StatusCode: http.StatusGone, Body: http.NoBody, Request: r}, nil
		}
		resp, err := next.RoundTrip(r)
		resumed.Store(err == nil && resp.StatusCode == http.StatusOK)
		return resp, err
	})
	secret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: name}}
	}
	require.NoError(t, f.Other.Create(ctx, secret("w")))
	for _, name := range []string{"w", "v"} {
		f.Create(name)
		f.Patch(name, fmt.Sprintf(`{"spec":{"secret":%q}}`, name))
	}
	var applied list[string]
	f.start(hooks{Refs: secretRef, Apply: func(_ context.Context, w *Widget) (app.Result, error) {
		applied.add(w.Name)
		return app.Result{}, nil
	}}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.Secret{}, MetadataOnly: true}}})
	f.requireApplies(2, "once each")

	breakWatch()
	f.eventually(func(t *assert.CollectT) { require.True(t, resumed.Load()) })
	require.NoError(t, f.Other.Create(ctx, secret("v"))) // its event comes after those of the relist
	f.eventually(func(t *assert.CollectT) { require.Contains(t, applied.all()[2:], "v") })
	f.settle()
	require.Equal(t, []string{"v"}, applied.all()[2:])
}

func TestAReferenceThatApplyChoosesIsFollowed(t *testing.T) {
	for name, field := range map[string]func(*Widget) *string{
		"in the status":         func(w *Widget) *string { return &w.Status.Endpoint.Host },
		"as an unsaved default": func(w *Widget) *string { return &w.Spec.Secret },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			cm := func(value string) *corev1.ConfigMap {
				return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "c"}, Data: map[string]string{"k": value}}
			}
			require.NoError(t, f.Other.Create(t.Context(), cm("first")))
			f.start(hooks{
				Due: nextYear,
				Refs: func(w *Widget) []handler.Ref {
					return []handler.Ref{{Kind: schema.GroupKind{Kind: "ConfigMap"}, Namespace: w.Namespace, Name: *field(w)}}
				},
				Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
					read := cm("")
					err := f.Other.Get(ctx, client.ObjectKeyFromObject(read), read)
					*field(w), w.Status.ID = read.Name, read.Data["k"]
					if f.applies.Load() == 1 {
						assert.NoError(t, f.Other.Update(ctx, cm("before it is watched")))
					}
					return app.Result{}, err
				},
			}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.ConfigMap{}}}})
			f.Create("w")
			f.await(hasID("before it is watched"))
			require.NoError(t, f.Other.Update(t.Context(), cm("later")))
			f.await(hasID("later"))
			f.settle()
			require.LessOrEqual(t, f.applies.Load(), int32(4), "one for each change, and one to start watching")
		})
	}
}
