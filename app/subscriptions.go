package app

import (
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/app/internal/referrers"
	"github.com/reconcilekit/reconcilekit/handler"
)

// hookKey finds the hookRun in the context of a hook.
type hookKey struct{}

// hookRun is one run of a hook, for the functions that the hook calls with its context.
type hookRun[T client.Object] struct {
	progress[T]
	app    *App[T]
	record *record[T]
	name   hookName

	subscribing sync.Mutex
	subscribed  []subscription
	returned    bool
}

type subscriber interface {
	subscribe(*referrers.Index, handler.Ref)
}

// subscription wakes an object whose hook has asked for referrers. It lasts until
// that hook has run again, or the object has gone.
type subscription struct {
	hook   hookName
	cancel func()
}

func (h *hookRun[T]) subscribe(index *referrers.Index, ref handler.Ref) {
	h.subscribing.Lock()
	defer h.subscribing.Unlock()
	if a, req := h.app, h.record.key; !h.returned {
		cancel := index.Subscribe(ref, func() { a.wake(req, inbox.ReferrersChanged) })
		h.subscribed = append(h.subscribed, subscription{h.name, cancel})
	}
}

// end replaces the subscriptions of the hook's last run.
func (h *hookRun[T]) end() {
	h.close()
	h.subscribing.Lock()
	defer h.subscribing.Unlock()
	h.returned = true
	h.record.unsubscribe(h.name)
	h.record.subscriptions = append(h.record.subscriptions, h.subscribed...)
}

// unsubscribe ends the subscriptions of a hook, or with no name those of all.
func (r *record[T]) unsubscribe(hook hookName) {
	r.subscriptions = slices.DeleteFunc(r.subscriptions, func(s subscription) bool {
		ends := hook == "" || s.hook == hook
		if ends {
			s.cancel()
		}
		return ends
	})
}
