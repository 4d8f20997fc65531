package handler_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
)

func heap() int {
	for range 3 { // pools and cleanups take more than one
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAnObjectThatKeepsChangingInAnOutageCostsItsChangesAndMissesNoOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const updates, size = 100, 50_000
		var recovered atomic.Bool
		q, payload := &recordingQueue{}, make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(payload)
		h := newHandler(t, func(_ context.Context, obj client.Object) ([]reconcile.Request, error) {
			if !recovered.Load() {
				return nil, errLookup
			}
			assert.True(t, bytes.Equal(payload, obj.(*corev1.Secret).Data["payload"]))
			return []reconcile.Request{request("", obj.GetLabels()["owner"])}, nil
		}, handler.Options{})
		version := func(i int) client.Object {
			return &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: "busy", ResourceVersion: fmt.Sprint(i), Labels: map[string]string{"owner": fmt.Sprint(i)}},
				Data:       map[string][]byte{"payload": slices.Clone(payload)},
			}
		}

		before := heap()
		for i := range updates {
			h.Update(quiet(t), event.UpdateEvent{ObjectOld: version(i), ObjectNew: version(i + 1)}, q)
		}
		each := (heap() - before) / updates
		t.Logf("%d bytes for each update", each)
		assert.Less(t, each, size/4)

		recovered.Store(true)
		advance(time.Minute)
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(q.added()))), updates+1)
	})
}

func TestARetryOfAnUpdateGetsAnEqualObjectOfTheSameType(t *testing.T) {
	for _, obj := range []client.Object{
		&unstructured.Unstructured{Object: map[string]any{"apiVersion": "a/v1", "kind": "A", "n": int64(1<<62 + 1), "null": nil}},
		&unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "trimmed"}}},
		&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int32
			h := newHandler(t, func(_ context.Context, got client.Object) ([]reconcile.Request, error) {
				assert.Equal(t, obj, got)
				if calls.Add(1) <= 2 {
					return nil, errLookup
				}
				return nil, nil
			}, handler.Options{})
			h.Update(quiet(t), event.UpdateEvent{ObjectOld: obj, ObjectNew: obj}, &recordingQueue{})
			advance(time.Minute)
			assert.EqualValues(t, 4, calls.Load())
		})
	}
}

func TestARetryMayTakeAsLongAsARequestAndTheOthersGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		q := &recordingQueue{}
		h := newHandler(t, func(ctx context.Context, obj client.Object) ([]reconcile.Request, error) {
			if calls.Add(1) <= 2 {
				return nil, errLookup
			}
			if obj.GetResourceVersion() == "slow" {
				time.Sleep(time.Minute)
			}
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			return toOwners(ctx, obj)
		}, handler.Options{})
		h.Create(quiet(t), event.CreateEvent{Object: owned("slow", "a")}, q)
		advance(time.Millisecond)
		h.Create(quiet(t), event.CreateEvent{Object: owned("1", "b")}, q)

		advance(3 * time.Second)
		assert.Equal(t, []string{"b"}, q.added())
		advance(time.Minute)
		assert.Equal(t, []string{"b", "a"}, q.added())
		q.stopped.Store(true)
		advance(time.Hour)
	})
}
