package status_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	yes, no = metav1.ConditionTrue, metav1.ConditionFalse
	longAgo = "2020-01-01T00:00:00Z"
	// storedReady is another writer's patch, with a field that metav1.Condition lacks.
	storedReady = `{"status":{"conditions":[{"type":"Ready","status":"True","reason":"Old","message":"","observedGeneration":1,"severity":"Info","lastTransitionTime":"` + longAgo + `"}]}}`
)

var srv *testenv.Server

func TestMain(m *testing.M) { testfixture.Main(m, &srv) }

// save saves what change does to w.
func save(e *testfixture.Env, w *testfixture.Widget, change func(*testfixture.Status)) error {
	before := w.DeepCopy()
	change(&w.Status)
	return status.Save(e.T.Context(), e.Client, before, w)
}

func ready(w *testfixture.Widget) metav1.Condition {
	return *meta.FindStatusCondition(w.Status.Conditions, status.Ready)
}

func TestEachKindOfChangeCostsOneRequest(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w")
	for i, change := range []func(*testfixture.Status){
		func(s *testfixture.Status) { s.ID = "<first> & \u2028" },
		func(s *testfixture.Status) { s.Endpoint.Host = "h" },
		func(s *testfixture.Status) { s.Endpoint.Host = "" },
		func(s *testfixture.Status) { s.Backup = &testfixture.Endpoint{Host: "b", Port: 1} },
		func(s *testfixture.Status) { s.Backup = nil },
		func(s *testfixture.Status) { s.Notes = map[string]string{"a/b~c": "<1>"} },
		func(s *testfixture.Status) { s.Notes = nil },
		func(s *testfixture.Status) { s.Notes = map[string]string{"again": ""} },
		func(*testfixture.Status) { status.Set(w, "A", yes, "R", "m") },
		func(*testfixture.Status) { status.Set(w, "B", yes, "R", "m") },
		func(*testfixture.Status) { status.Set(w, "B", no, "S", ""); status.Remove(w, "A") },
		func(*testfixture.Status) { status.Remove(w, "B") },
		func(*testfixture.Status) { status.Set(w, "A", no, "R", "m") },
	} {
		require.NoError(t, save(e, w, change), "change %d", i)
		e.RequireCost(1, 0)
		got := e.Get("w")
		require.Equal(t, got.ResourceVersion, w.ResourceVersion, "change %d", i)
		for j := range w.Status.Conditions {
			w.Status.Conditions[j].LastTransitionTime = got.Status.Conditions[j].LastTransitionTime
		}
		if len(w.Status.Conditions) == 0 {
			w.Status.Conditions = nil
		}
		require.Equal(t, w.Status, got.Status, "change %d", i)
	}
}

func TestNoChangeAtTheStoredPrecisionCostsNothing(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	e.Create("w")
	e.Patch("w", storedReady)
	e.Patch("w", `{"status":{"lastRun":"`+longAgo+`"}}`)
	w := e.Get("w")
	require.NoError(t, save(e, w, func(s *testfixture.Status) {
		s.LastRun = &metav1.Time{Time: s.LastRun.Add(time.Millisecond)}
		s.Notes = map[string]string{}
		s.Conditions = nil // reset and set again, years later
		status.Set(w, status.Ready, yes, "Old", "")
	}))
	e.RequireCost(0, 0)
}

