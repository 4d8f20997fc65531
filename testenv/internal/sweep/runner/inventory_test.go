package runner

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// Neither reply has a UID, and only the eviction changes anything.
func TestAnEvictionOfAPodFromSetupCostsTheServerButAReviewDoesNot(t *testing.T) {
	require.NoError(t, newRunner(t).Play(t.Context(), func(r *Run) error {
		v := &r.objects
		v.enter(&Write{Request: apirequest.Request{Verb: "create", Resource: "subjectaccessreviews"}, Created: true}, 0)
		require.NoError(t, v.removeAll(t.Context()))
		v.enter(&Write{Request: apirequest.Request{Verb: "create", Resource: "pods", Subresource: "eviction", Name: "a"}, Created: true}, 0)
		require.ErrorContains(t, v.removeAll(t.Context()), "an object that Setup made")
		return nil
	}))
}
