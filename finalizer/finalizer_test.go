package finalizer_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const a, b = "example.com/a", "example.com/b"

var srv *testenv.Server

func TestMain(m *testing.M) { testfixture.Main(m, &srv) }

func TestEachChangeCostsOneRequestAndNoChangeNone(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w")
	for _, step := range []struct{ add, writes int }{{0, 0}, {1, 1}, {1, 0}, {0, 1}, {0, 0}, {1, 1}} {
		if step.add == 1 {
			require.NoError(t, finalizer.Add(t.Context(), e.Client, w, a))
		} else {
			require.NoError(t, finalizer.Remove(t.Context(), e.Client, w, a))
		}
		e.RequireCost(step.writes, 0)
		require.Len(t, e.Get("w").Finalizers, step.add)
		require.Equal(t, step.add == 1, finalizer.Has(w, a))
	}
	e.Delete("w")
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, w, a))
	e.RequireCost(1, 0)
	require.True(t, apierrors.IsNotFound(e.Other.Get(t.Context(), client.ObjectKeyFromObject(w), w)))
}

func TestAStaleCopyTouchesNothingElseAndCostsNoRetry(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w")
	e.Patch("w", `{"metadata":{"labels":{"k":"v"}},"spec":{"size":2,"foreign":"kept"}}`)
	owners := e.Get("w").ManagedFields

	require.NoError(t, finalizer.Add(t.Context(), client.WithFieldOwner(e.Client, "us"), w, a))
	e.RequireCost(1, 0)
	got := e.Get("w")
	require.Equal(t, []any{2, int64(2), "v", "kept"}, []any{got.Spec.Size, got.Generation, got.Labels["k"], e.Stored("w", "spec", "foreign")})
	require.Subset(t, got.ManagedFields, owners)

	e.Patch("w", `{"metadata":{"finalizers":["example.com/a","example.com/b"]}}`)
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, w, a))
	e.RequireCost(1, 0)
	require.Equal(t, []string{b}, e.Get("w").Finalizers)
}

func TestUnsavedSpecAndStatusSurviveAndCanBeUpdated(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w")
	w.Spec.Size = 7
	status.Set(w, status.Ready, metav1.ConditionFalse, "Starting", "")
	require.NoError(t, finalizer.Add(t.Context(), e.Client, w, a))
	require.Equal(t, 7, w.Spec.Size)
	require.Equal(t, 1, e.Get("w").Spec.Size)
	require.NoError(t, e.Client.Status().Update(t.Context(), w))
	require.Equal(t, "Starting", e.Get("w").Status.Conditions[0].Reason)
}

