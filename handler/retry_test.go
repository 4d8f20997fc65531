package handler_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
)

func TestAnObjectThatKeepsChangingInAnOutageHoldsFewVersionsAndMissesNoOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recovered atomic.Bool
		q, other, registry := &recordingQueue{}, &recordingQueue{}, prometheus.NewRegistry()
		h := newHandler(t, func(_ context.Context, obj client.Object) ([]reconcile.Request, error) {
			if !recovered.Load() {
				return nil, errLookup
			}
			return []reconcile.Request{request("", obj.(*corev1.ConfigMap).Data["owner"])}, nil
		}, handler.Options{Registerer: registry})

		owners := map[int]string{0: "first", 70: "brief", 1000: "halfway", 2000: "last"}
		var versions []weak.Pointer[corev1.ConfigMap]
		var old *corev1.ConfigMap
		for i := range 2001 {
			next := &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: "busy", ResourceVersion: fmt.Sprint(i), Annotations: map[string]string{"heartbeat": fmt.Sprint(i)}},
				Data:       map[string]string{"owner": "usual", "count": fmt.Sprint(i)},
			}
			if owner, ok := owners[i]; ok {
				next.Data["owner"] = owner
			}
			if i == 30 {
				h.Create(quiet(t), event.CreateEvent{Object: next}, other)
			}
			if old != nil {
				h.Update(quiet(t), event.UpdateEvent{ObjectOld: old, ObjectNew: next}, q)
			}
			old, versions = next, append(versions, weak.Make(next))
			advance(time.Millisecond)
		}
		runtime.GC()
		held := slices.DeleteFunc(versions, func(p weak.Pointer[corev1.ConfigMap]) bool { return p.Value() == nil })
		assert.LessOrEqual(t, len(held), 65)
		assert.Equal(t, 65.0, metric(t, registry, "reconcilekit_handler_pending_retries"))

		recovered.Store(true)
		advance(time.Minute)
		assert.Equal(t, []string{"brief", "first", "halfway", "last", "usual"}, slices.Compact(slices.Sorted(slices.Values(q.added()))))
		assert.Equal(t, []string{"usual"}, other.added(), "another controller shares the handler")
		assert.Zero(t, metric(t, registry, "reconcilekit_handler_pending_retries"))
	})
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
