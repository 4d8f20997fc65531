package statusdiff_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

func withStatus(status statusdiff.Tree) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: statusdiff.Tree{"status": status}}
}

func TestRejectedItemsCostInProportionToTheirNumber(t *testing.T) {
	for name, item := range map[string]func(i int) any{
		"items":      func(i int) any { return statusdiff.Tree{"name": fmt.Sprint(i)} },
		"conditions": func(i int) any { return statusdiff.Tree{"type": fmt.Sprint(i)} },
	} {
		// The caller adds twice n items, and the server rejects every other one.
		allocations := func(n int) float64 {
			var all, accepted []any
			var causes []metav1.StatusCause
			for i := range n {
				all, accepted = append(all, item(2*i), item(2*i+1)), append(accepted, item(2*i))
				causes = append(causes, metav1.StatusCause{Field: fmt.Sprintf("status.%s[%d].name", name, 2*i+1)})
			}
			return testing.AllocsPerRun(1, func() {
				change, err := statusdiff.Between(withStatus(nil), withStatus(statusdiff.Tree{name: all}))
				require.NoError(t, err)
				_, dropped := change.Amend(nil, causes)
				require.Len(t, dropped, n)
				require.Equal(t, statusdiff.Tree{name: accepted}, change.Merge(nil))
			})
		}
		assert.Less(t, allocations(500), 12*allocations(50), name)
	}
}

func TestTwoObjectionsToOneListGiveUpNothingBesideIt(t *testing.T) {
	for name, tc := range map[string]struct{ sent, saved []any }{
		"objects": {[]any{statusdiff.Tree{"a": "bad"}, statusdiff.Tree{"a": "good"}}, []any{statusdiff.Tree{"a": "good"}}},
		"strings": {[]any{"bad", "worse"}, []any{"old"}},
	} {
		status := func(list []any, phase string) statusdiff.Tree {
			return statusdiff.Tree{"pool": statusdiff.Tree{"list": list, "phase": phase}}
		}
		before, fields := status(tc.saved, "Pending"), []string{"status.pool.list[0].a", "status.pool.list[0].b"}
		if name == "strings" {
			fields = []string{"status.pool.list[0]", "status.pool.list[1]"}
		}
		change, err := statusdiff.Between(withStatus(before), withStatus(status(tc.sent, "Running")))
		require.NoError(t, err)
		amended, _ := change.Amend(before, []metav1.StatusCause{{Field: fields[0]}, {Field: fields[1]}})
		assert.True(t, amended, name)
		assert.Equal(t, status(tc.saved, "Running"), change.Merge(before), name)
	}
}
