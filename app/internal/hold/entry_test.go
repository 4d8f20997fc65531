package hold

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/handler"
)

// allAt is a cache in which every object is a referrer, at one generation.
type allAt struct {
	Referrers
	generation int64
}

func (c allAt) Refers(context.Context, Referrer, handler.Ref) (int64, bool) {
	return c.generation, true
}

func TestAReferrerThatMayHaveNamedAnotherObjectInBetweenVouchesForNobody(t *testing.T) {
	for generation, want := range map[int64]bool{1: true, 2: true, 3: false} {
		for _, name := range []string{"first", "second"} {
			h, ref := New(Config{Finalizer: "f", Referrers: allAt{generation: generation}}), handler.Ref{Name: "s"}
			h.record(ref, &version{UID: "s", Finalizers: []string{"f"}})
			h.admit(Referrer{Key: types.NamespacedName{Name: "first"}, Generation: 1}, ref)
			joined := h.join(t.Context(), Referrer{Key: types.NamespacedName{Name: name}, Generation: generation}, ref)
			require.Equal(t, want, joined, "%s at generation %d", name, generation)
		}
	}
}
