package app

import (
	"cmp"
	"errors"

	"github.com/reconcilekit/reconcilekit/app/internal/wake"
	"github.com/reconcilekit/reconcilekit/finalizer"
)

// freshness is what the server has shown of an object, and the cache may not show
// yet. A hook that ran on an older copy would repeat a create or a clean-up.
type freshness struct {
	newest    string // resourceVersion
	gone      bool
	released  bool // we removed our finalizer; removing the last one makes no version
	uncertain bool // a write failed, and may have been carried out all the same
}

// wrote notes how a write ended, and the last version that it saw, if any.
func (f *freshness) wrote(newest string, err error) {
	f.newest = cmp.Or(newest, f.newest)
	f.gone = f.gone || vanished(err)
	f.uncertain = f.uncertain || writeFailed(err)
}

// removedFinalizer notes that the server no longer has our finalizer.
func (f *freshness) removedFinalizer() { f.released = true }

// readLive notes a live read, which overrules all that came before: the server
// may have been restored. The version is empty if the object is gone.
func (f *freshness) readLive(version string) { *f = freshness{newest: version, gone: version == ""} }

// stale reports whether a copy is older than what the server has shown.
func (f *freshness) stale(version string, hasFinalizer bool) bool {
	if f.gone || f.released && hasFinalizer || wake.Older(version, f.newest) {
		return true
	}
	f.released = false // so a finalizer in a later copy is a new one
	return false
}

// inDoubt reports whether only a live read can tell what the server has.
func (f *freshness) inDoubt() bool { return f.uncertain }

// finished reports whether nothing of ours can be left on the object.
func (f *freshness) finished() bool { return f.gone || f.released }

// contacted reports whether this process has written the object, or tried to.
func (f *freshness) contacted() bool { return f.newest != "" }

// writeFailed tells a failure from a write that the object's end has overtaken.
func writeFailed(err error) bool {
	return err != nil && !vanished(err) && !errors.Is(err, finalizer.ErrDeleting)
}
