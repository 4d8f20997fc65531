package writer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
	"github.com/reconcilekit/reconcilekit/internal/write"
	"github.com/reconcilekit/reconcilekit/status"
)

// No new try at a status starts this long after a shutdown has got to it.
const shutdownRetries = 10 * time.Second

// Copy returns the object for the hooks, with any status that is still unsaved. The
// copy is good even beside an error, which says that this status cannot be encoded.
func (w *Writer[T]) Copy() (T, error) {
	obj := clone(w.read)
	w.stored = stored[T]{read: w.read, saved: w.read}
	if w.unsaved == nil {
		return obj, nil
	}
	err := w.unsaved.replay(obj)
	if err != nil {
		statusdiff.Share(obj, w.unsaved.after) // for the hook to mend
	}
	return obj, err
}

// Leave says that obj, from Copy, is another controller's now. It gives obj the status that
// our last hook left, since that controller's is not ours to act on or to change.
func (w *Writer[T]) Leave(obj T) {
	w.left = true
	if c := cmp.Or(w.unsaved, w.own); c != nil {
		statusdiff.Share(obj, statusdiff.Snapshot(c.after))
		w.stored = stored[T]{saved: c.before[0], read: c.before[len(c.before)-1], partial: len(c.before) > 1}
	}
}

// Checkpoint saves a snapshot from the middle of a reconcile, which must not change
// afterwards. If that fails, Save makes up for it.
func (w *Writer[T]) Checkpoint(ctx context.Context, snapshot T) error {
	if w.stored.has(snapshot) {
		return nil
	}
	if cause := w.inbox.Left(w.uid); cause != nil && !w.left {
		return cause
	}
	return w.stored.save(w.identify(snapshot), func(c change[T]) error { return w.writeStatus(ctx, c, write.ExactStatus) })
}

// Save saves the status at the end of a reconcile, even if ctx has ended. After an error
// it keeps what is unsaved, for the next Copy.
func (w *Writer[T]) Save(ctx context.Context, obj T) error {
	w.unsaved, w.own = nil, nil
	if w.config.CleanUpOnLeave && w.hasLeft() && w.config.HasFinalizer(w.read) {
		own := w.identify(statusdiff.Snapshot(obj))
		w.own = &change[T]{[]T{own}, own}
	}
	if w.stored.has(obj) {
		return nil
	}
	c := w.stored.changeTo(w.identify(statusdiff.Snapshot(obj)))
	err := w.writeStatus(ctx, c, w.saver())
	if err == nil {
		w.stored = stored[T]{read: c.after, saved: c.after}
	}
	if failure(err) == nil {
		return nil
	}
	if partlySaved(err) && !w.hasLeft() {
		ctx, cancel := w.outlive(ctx)
		defer cancel()
		live, found, _ := w.get(ctx)
		if found { // or else all of it is kept
			c = c.remainder(live)
		}
	}
	w.unsaved = &c
	return err
}

// SaveUnsaved saves what is unsaved of an object that has left the cache, and may still
// exist. It returns an error only if another try may succeed.
func (w *Writer[T]) SaveUnsaved(ctx context.Context) error {
	if w.unsaved == nil {
		return nil
	}
	err := w.writeStatus(ctx, *w.unsaved, w.saver())
	if worthRetrying(err) {
		return err
	}
	w.unsaved = nil
	return nil
}

// SaveAtShutdown keeps trying to save what is unsaved.
func (w *Writer[T]) SaveAtShutdown(ctx context.Context) (err error) {
	if w.unsaved == nil {
		return nil
	}
	_ = wait.PollUntilContextTimeout(context.WithoutCancel(ctx), 250*time.Millisecond, shutdownRetries, true, func(context.Context) (bool, error) {
		err = w.writeStatus(ctx, *w.unsaved, w.saver())
		return !worthRetrying(err) || w.config.Stopped.Err() != nil, nil
	})
	return failure(err)
}

func (w *Writer[T]) hasLeft() bool { return w.left || w.inbox.Left(w.uid) != nil }

// saver returns the write for a status that no hook is waiting for.
func (w *Writer[T]) saver() write.StatusFunc {
	if w.hasLeft() {
		return write.LateStatus
	}
	return write.Status
}

// identify undoes whatever a hook did to the name and UID of a snapshot.
func (w *Writer[T]) identify(snapshot T) T {
	snapshot.SetNamespace(w.key.Namespace)
	snapshot.SetName(w.key.Name)
	snapshot.SetUID(w.uid)
	return snapshot
}

func (w *Writer[T]) writeStatus(ctx context.Context, c change[T], save write.StatusFunc) error {
	ctx, cancel := w.outlive(ctx)
	defer cancel()
	return w.write(ctx, "SaveStatus", inbox.Version{Status: c.after}, func(ctx context.Context) (all uidpatch.Versions, err error) {
		err = c.save(func(before, after T) error {
			versions, err := save(ctx, w.config.Client, before, after)
			all.Written = append(all.Written, versions.Written...)
			all.Newest = cmp.Or(versions.Newest, all.Newest)
			return err
		})
		w.wroteStatus = w.wroteStatus || len(all.Written) > 0
		return all, err
	})
}

// worthRetrying reports a failed save that may succeed if it is repeated as it is.
func worthRetrying(err error) bool {
	return failure(err) != nil && !partlySaved(err) && !errors.Is(err, status.ErrNoSubresource)
}
