package app

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/reconcilekit/reconcilekit/internal/valid"
)

// event records an Event, within the server's limits, if there is a recorder.
func (a *App[T]) event(obj T, warning bool, reason, note string) {
	const maxReason, maxNote = 128, 1024
	if a.opts.Recorder == nil {
		return
	}
	eventType, action := corev1.EventTypeNormal, "Apply"
	if warning {
		eventType = corev1.EventTypeWarning
	}
	if obj.GetDeletionTimestamp() != nil {
		action = "Cleanup"
	}
	a.opts.Recorder.Eventf(obj, nil, eventType, valid.Reason(reason, maxReason), action, "%s", valid.Cut(note, maxNote))
}