func TestAConcurrentEditCostsNoRetryAndStillConflictsAnUpdate(t *testing.T) {
	for name, patch := range map[string]string{
		"label":     `{"metadata":{"labels":{"k":"v"}}}`,
		"finalizer": `{"metadata":{"finalizers":["example.com/b"]}}`,
		"spec":      `{"spec":{"size":2}}`,
		"status":    `{"status":{"phase":"Up"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			e := testfixture.NewEnv(t, srv)
			e.Create("w")
			e.Patch("w", `{"status":{"count":1}}`)
			w := e.Get("w")
			e.Patch("w", patch)
			require.NoError(t, save(e, w, func(s *testfixture.Status) { s.ID = "id"; status.Set(w, status.Ready, yes, "Done", "") }))
			e.RequireCost(1, 0)
			got := e.Get("w")
			require.Equal(t, "id", got.Status.ID)
			require.Equal(t, name != "spec", status.IsTrue(got, status.Ready), "Ready speaks for the generation that the work saw")
			require.True(t, apierrors.IsConflict(e.Client.Update(t.Context(), w)))
		})
	}
}

func TestOtherWritersFieldsAndConditionsSurvive(t *testing.T) {
	for _, stale := range []bool{false, true} {
		t.Run(map[bool]string{false: "seen", true: "in a race"}[stale], func(t *testing.T) {
			e := testfixture.NewEnv(t, srv)
			w := e.Create("w")
			e.Patch("w", storedReady)
			e.Patch("w", `{"status":{"id":"theirs","foreign":"f","endpoint":{"foreign":"g"},"notes":{"theirs":"n"}}}`)
			if !stale {
				w = e.Get("w")
			}
			require.NoError(t, save(e, w, func(s *testfixture.Status) {
				s.ID, s.Endpoint.Host = "ours", "h"
				if s.Notes == nil {
					s.Notes = map[string]string{}
				}
				s.Notes["ours"] = "m"
				status.Set(w, "Other", no, "New", "")
				status.Set(w, status.Ready, yes, "New", "")
			}))
			if stale {
				e.RequireCost(2, 1)
			} else {
				e.RequireCost(1, 0)
			}
			got := e.Get("w")
			require.Equal(t, []string{"ours", "h", "f", "g"},
				[]string{got.Status.ID, got.Status.Endpoint.Host, e.Stored("w", "status", "foreign"), e.Stored("w", "status", "endpoint", "foreign")})
			require.Equal(t, map[string]string{"theirs": "n", "ours": "m"}, got.Status.Notes)
			require.Len(t, got.Status.Conditions, 2)
			require.Equal(t, "New", ready(got).Reason)
			require.Equal(t, 2020, ready(got).LastTransitionTime.UTC().Year(), "the stored status did not flip")

			u := e.Unstructured("Widget", "w")
			require.NoError(t, e.Other.Get(t.Context(), client.ObjectKeyFromObject(u), u))
			conditions, _, _ := unstructured.NestedSlice(u.Object, "status", "conditions")
			require.Equal(t, "Info", conditions[0].(map[string]any)["severity"])
		})
	}
}

func TestRemovingTheLastKnownKeyKeepsAnotherWritersKey(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	e.Create("w")
	e.Patch("w", `{"status":{"notes":{"ours":"1"},"backup":{"host":"h","foreign":"f"}}}`)
	w := e.Get("w")
	e.Patch("w", `{"status":{"notes":{"theirs":"2"}}}`)
	require.NoError(t, save(e, w, func(s *testfixture.Status) { delete(s.Notes, "ours"); s.Backup = nil }))
	require.Equal(t, testfixture.Status{Notes: map[string]string{"theirs": "2"}}, e.Get("w").Status)
}

func TestAPointerToAZeroStructIsRemovedWithoutManagedFields(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	e.Create("w")
	e.Patch("w", `{"status":{"backup":{"host":""}}}`)
	w := e.Get("w")
	w.ManagedFields = nil
	require.NoError(t, save(e, w, func(s *testfixture.Status) { s.Backup = nil }))
	e.RequireCost(1, 0)
	require.Nil(t, e.Get("w").Status.Backup)
}

func TestTheTransitionTimeFollowsTheStoredStatus(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	e.Create("w")
	e.Patch("w", storedReady)
	w := e.Get("w")
	e.Patch("w", strings.Replace(storedReady, "True", "False", 1))
	require.NoError(t, save(e, w, func(*testfixture.Status) { status.Set(w, status.Ready, yes, "New", "") }))
	got := ready(e.Get("w"))
	require.Equal(t, yes, got.Status)
	require.Greater(t, got.LastTransitionTime.Year(), 2020, "it flipped in the store, though not in our copy")
}

func TestAConditionIsValidWhenSent(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w")
	long := strings.Repeat("€x", 10000)
	require.NoError(t, save(e, w, func(s *testfixture.Status) {
		status.Set(w, "Helper", no, "pods.v1/not-found", long)
		status.Set(w, "Empty", no, "", "bad \xff byte")
		s.Conditions = append(s.Conditions, metav1.Condition{Type: "ByHand", Reason: "404 gone", Message: long})
	}))
	e.RequireCost(1, 0)
	var reasons []string
	for _, c := range e.Get("w").Status.Conditions {
		reasons = append(reasons, c.Reason)
		require.LessOrEqual(t, len(c.Message), 32768)
		require.True(t, utf8.ValidString(c.Message))
		if c.Type != "Empty" {
			require.Regexp(t, `^[€x]+\.\.\. \(cut\)$`, c.Message)
		}
	}
	require.Equal(t, []string{"PodsV1NotFound", "Unspecified", "Code404Gone"}, reasons)
}

func TestGoneReplacedAndNoSubresourceAreDistinct(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	setID := func(s *testfixture.Status) { s.ID = "old" }
	old := e.Create("w")
	replacement := e.Replace("w")
	err := save(e, old.DeepCopy(), setID)
	require.ErrorIs(t, err, status.ErrReplaced)
	require.NotErrorIs(t, err, status.ErrGone)
	require.Equal(t, replacement.ResourceVersion, e.Get("w").ResourceVersion)

	e.Delete("w")
	err = save(e, old, setID)
	require.ErrorIs(t, err, status.ErrGone)
	require.True(t, apierrors.IsNotFound(err))

	plain := e.Unstructured("Plain", "p")
	require.NoError(t, e.Other.Create(t.Context(), plain))
	before := plain.DeepCopy()
	status.Set(status.Unstructured(plain), status.Ready, yes, "Done", "")
	err = status.Save(t.Context(), e.Client, before, plain)
	require.ErrorIs(t, err, status.ErrNoSubresource)
	require.False(t, apierrors.IsNotFound(err))
}

func TestAPrunedFieldIsNamed(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	err := save(e, e.Create("w"), func(s *testfixture.Status) { s.ID, s.Undeclared = "id", "lost" })
	require.ErrorIs(t, err, status.ErrPruned)
	require.ErrorContains(t, err, "status.undeclared")
	require.Equal(t, "id", e.Get("w").Status.ID)
}

func TestARejectedFieldIsNamedAndTheRestIsSaved(t *testing.T) {
	for field, spoil := range map[string]func(*testfixture.Widget){
		"status.phase":              func(w *testfixture.Widget) { w.Status.Phase = "Sideways" },
		"status.endpoint.port":      func(w *testfixture.Widget) { w.Status.Endpoint.Port = 1 << 20 },
		"status.notes.a.b":          func(w *testfixture.Widget) { w.Status.Notes["a.b"] = "far too long a note" },
		"status.backup.host":        func(w *testfixture.Widget) { w.Status.Backup = &testfixture.Endpoint{Port: 1} },
		"status.conditions[1].type": func(w *testfixture.Widget) { status.Set(w, strings.Repeat("T", 21), yes, "R", "") },
	} {
		t.Run(field, func(t *testing.T) {
			e := testfixture.NewEnv(t, srv)
			w := e.Create("w")
			err := save(e, w, func(s *testfixture.Status) {
				s.ID, s.Endpoint.Host, s.Notes = "id", "h", map[string]string{"a": "fine"}
				status.Set(w, status.Ready, yes, "Done", "")
				spoil(w)
			})
			require.ErrorIs(t, err, status.ErrRejected)
			require.True(t, apierrors.IsInvalid(err))
			require.ErrorContains(t, err, field)
			got := e.Get("w").Status
			require.Len(t, got.Conditions, 1)
			got.Conditions = nil
			require.Equal(t, testfixture.Status{ID: "id", Endpoint: testfixture.Endpoint{Host: "h"}, Notes: map[string]string{"a": "fine"}}, got)
		})
	}
}

func TestALostReplyIsRetriedWithoutADuplicate(t *testing.T) {
	var lost atomic.Bool
	e := testfixture.NewEnv(t, srv, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if err == nil && !lost.Swap(true) {
			_ = resp.Body.Close()
			return nil, io.ErrUnexpectedEOF
		}
		return resp, err
	})
	e.Create("w")
	e.Patch("w", storedReady)
	w := e.Get("w")
	require.NoError(t, save(e, w, func(*testfixture.Status) { status.Set(w, "New", yes, "R", "") }))
	require.Len(t, e.Get("w").Status.Conditions, 2)
}

func TestRetriesAreBounded(t *testing.T) {
	var attempts atomic.Int32
	e := testfixture.NewEnv(t, srv, func(*http.Request, http.RoundTripper) (*http.Response, error) {
		attempts.Add(1)
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
	})
	require.True(t, apierrors.IsServiceUnavailable(save(e, e.Create("w"), func(s *testfixture.Status) { s.ID = "id" })))
	require.EqualValues(t, 4, attempts.Load())
}

func TestUnstructuredClusterScopedAndBuiltInObjectsWork(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	u := e.Unstructured("Global", e.Namespace)
	require.NoError(t, e.Other.Create(t.Context(), u))
	before := u.DeepCopy()
	status.Set(status.Unstructured(u), status.Ready, yes, "Done", "")
	require.NoError(t, status.Save(t.Context(), e.Client, before, u))
	require.NoError(t, e.Other.Get(t.Context(), client.ObjectKeyFromObject(u), u))
	require.True(t, status.IsTrue(status.Unstructured(u), status.Ready))

	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: "s"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	}
	require.NoError(t, e.Other.Create(t.Context(), svc))
	was := svc.DeepCopy()
	svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}}
	require.NoError(t, status.Save(t.Context(), e.Client, was, svc))
	require.NoError(t, e.Other.Get(t.Context(), client.ObjectKeyFromObject(svc), svc))
	require.Len(t, svc.Status.LoadBalancer.Ingress, 1)
	require.Len(t, e.Counter.Requests().Writes(), 2)
	require.Empty(t, e.Counter.Requests().Reads())
}

func TestMisuseIsAnError(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	w := e.Create("w")
	require.ErrorContains(t, status.Save(t.Context(), e.Client, w, w), "deep copy")
	require.ErrorContains(t, status.Save(t.Context(), e.Client, &corev1.Secret{}, &corev1.Secret{}), `no field tagged json:"status"`)
}