func TestAnUpdateStillConflictsWithAWriteInBetween(t *testing.T) {
	for name, patch := range map[string]string{
		"label":                `{"metadata":{"labels":{"k":"v"}}}`,
		"annotation":           `{"metadata":{"annotations":{"k":"v"}}}`,
		"finalizer":            `{"metadata":{"finalizers":["example.com/b"]}}`,
		"spec":                 `{"spec":{"size":2}}`,
		"unknown spec field":   `{"spec":{"foreign":"x"}}`,
		"status":               `{"status":{"id":"x"}}`,
		"unknown status field": `{"status":{"foreign":"x"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			e := testfixture.NewEnv(t, srv)
			w := e.Create("w")
			e.Patch("w", patch)
			require.NoError(t, finalizer.Add(t.Context(), e.Client, w, a))
			require.True(t, apierrors.IsConflict(e.Client.Update(t.Context(), w)))
		})
	}
}

func TestAKindWithoutGenerationsAdvancesOnlyWhenUnchanged(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: "c"}, Data: map[string]string{"k": "1"}}
	require.NoError(t, e.Other.Create(t.Context(), cm))
	require.NoError(t, finalizer.Add(t.Context(), e.Client, cm, a))
	cm.ManagedFields = nil
	newer := cm.DeepCopy()
	newer.Data["k"] = "2"
	require.NoError(t, e.Other.Update(t.Context(), newer))
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, cm, a))
	require.True(t, apierrors.IsConflict(e.Client.Update(t.Context(), cm)))
}

func TestWritersOfOneVersionKeepEachOthersFinalizers(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w")
	for _, name := range []string{a, b, a} {
		require.NoError(t, finalizer.Add(t.Context(), e.Client, w.DeepCopy(), name))
	}
	both := e.Get("w")
	require.Equal(t, []string{a, b}, both.Finalizers)

	require.NoError(t, finalizer.Remove(t.Context(), e.Client, both.DeepCopy(), b))
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, both.DeepCopy(), a))
	require.Empty(t, e.Get("w").Finalizers)
}

func TestRemovalFromAShiftedListTakesTheRightEntry(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w", a, b, "example.com/c")
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, w.DeepCopy(), a))
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, w, b))
	require.Equal(t, []string{"example.com/c"}, e.Get("w").Finalizers)
}

func TestAReplacementIsNeverTouched(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	old := e.Create("w", a)
	replacement := e.Replace("w", a)
	require.ErrorIs(t, finalizer.Remove(t.Context(), e.Client, old, a), finalizer.ErrReplaced)
	require.ErrorIs(t, finalizer.Add(t.Context(), e.Client, old, b), finalizer.ErrReplaced)
	require.Equal(t, replacement.ResourceVersion, e.Get("w").ResourceVersion)
}

func TestNothingIsAddedToADeletingOrAbsentObject(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	stale := e.Create("w", b)
	e.Delete("w")
	require.ErrorIs(t, finalizer.Add(t.Context(), e.Client, e.Get("w"), a), finalizer.ErrDeleting)
	e.RequireCost(0, 0)
	require.ErrorIs(t, finalizer.Add(t.Context(), e.Client, stale, a), finalizer.ErrDeleting)

	require.NoError(t, finalizer.Remove(t.Context(), e.Client, stale.DeepCopy(), b))
	err := finalizer.Add(t.Context(), e.Client, stale, a)
	require.ErrorIs(t, err, finalizer.ErrGone)
	require.True(t, apierrors.IsNotFound(err))
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, stale, b))
	require.Empty(t, stale.Finalizers)
}

func TestAKindThatIsNotServedDoesNotPassForAnObjectThatIsGone(t *testing.T) {
	e := testfixture.NewEnv(t, srv, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.URL.Path = strings.Replace(r.URL.Path, "/v1/", "/v2/", 1)
		return next.RoundTrip(r)
	})
	w := e.Create("w", a)
	before := w.DeepCopy()
	w.Status.ID = "id"
	for _, err := range []error{finalizer.Remove(t.Context(), e.Client, w, a), status.Save(t.Context(), e.Client, before, w)} {
		require.ErrorContains(t, err, "does not serve")
		require.False(t, apierrors.IsNotFound(err))
	}
}

func TestFormerNamesAreHonouredAndReplaced(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w", "old", b, "older")
	require.True(t, finalizer.Has(w, "new", "old"))
	require.NoError(t, finalizer.Add(t.Context(), e.Client, w, "new", "old", "older"))
	e.RequireCost(1, 0)
	require.Equal(t, []string{"new", b}, e.Get("w").Finalizers)

	// A replica of the old release puts its name back, unseen by our copy.
	e.Patch("w", `{"metadata":{"finalizers":["new","example.com/b","old"]}}`)
	e.Delete("w")
	require.NoError(t, finalizer.Add(t.Context(), e.Client, e.Get("w"), "new", "old"))
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, w, "new", "old"))
	require.Equal(t, []string{b}, e.Get("w").Finalizers)
}

func TestALostReplyMakesNoDuplicate(t *testing.T) {
	var lost atomic.Bool
	e := testfixture.NewEnv(t, srv, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if err == nil && !lost.Swap(true) {
			_ = resp.Body.Close()
			return nil, io.ErrUnexpectedEOF
		}
		return resp, err
	})
	w := e.Create("w")
	require.NoError(t, finalizer.Add(t.Context(), e.Client, w, a))
	require.Equal(t, []string{a}, w.Finalizers)
	require.Equal(t, []string{a}, e.Get("w").Finalizers)
}

func TestUnstructuredClusterScopedAndMetadataObjectsWork(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	u := e.Unstructured("Global", e.Namespace)
	require.NoError(t, e.Other.Create(t.Context(), u))
	partial := &metav1.PartialObjectMetadata{}
	partial.SetGroupVersionKind(u.GroupVersionKind())
	require.NoError(t, e.Other.Get(t.Context(), client.ObjectKeyFromObject(u), partial))

	require.NoError(t, finalizer.Add(t.Context(), e.Client, u, a))
	require.NoError(t, finalizer.Add(t.Context(), e.Client, partial, b))
	require.NoError(t, finalizer.Remove(t.Context(), e.Client, u, a))
	require.Equal(t, []string{b}, u.GetFinalizers())
}

func TestBadInputIsRefusedWithoutARequest(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w")
	require.ErrorContains(t, finalizer.Add(t.Context(), e.Client, w, "not a name"), "invalid name")
	w.UID = ""
	require.ErrorContains(t, finalizer.Add(t.Context(), e.Client, w, a), "no UID")
	e.RequireCost(0, 0)
}

func TestEightWritersLoseNoFinalizerOrCondition(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	first, ctx := e.Create("w"), t.Context()
	// A write gives up after 20 lost races, and the other seven make 49 changes of each list.
	insist := func(write func() error) { assert.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, write)) }
	var wg sync.WaitGroup
	var names []string
	for i := range 8 {
		name, condition := fmt.Sprintf("example.com/f%d", i), fmt.Sprintf("C%d", i)
		names = append(names, name)
		wg.Go(func() {
			w := first.DeepCopy()
			for round := range 7 {
				present, before := round%2 == 0, w.DeepCopy()
				if present {
					status.Set(w, condition, metav1.ConditionTrue, "Set", "")
					insist(func() error { return finalizer.Add(ctx, e.Client, w, name) })
				} else {
					status.Remove(w, condition)
					insist(func() error { return finalizer.Remove(ctx, e.Client, w, name) })
				}
				insist(func() error { return status.Save(ctx, e.Client, before, w) })
				w = &testfixture.Widget{}
				assert.NoError(t, e.Other.Get(ctx, client.ObjectKeyFromObject(first), w))
				assert.Equal(t, present, finalizer.Has(w, name))
				assert.Equal(t, present, status.IsTrue(w, condition))
			}
		})
	}
	wg.Wait()
	require.ElementsMatch(t, names, e.Get("w").Finalizers)
	require.Len(t, e.Get("w").Status.Conditions, 8)
}

func TestARefusalByAdmissionIsNeitherSuccessNorGone(t *testing.T) {
	for _, code := range []int32{404, 409, 422} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			e := testfixture.NewEnv(t, srv)
			e.Refuse(srv, "", code, "no such ConfigMap")
			w := e.Create("w", a)
			for _, err := range []error{finalizer.Remove(t.Context(), e.Client, w, a), finalizer.Add(t.Context(), e.Client, w, b)} {
				require.ErrorContains(t, client.IgnoreNotFound(err), "no such ConfigMap")
				require.NotErrorIs(t, err, finalizer.ErrGone)
			}
			require.Equal(t, []string{a}, w.Finalizers)
		})
	}
}
