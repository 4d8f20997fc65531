package app

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// hookName names a hook in spans and Events.
type hookName string

const (
	hookValidate hookName = "Validate"
	hookApply    hookName = "Apply"
	hookCleanup  hookName = "Cleanup"
)

// ban says, from one event, why the hooks must not go on for an object. A nil
// cause lets that hook run.
type ban struct {
	uid            types.UID
	apply, cleanup error
	leftCache      bool
}

func leftCache(uid types.UID) ban { return ban{uid, ErrDeleted, ErrDeleted, true} }

func (b ban) cause(uid types.UID, hook hookName) error {
	switch {
	case b.uid != uid:
		return nil
	case hook == hookCleanup:
		return b.cleanup
	}
	return b.apply
}

// interrupts lets the informer end a running hook. It is safe for concurrent use.
type interrupts struct {
	mu      sync.Mutex
	latest  ban
	running *runningHook
}

type runningHook struct {
	uid    types.UID
	name   hookName
	cancel context.CancelCauseFunc
}

// set records the ban of the latest event, and ends a hook that it forbids.
func (i *interrupts) set(b ban) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.latest = b
	if hook := i.running; hook != nil {
		if cause := b.cause(hook.uid, hook.name); cause != nil {
			hook.cancel(cause)
		}
	}
}

// start registers a hook, unless an event that came after the reconcile read the
// cache already forbids it. That event has queued another reconcile.
func (i *interrupts) start(hook runningHook) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.latest.cause(hook.uid, hook.name) != nil {
		return false
	}
	i.running = &hook
	return true
}

func (i *interrupts) finish() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.running = nil
}

// allowCleanupOutsideCache returns the UID of an object whose latest event took it
// out of the cache, and lets its Cleanup start all the same.
func (i *interrupts) allowCleanupOutsideCache() (types.UID, bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.latest.leftCache {
		i.latest.cleanup = nil
	}
	return i.latest.uid, i.latest.leftCache
}
