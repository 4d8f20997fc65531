package handler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
)

var secretKind = schema.GroupKind{Kind: "Secret"}

func secretRef(name string) handler.Ref {
	return handler.Ref{Kind: secretKind, Namespace: "ns", Name: name}
}

func TestTrackerAgreesWithAPlainMapAndEndsEmpty(t *testing.T) {
	var all []handler.Ref
	for _, kind := range []schema.GroupKind{secretKind, {Group: "example.com", Kind: "Secret"}} {
		for _, namespace := range []string{"", "ns"} {
			all = append(all, handler.Ref{Kind: kind, Namespace: namespace, Name: "a"}, handler.Ref{Kind: kind, Namespace: namespace, Name: "b"})
		}
	}
	var tracker handler.Tracker
	model := map[client.ObjectKey][]handler.Ref{}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		referrer := client.ObjectKey{Name: fmt.Sprint(random.IntN(6))}
		refs := make([]handler.Ref, random.IntN(4))
		for i := range refs {
			refs[i] = all[random.IntN(len(all))]
		}
		model[referrer] = slices.Clone(refs)
		tracker.Set(referrer, refs...)
		clear(refs)

		for _, ref := range all {
			var want []reconcile.Request
			for referrer, refs := range model {
				if slices.Contains(refs, ref) {
					want = append(want, reconcile.Request{NamespacedName: referrer})
				}
			}
			got := tracker.Referrers(ref)
			require.ElementsMatch(t, want, got)
			clear(got)
		}
	}
	for referrer := range model {
		tracker.Forget(referrer)
	}
	assert.Equal(t, &handler.Tracker{}, &tracker)
}

func TestUnchangedSetDoesNotAllocate(t *testing.T) {
	var tracker handler.Tracker
	referrer, a, b := client.ObjectKey{Name: "r"}, secretRef("a"), secretRef("b")
	tracker.Set(referrer, a, b)
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		tracker.Set(referrer, a, b)
		tracker.Set(referrer, b, a, b)
		tracker.Forget(client.ObjectKey{Name: "unknown"})
	}))
}

func TestKeptReferenceAlwaysWakesWhileOthersChurn(t *testing.T) {
	var tracker handler.Tracker
	steady := client.ObjectKey{Name: "steady"}
	tracker.Set(steady, secretRef("secret"))
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			referrer := client.ObjectKey{Name: fmt.Sprint(worker)}
			for i := range 2000 {
				tracker.Set(steady, secretRef(fmt.Sprint(i)), secretRef("secret"))
				tracker.Set(referrer, secretRef("secret"))
				tracker.Forget(referrer)
			}
		})
		wg.Go(func() {
			h := tracker.Handler(secretKind)
			for range 2000 {
				q := &recordingQueue{}
				h.Update(t.Context(), event.UpdateEvent{ObjectOld: owned("1", ""), ObjectNew: owned("2", "")}, q)
				if !assert.Contains(t, q.added(), "steady") {
					return
				}
			}
		})
	}
	wg.Wait()
	tracker.Forget(steady)
	assert.Equal(t, &handler.Tracker{}, &tracker)
}
