package hold

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/app/internal/refs"
	"github.com/reconcilekit/reconcilekit/handler"
)

// Changed takes note of an event of a referenced kind, and decides whether it wakes the
// referrers. It makes no request, and does not wait for one.
func (h *Holder) Changed(e refs.Event) {
	if e.New == nil {
		h.record(e.Ref, &version{})
		e.Deliver()
		return
	}
	own := h.lastWrite(e.Ref)
	h.record(e.Ref, e.New)
	held := h.isHeld(e.New)
	if held && (e.Old == nil || e.Old.GetUID() != e.New.GetUID() || e.New.GetDeletionTimestamp() != nil) {
		h.Check(e.Ref)
	}
	if e.Old != nil && h.isHeld(e.Old) && !held && h.Kinds[e.Ref.Kind].Hold {
		e.Matters = true // the referrers must hold it again
	}
	if own == nil || e.Old == nil || own.from != e.Old.GetResourceVersion() {
		e.Deliver()
		return
	}
	go func() { // an event can be quicker than the reply
		<-own.done
		if own.to != e.New.GetResourceVersion() {
			e.Deliver()
		}
	}()
}

func (h *Holder) lastWrite(ref handler.Ref) *write {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.entries[ref]; e != nil {
		return e.written
	}
	return nil
}

// Dropped says that a referrer no longer needs ref.
func (h *Holder) Dropped(referrer types.NamespacedName, ref handler.Ref) {
	if !h.Holds(ref) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.entries[ref]; e != nil {
		// The news may be older than a later Hold.
		if _, refers := h.Referrers.Refers(context.Background(), Referrer{Key: referrer, UID: e.admitted[referrer].UID}, ref); !refers {
			delete(e.admitted, referrer)
		}
	}
	h.queue(ref)
}

// Holds reports whether ref is of a kind that is held, and names an object.
func (h *Holder) Holds(ref handler.Ref) bool { return h.Kinds[ref.Kind].Hold && ref.Name != "" }

// Check has Run release ref, unless it has a referrer.
func (h *Holder) Check(ref handler.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.queue(ref)
}

func (h *Holder) queue(ref handler.Ref) {
	h.pending.Insert(ref)
	select {
	case h.work <- struct{}{}:
	default:
	}
}
