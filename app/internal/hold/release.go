package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// An object is looked at again after a failure, and while its deletion waits for
// a referrer that no event will tell of.
const firstRecheck, lastRecheck = 100 * time.Millisecond, 2 * time.Minute

// Run releases the objects that have no referrer, until ctx ends.
func (h *Holder) Run(ctx context.Context) {
	again, delay := sets.New[handler.Ref](), firstRecheck
	recheck := time.NewTimer(lastRecheck)
	recheck.Stop()
	defer recheck.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.work:
			batch := h.takePending()
			left := h.release(ctx, batch)
			if len(left.Difference(again)) > 0 {
				delay = firstRecheck
				recheck.Reset(delay)
			}
			again = again.Difference(batch).Union(left)
		case <-recheck.C:
			again = h.release(ctx, again)
			if len(again) > 0 {
				delay = min(2*delay, lastRecheck)
				recheck.Reset(delay)
			}
		}
	}
}

func (h *Holder) takePending() (batch sets.Set[handler.Ref]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	batch, h.pending = h.pending, sets.New[handler.Ref]()
	return batch
}

// release lists the referrers at most once, and returns the objects that need another look.
func (h *Holder) release(ctx context.Context, batch sets.Set[handler.Ref]) (again sets.Set[handler.Ref]) {
	again = sets.New[handler.Ref]()
	failed := func(ref handler.Ref, err error) {
		again.Insert(ref)
		if ctx.Err() == nil && !errors.Is(err, apierror.ErrRaced) {
			h.Logger.Error(err, "Could not release a held object; will retry", "kind", ref.Kind.String(), "namespace", ref.Namespace, "name", ref.Name)
		}
	}
	pinned, doubtful := map[handler.Ref]*version{}, sets.New[handler.Ref]()
	for ref := range batch {
		seen, err := h.pin(ctx, ref)
		if err != nil {
			failed(ref, err)
		} else if h.isHeld(seen) {
			pinned[ref] = seen
			if h.Holds(ref) {
				doubtful.Insert(ref)
			}
		}
	}

	var referred sets.Set[handler.Ref]
	var listErr error
	if len(doubtful) > 0 {
		started := time.Now()
		referred, listErr = h.Referrers.Live(ctx, doubtful)
		took := time.Since(started)
		defer pause(ctx, took) // so that lists take at most half of the time
	}
	for ref, seen := range pinned {
		err := listErr
		if err == nil {
			err = h.settle(ctx, ref, seen, referred.Has(ref))
		}
		if err != nil {
			failed(ref, err)
		} else if referred.Has(ref) && seen.DeletionTimestamp != nil {
			again.Insert(ref)
		}
	}
	return again
}

// pin returns the version that may be released. It has no finalizer if there is nothing to do.
func (h *Holder) pin(ctx context.Context, ref handler.Ref) (*version, error) {
	unlock, err := h.lock(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer unlock()
	h.mu.Lock()
	e := h.entries[ref]
	seen, referred := e.seen, h.hasWitness(ctx, ref, e, false)
	h.mu.Unlock()
	switch {
	case referred || h.Holds(ref) && h.Referrers.Any(ref):
		return &version{}, nil
	case h.isHeld(seen):
		return seen, nil
	}
	seen, err = h.read(ctx, ref)
	if apierrors.IsForbidden(err) { // a user may name any object, and this one cannot have been held
		return &version{}, nil
	}
	return seen, err
}

// settle removes the finalizer from the pinned version, unless the list showed a referrer or one has come since.
func (h *Holder) settle(ctx context.Context, ref handler.Ref, pinned *version, referred bool) error {
	unlock, err := h.lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	h.mu.Lock()
	e := h.entries[ref]
	admitted := len(e.admitted) > 0
	if !admitted {
		e.seen = &version{} // with no referrer here, no watch may be left to keep it current
	}
	h.mu.Unlock()
	if admitted || referred {
		return nil
	}
	// The server checks the version, but deletes an object that loses its last finalizer in a
	// second step, whatever was written in between. So a write that keeps the object must decide.
	if h.Shared && pinned.DeletionTimestamp != nil && len(h.withoutOurs(pinned.Finalizers)) == 0 {
		mark := releasedMark(pinned)
		_, err = h.write(ctx, "ReleaseReference", ref, pinned, pinned.Finalizers, &mark)
		if err != nil {
			return err
		}
		pinned, err = h.read(ctx, ref)
		if err != nil || pinned.Annotations[h.Finalizer] != mark {
			return err
		}
	}
	return h.remove(ctx, ref, pinned)
}

// releasedMark is the fence's value on a deleted object that takes no more referrers. It means nothing on a copy.
func releasedMark(v *version) string { return "released " + string(v.UID) }

// remove takes the finalizer from one version of a locked object.
func (h *Holder) remove(ctx context.Context, ref handler.Ref, seen *version) error {
	_, err := h.write(ctx, "ReleaseReference", ref, seen, h.withoutOurs(seen.Finalizers), nil)
	if err != nil {
		return fmt.Errorf("remove finalizer %s: %w", h.Finalizer, err)
	}
	h.record(ref, &version{})
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
