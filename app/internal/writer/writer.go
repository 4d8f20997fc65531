// Package writer makes the requests for one object, and so knows what the server has
// of it: its UID and version, our finalizer, and how much of its status.
package writer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
	"github.com/reconcilekit/reconcilekit/internal/write"
	"github.com/reconcilekit/reconcilekit/status"
)

// A cache that is behind for this many waits, about half a minute, is checked
// against the server, which may have been restored from a backup.
const maxCacheWaits = 36

// Config is what the writers of one controller share.
type Config[T client.Object] struct {
	Client           client.Client
	Live             client.Reader
	Empty            T
	Finalizer        string
	FormerFinalizers []string
	CleanUpOnLeave   bool
	// Stopped ends when a shutdown has no more time for writes.
	Stopped context.Context
	// Observe is called before each write, and the function that it returns afterwards.
	Observe func(ctx context.Context, write string) (context.Context, func(failure error))
}

// HasFinalizer reports whether obj has our finalizer, under any of its names.
func (c *Config[T]) HasFinalizer(obj client.Object) bool {
	return slices.ContainsFunc(obj.GetFinalizers(), c.isOurs)
}

func (c *Config[T]) isOurs(name string) bool { return name == c.Finalizer || c.isFormer(name) }

func (c *Config[T]) isFormer(name string) bool { return slices.Contains(c.FormerFinalizers, name) }

// For returns the writer of one name. It tells the inbox of each request.
func (c *Config[T]) For(key client.ObjectKey, in *inbox.Inbox) Writer[T] {
	return Writer[T]{config: c, key: key, inbox: in}
}

// Writer is not safe for concurrent use. A reconcile calls Read or ReadLive, then Copy,
// then makes its writes, and ends with Done.
type Writer[T client.Object] struct {
	config *Config[T]
	key    client.ObjectKey
	inbox  *inbox.Inbox

	uid        types.UID
	version    string // the newest that the server has shown
	gone       bool
	released   bool // we removed our finalizer; removing the last one makes no version
	uncertain  bool // a write failed, and may have been carried out all the same
	cacheWaits int  // in a row
	unsaved    *change[T]
	// own is our last status of an object that has left. The stored one may name what the
	// next controller has made, which is not ours to clean up.
	own *change[T]

	// These last until Done.
	read        T
	stored      stored[T]
	wroteStatus bool
	left        bool
}

// SetUID starts over if the name now belongs to another object, and reports whether it does.
func (w *Writer[T]) SetUID(uid types.UID) (replaced bool) {
	if uid == w.uid {
		return false
	}
	*w = w.config.For(w.key, w.inbox)
	w.uid = uid
	return true
}

// Read takes the cache's copy of the object. If that is older than what the server has
// shown, it returns how long to wait: a hook that ran on it would repeat its work.
// restored says that the server has gone back, so that its versions prove nothing.
func (w *Writer[T]) Read(ctx context.Context, cached T, restored bool) (wait time.Duration) {
	w.read = cached
	stale := w.gone || w.released && w.config.HasFinalizer(cached) || inbox.Older(cached.GetResourceVersion(), w.version)
	w.released = w.released && stale // a finalizer in a later copy is a new one
	overdue := w.cacheWaits > 0 && w.cacheWaits%maxCacheWaits == 0
	if w.uncertain || stale && (restored || overdue) {
		found, err := w.ReadLive(ctx)
		if err == nil { // or else the cached copy must do, so that an outage does not block Cleanup
			stale = !found
		}
	}
	if !stale {
		w.cacheWaits = 0
		return 0
	}
	wait = min(5*time.Millisecond<<min(w.cacheWaits, 8), time.Second)
	w.cacheWaits++
	return wait
}

// ReadLive reads the object from the server, which overrules all that came before.
func (w *Writer[T]) ReadLive(ctx context.Context) (found bool, err error) {
	var shown []inbox.Version
	w.inbox.BeginRequest()
	defer func() { w.inbox.EndRequest(shown...) }()
	live, found, err := w.get(ctx)
	if err != nil {
		return false, err
	}
	w.version, w.gone, w.released, w.uncertain = "", !found, false, false
	if found {
		w.read, w.version = live, live.GetResourceVersion()
		shown = []inbox.Version{{ResourceVersion: w.version, HasFinalizer: w.config.HasFinalizer(live), Status: live}}
	}
	return found, nil
}

func (w *Writer[T]) get(ctx context.Context) (live T, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, uidpatch.RequestTimeout)
	defer cancel()
	live = clone(w.config.Empty)
	err = w.config.Live.Get(ctx, w.key, live)
	if apierror.Gone(err) {
		return live, false, nil
	}
	return live, err == nil && live.GetUID() == w.uid, err
}

