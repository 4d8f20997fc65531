package status_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
)

func TestReadyFollowsItsDependents(t *testing.T) {
	dependents := []status.Dependent{{Type: "First"}, {Type: "Degraded", Negative: true}}
	for _, tc := range []struct {
		why             string
		first, degraded metav1.ConditionStatus
		edited          bool
		want            metav1.ConditionStatus
		reason          string
	}{
		{"dependents start Unknown", "", "", false, "Unknown", "Pending"},
		{"polarity is respected", yes, no, false, yes, "Succeeded"},
		{"a true negative is unhealthy", yes, yes, false, no, "OfDegraded"},
		{"the first unhealthy one gives the reason", no, yes, false, no, "OfFirst"},
		{"unhealthy beats unknown", "Unknown", yes, false, no, "OfDegraded"},
		{"an older generation is not healthy", yes, no, true, "Unknown", "Pending"},
	} {
		t.Run(tc.why, func(t *testing.T) {
			w := &testfixture.Widget{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
			if tc.first != "" {
				status.Set(w, "First", tc.first, "OfFirst", "")
				status.Set(w, "Degraded", tc.degraded, "OfDegraded", "")
			}
			if tc.edited {
				w.Generation++
			}
			require.Equal(t, tc.want == yes, status.Summarize(w, dependents...))
			require.Len(t, w.Status.Conditions, 3)
			require.Equal(t, tc.want, ready(w).Status)
			require.Equal(t, tc.reason, ready(w).Reason)
		})
	}
}

func TestSetAlwaysGivesAValidCondition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"a", "Z", "0", "_", ",", ":", ".", "-", "/", " ", "é", "\xff", strings.Repeat("€", 11000), strings.Repeat("x", 1024)}
	for range 500 {
		var text string
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		w := &testfixture.Widget{}
		status.Set(w, status.Ready, no, text, text)
		require.Empty(t, validation.ValidateConditions(w.Status.Conditions, field.NewPath("c")))
		if given := (metav1.Condition{Type: "T", Status: no, Reason: text, LastTransitionTime: metav1.Now()}); len(validation.ValidateCondition(given, nil)) == 0 {
			require.Equal(t, text, ready(w).Reason, "a valid reason is kept")
		}
	}
}

func TestTheUnstructuredViewKeepsForeignMembers(t *testing.T) {
	theirs := map[string]any{"type": "Theirs", "status": "True"}
	ours := map[string]any{"type": "Ready", "status": "False", "severity": "Info"}
	u := &unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"conditions": []any{theirs, ours}}}}
	status.Set(status.Unstructured(u), status.Ready, yes, "Done", "")
	got, _, err := unstructured.NestedSlice(u.Object, "status", "conditions")
	require.NoError(t, err)
	require.Equal(t, theirs, got[0])
	require.Subset(t, got[1], map[string]any{"status": "True", "severity": "Info"})
}
