package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/handler"
)

// refsOf gives a referrer a Secret of its own and a ConfigMap that ten share.
// Each call makes new strings, as decoding an object does.
func refsOf(i int) (types.NamespacedName, [2]handler.Ref) {
	namespace := fmt.Sprintf("team-%04d", i/100)
	return types.NamespacedName{Namespace: namespace, Name: fmt.Sprintf("thing-%06d", i)}, [2]handler.Ref{
		{Kind: schema.GroupKind{Kind: "Secret"}, Namespace: namespace, Name: fmt.Sprintf("secret-%06d", i)},
		{Kind: schema.GroupKind{Kind: "ConfigMap"}, Namespace: namespace, Name: fmt.Sprintf("config-%06d", i/10)},
	}
}

type filledTracker struct {
	*handler.Tracker
	referrers int
	bytes     float64 // per reference
}

func fillTracker(references int) filledTracker {
	before := liveHeap()
	t := filledTracker{Tracker: &handler.Tracker{}, referrers: references / 2}
	for i := range t.referrers {
		referrer, refs := refsOf(i)
		t.Set(referrer, refs[:]...)
	}
	t.bytes = per(liveHeap()-before, 2*t.referrers)
	return t
}

// lookUps draws n objects evenly from those that the first referrers refer to.
func lookUps(n, referrers int) []handler.Ref {
	random := rand.New(rand.NewPCG(1, 2))
	queries := make([]handler.Ref, n)
	for i := range queries {
		_, refs := refsOf(random.IntN(referrers))
		if queries[i] = refs[0]; random.IntN(11) == 0 {
			queries[i] = refs[1]
		}
	}
	return queries
}

func measureReferrers(ctx context.Context, s settings) ([]line, error) {
	many, few := fillTracker(s.manyReferences), fillTracker(s.references)
	type side struct {
		tracker filledTracker
		queries []handler.Ref
	}
	same := lookUps(s.operations, min(few.referrers, many.referrers))
	sides := []side{{many, lookUps(s.operations, many.referrers)}, {few, same}, {many, same}}
	results, err := alternate(ctx, sides, s.batches, func(side side, _ bool) (cost, error) {
		missed := 0
		c, err := batch(len(side.queries), func(i int) {
			if len(side.tracker.Referrers(side.queries[i])) == 0 {
				missed++
			}
		})
		if err == nil && missed > 0 {
			err = fmt.Errorf("%d look-ups found no referrer", missed)
		}
		return c, err
	})
	if err != nil {
		return nil, err
	}
	work, beside := fmt.Sprintf("Finding referrers among %d references", s.manyReferences), fmt.Sprintf("among %d", s.references)
	base := sampleOf(results[1], cost.time)
	return []line{
		{work, "time, any object, ns", sampleOf(results[0], cost.time), beside, base, atMostTimes(2)},
		{work, "time, the same objects in both, ns", sampleOf(results[2], cost.time), beside, base, atMostTimes(2)},
		{work, "bytes per reference", sample{many.bytes}, beside, sample{few.bytes}, target{}},
	}, nil
}
