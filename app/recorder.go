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

// event records an Event within the server's limits. It is a warning if o has an error.
func (a *App[T]) event(r *record[T], c controls, o Outcome) {
	const maxReason, maxNote = 128, 1024
	eventType, action := corev1.EventTypeNormal, hookApply
	if o.Err != nil {
		eventType = corev1.EventTypeWarning
	}
	if c.deleting || c.unmanaged {
		action = hookCleanup
	}
	a.opts.Recorder.Eventf(r.writer.Object(), nil, eventType, valid.Reason(o.Reason, maxReason), string(action), "%s", valid.Cut(o.Message, maxNote))
}
