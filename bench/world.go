package main

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// world is the external system, and the business logic that all reconcilers share.
// Its memory is allocated up front, so that it does not count as an operator's.
type world struct {
	delay time.Duration
	// rival, if set, labels each object once while its hook runs.
	rival client.Client

	runs    atomic.Int64
	objects []external // by Spec.Index
}

type external struct {
	creates           atomic.Int32
	labelled, cleaned atomic.Bool
}

// apply creates the external resource unless the status names one.
func (w *world) apply(ctx context.Context, t *Thing) error {
	w.runs.Add(1)
	e := &w.objects[t.Spec.Index]
	if t.Status.ID == "" {
		t.Status.ID = "id-" + strconv.Itoa(t.Spec.Index) + "-" + strconv.Itoa(int(e.creates.Add(1)))
	}
	if w.delay == 0 && w.rival == nil {
		return nil
	}
	end := time.Now().Add(w.delay)
	// The hook waits for the label, or a slow server would let it land too late to contend.
	if w.rival != nil && !e.labelled.Load() {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"team":"blue"}}}`))
		if err := w.rival.Patch(ctx, newThing(t.Namespace, t.Spec.Index), patch); err != nil {
			return err
		}
		e.labelled.Store(true)
	}
	time.Sleep(time.Until(end))
	return nil
}

func (w *world) cleanup(t *Thing) { w.objects[t.Spec.Index].cleaned.Store(true) }

// audit counts the resources that were created twice, and the objects that
// went without their whole life.
func (w *world) audit() (duplicates, incomplete int) {
	for i := range w.objects {
		e := &w.objects[i]
		duplicates += max(0, int(e.creates.Load())-1)
		if e.creates.Load() == 0 || !e.cleaned.Load() || w.rival != nil && !e.labelled.Load() {
			incomplete++
		}
	}
	return duplicates, incomplete
}
