package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachContenderDoesTheWholeJobAndIsCountedRightly(t *testing.T) {
	const n = 10
	c := newTestCluster(t)
	run := func(t *testing.T, who contender, contended bool) lifeResult {
		r, err := lifeRun{who: who, objects: n, workers: 8, contended: contended}.run(t.Context(), c, false)
		require.NoError(t, err)
		assert.Zero(t, r.reads, "live reads")
		return r
	}
	for _, who := range []contender{kit(), floor()} {
		t.Run(who.name+" needs three writes under contention", func(t *testing.T) {
			r := run(t, who, true)
			assert.Equal(t, 3*n, r.writes)
			assert.Zero(t, r.duplicates)
		})
	}
	t.Run("the careful reconciler needs three writes when alone", func(t *testing.T) {
		r := run(t, careful(), false)
		assert.Equal(t, 3*n, r.writes)
		assert.Zero(t, r.duplicates)
	})
	t.Run("the label makes the careful reconciler lose each ID", func(t *testing.T) {
		assert.GreaterOrEqual(t, run(t, careful(), true).duplicates, n)
	})
	t.Run("Flux writes the conditions apart", func(t *testing.T) {
		assert.GreaterOrEqual(t, run(t, flux(), true).writes, 4*n)
	})
}

func TestSidesAlternateAndTheWarmUpIsDiscarded(t *testing.T) {
	var order string
	results, err := alternate(t.Context(), []string{"a", "b"}, 3, func(side string, warmUp bool) (int, error) {
		order += side
		assert.Equal(t, len(order) <= 2, warmUp)
		return len(order), nil
	})
	require.NoError(t, err)
	assert.Equal(t, "baabbaab", order)
	assert.Equal(t, [][]int{{3, 6, 7}, {4, 5, 8}}, results)
}

func TestARatioIsJudgedByMediansAndACountByEveryRun(t *testing.T) {
	got := table([]line{
		{"w", "time", sample{9, 1, 2}, "peer", sample{3, 5}, atMostTimes(0.5)},
		{"w", "time", sample{2.1}, "peer", sample{4}, atMostTimes(0.5)},
		{"w", "writes", sample{3, 3, 3.001}, "", nil, exactly(3)},
	})
	assert.Contains(t, got, "| w | time | 2 (1–9) | peer | 4 (3–5) | 0.50 | ≤ 0.5 × | met |\n")
	assert.Contains(t, got, "|  | time | 2.1 | peer | 4 | 0.53 | ≤ 0.5 × | **missed** |\n")
	assert.Contains(t, got, "|  | writes | 3 (3–3.001) |  |  |  | 3 | **missed** |\n")
}

func TestBadSettingsAreRefusedBeforeAnythingRuns(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", "")
	for want, args := range map[string][]string{
		`no row "nope"`:      {"-rows", "nope"},
		"must be positive":   {"-repeats", "0"},
		"choose rows with":   {"quiet"},
		"KUBEBUILDER_ASSETS": {"-rows", "quiet"},
	} {
		_, err := parseSettings(args, io.Discard)
		assert.ErrorContains(t, err, want)
	}
}
