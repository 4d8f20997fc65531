package app

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/reconcilekit/reconcilekit/internal/valid"
)

// transition is the part of an outcome whose change is worth an Event.
type transition struct {
	state  State
	reason string
}

// announce records an Event if the outcome differs from the last one.
func (p *pass[T]) announce(o Outcome) {
	r, now := p.record, transition{o.State, o.Reason}
	// After a restart, only a write shows that this is a transition.
	known := r.announced != transition{} || r.freshness.contacted()
	if now != r.announced && known && !r.freshness.finished() {
		p.event(o.Err != nil, o.Reason, o.Message)
	}
	r.announced = now
}

// event records an Event, within the server's limits, if there is a recorder.
func (p *pass[T]) event(warning bool, reason, note string) {
	const maxReason, maxNote = 128, 1024
	recorder := p.app.opts.Recorder
	if recorder == nil {
		return
	}
	eventType, action := corev1.EventTypeNormal, hookApply
	if warning {
		eventType = corev1.EventTypeWarning
	}
	if p.read.GetDeletionTimestamp() != nil || p.foreign {
		action = hookCleanup
	}
	recorder.Eventf(p.read, nil, eventType, valid.Reason(reason, maxReason), string(action), "%s", valid.Cut(note, maxNote))
}
