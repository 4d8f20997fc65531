package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachWriterOfChildrenDoesTheWholeJobAndIsCountedRightly(t *testing.T) {
	for _, c := range []struct {
		run                   childrenRun
		rest, restart, change float64
	}{
		{childrenRun{who: kitChildren(), prune: true}, 0, 0, 1},
		{childrenRun{who: createOrUpdate()}, 0, 0, -1}, // a stale cache can cost it more
		{childrenRun{who: bareApplies()}, 1, 1, 1},
		{childrenRun{who: fluxSSA()}, 2, 2, 3},
	} {
		t.Run(c.run.who.name, func(t *testing.T) {
			t.Parallel()
			c.run.owners, c.run.workers, c.run.idlePasses = 3, 2, 3
			r, err := c.run.run(t.Context(), newTestCluster(t))
			require.NoError(t, err)
			assert.Equal(t, []float64{c.rest, c.restart}, []float64{r.rest, r.restart})
			if c.change > 0 {
				assert.Equal(t, c.change, r.change)
			}
		})
	}
}
