package hold

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/handler"
)

// version is what matters of a referenced object. One that does not exist has no UID.
// It never changes.
type version = metav1.ObjectMeta

func versionOf(obj metav1.Object) *version {
	return &version{UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion(), Finalizers: slices.Clone(obj.GetFinalizers()), DeletionTimestamp: obj.GetDeletionTimestamp()}
}

// entry is kept while an object is known to be held, or is locked. Holder.mu guards it.
type entry struct {
	seen     *version                          // the newest
	admitted map[types.NamespacedName]Referrer // those for which Hold has succeeded
	unlocked chan struct{}                     // nil unless it is locked
	written  *write                            // our last hold
}

// lock gives the caller the sole right to make requests for ref.
func (h *Holder) lock(ctx context.Context, ref handler.Ref) (unlock func(), err error) {
	h.mu.Lock()
	e := h.entry(ref)
	for ; e.unlocked != nil; e = h.entry(ref) {
		unlocked := e.unlocked
		h.mu.Unlock()
		select {
		case <-unlocked:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		h.mu.Lock()
	}
	defer h.mu.Unlock()
	e.unlocked = make(chan struct{})
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		close(e.unlocked)
		e.unlocked = nil
		h.tidy(ref, e)
	}, nil
}

func (h *Holder) entry(ref handler.Ref) *entry {
	if h.entries[ref] == nil {
		h.entries[ref] = &entry{seen: &version{}}
	}
	return h.entries[ref]
}

func (h *Holder) tidy(ref handler.Ref, e *entry) {
	if e.unlocked == nil && !h.isHeld(e.seen) {
		delete(h.entries, ref)
	}
}

// record keeps a version, unless a newer one is known: watches and replies come in any order.
func (h *Holder) record(ref handler.Ref, obj metav1.Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.entries[ref] == nil && !h.isHeld(obj) {
		return
	}
	e := h.entry(ref)
	if inbox.Older(obj.GetResourceVersion(), e.seen.ResourceVersion) {
		return
	}
	if !h.isHeld(obj) || obj.GetUID() != e.seen.UID {
		e.admitted = nil
	}
	e.seen = versionOf(obj)
	h.tidy(ref, e)
}

// join admits r to a locked entry, if that needs no request.
func (h *Holder) join(ctx context.Context, r Referrer, ref handler.Ref) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.entries[ref]
	if was, ok := e.admitted[r.Key]; ok && was.UID == r.UID && was.unbrokenAt(r.Generation) && (was.Counted || !r.Counted) {
		was.Generation = r.Generation
		e.admitted[r.Key] = was
		return true
	}
	current := slices.Contains(e.seen.Finalizers, h.Finalizer) && !slices.ContainsFunc(e.seen.Finalizers, h.isFormer)
	if !current || !r.Settled && !h.hasWitness(ctx, ref, e, r.Counted) {
		return false
	}
	h.admitTo(e, r, ref)
	return true
}

// hasWitness reports whether an admitted referrer has been one ever since. It drops those that are none now.
func (h *Holder) hasWitness(ctx context.Context, ref handler.Ref, e *entry, counted bool) bool {
	for key, other := range e.admitted {
		generation, refers := h.Referrers.Refers(ctx, other, ref)
		if !refers {
			delete(e.admitted, key)
		} else if other.unbrokenAt(generation) && (other.Counted || !counted) {
			return true
		}
	}
	return false
}

// admit adds r to a locked entry.
func (h *Holder) admit(r Referrer, ref handler.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.admitTo(h.entries[ref], r, ref)
}

func (h *Holder) admitTo(e *entry, r Referrer, ref handler.Ref) {
	if e.admitted == nil {
		e.admitted = map[types.NamespacedName]Referrer{}
	}
	e.admitted[r.Key] = r
	h.queue(ref) // this stops a release, though r may have gone since it was read
}

// Len counts the objects that anything is kept for.
func (h *Holder) Len() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.entries) + len(h.pending)
}