// Object returns the object as it was read. It may be the cache's own, so do not change it.
func (w *Writer[T]) Object() T { return w.read }

// Done lets go of the reconcile's copies of the object.
func (w *Writer[T]) Done() {
	var none T
	w.read, w.stored, w.wroteStatus, w.left = none, stored[T]{}, false, false
}

// WroteStatus reports whether this reconcile has changed the status.
func (w *Writer[T]) WroteStatus() bool { return w.wroteStatus }

// Contacted reports whether this process has had the object from the server itself, as by a write.
func (w *Writer[T]) Contacted() bool { return w.version != "" }

// Finished reports whether nothing of ours can be left on the object.
func (w *Writer[T]) Finished() bool { return w.gone || w.released }

// HasUnsaved reports whether a status is waiting for another try.
func (w *Writer[T]) HasUnsaved() bool { return w.unsaved != nil }

// OutlivesFinalizer reports whether the object will still exist without our finalizer.
func (w *Writer[T]) OutlivesFinalizer() bool {
	another := func(name string) bool { return !w.config.isOurs(name) }
	return w.read.GetDeletionTimestamp() == nil || slices.ContainsFunc(w.read.GetFinalizers(), another)
}

// AddFinalizer gives the server and obj our finalizer under its present name. It returns
// false and no error if the object turns out to be deleted.
func (w *Writer[T]) AddFinalizer(ctx context.Context, obj T) (bool, error) {
	c := w.config
	if finalizer.Has(w.read, c.Finalizer) && !slices.ContainsFunc(w.read.GetFinalizers(), c.isFormer) {
		return true, nil
	}
	err := w.write(ctx, "AddFinalizer", inbox.Version{HasFinalizer: true, Status: w.read}, func(ctx context.Context) (uidpatch.Versions, error) {
		return write.AddFinalizer(ctx, c.Client, obj, c.Finalizer, c.FormerFinalizers...)
	})
	return err == nil, failure(err)
}

// RemoveFinalizer removes our finalizer, even if ctx has ended.
func (w *Writer[T]) RemoveFinalizer(ctx context.Context) error {
	ctx, cancel := w.outlive(ctx)
	defer cancel()
	err := w.write(ctx, "RemoveFinalizer", inbox.Version{}, func(ctx context.Context) (uidpatch.Versions, error) {
		return write.RemoveFinalizer(ctx, w.config.Client, clone(w.read), w.config.Finalizer, w.config.FormerFinalizers...)
	})
	if failure(err) != nil {
		return err
	}
	w.released, w.own = true, nil
	if !w.OutlivesFinalizer() {
		w.unsaved = nil
	}
	return nil
}

// write makes one write, and records what it shows. want describes the object after a success.
func (w *Writer[T]) write(ctx context.Context, name string, want inbox.Version, f func(context.Context) (uidpatch.Versions, error)) (err error) {
	ctx, end := w.config.Observe(ctx, name)
	var shown []inbox.Version
	w.inbox.BeginRequest()
	defer func() { // also if an operator's MarshalJSON panics
		w.inbox.EndRequest(shown...)
		end(failure(err))
	}()
	versions, err := f(ctx)
	for _, written := range versions.Written {
		shown = append(shown, inbox.Version{ResourceVersion: written, Ours: true})
	}
	if err == nil && versions.Newest != "" {
		// The newest version is not ours if a read found nothing left to do.
		want.ResourceVersion, want.Ours = versions.Newest, slices.Contains(versions.Written, versions.Newest)
		shown = append(shown, want)
	}
	w.version = cmp.Or(versions.Newest, w.version)
	w.gone = w.gone || isGone(err)
	w.uncertain = w.uncertain || failure(err) != nil
	return err
}

func clone[T client.Object](obj T) T { return obj.DeepCopyObject().(T) }

// outlive returns a context that ends with Config.Stopped, and not with ctx.
// A write is needed most when ctx has ended.
func (w *Writer[T]) outlive(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	if w.config.Stopped.Err() != nil {
		cancel() // before any request can start
	}
	stop := context.AfterFunc(w.config.Stopped, cancel)
	return longer, func() {
		stop()
		cancel()
	}
}

func isGone(err error) bool {
	return errors.Is(err, status.ErrGone) || errors.Is(err, status.ErrReplaced)
}

// failure returns err, unless it only says that the object was deleted first.
func failure(err error) error {
	if isGone(err) || errors.Is(err, finalizer.ErrDeleting) {
		return nil
	}
	return err
}
