package app

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/internal/valid"
	"github.com/reconcilekit/reconcilekit/status"
)

// transition is the part of an outcome whose change is worth an Event.
type transition struct {
	state  State
	reason string
}

// announce records an Event if an outcome, which has been reported in obj, is news.
func (a *App[T]) announce(r *record[T], obj T, c controls, o Outcome) {
	conditions, _ := conditionsOf(obj)
	// A success that did not make the object Ready, because of a dependent, is a wait.
	if wait := meta.FindStatusCondition(conditions, status.Reconciling); o.State == Succeeded && !c.unmanaged && wait != nil && wait.Status == metav1.ConditionTrue {
		o.State, o.Reason, o.Message = Waiting, wait.Reason, wait.Message
	}
	// After a restart, only a write shows that the outcome has changed. A failure that
	// no condition shows may never have been told.
	hidden := o.Err != nil && meta.FindStatusCondition(conditions, status.Ready) == nil
	now, known := transition{o.State, o.Reason}, r.announced != transition{} || r.writer.Contacted()
	if now != r.announced && (known || hidden) && !r.writer.Finished() {
		a.event(r, c, o)
	}
	r.announced = now
}

// countObject puts an object in the gauge, under the state that was announced last.
func (a *App[T]) countObject(r *record[T], obj T, c controls, end schedule.End, saveErr error) {
	state := r.announced.state
	switch {
	case c.unmanaged || c.step() == stepNothing || r.writer.Finished():
		state = ""
	case saveErr != nil:
		state = Failed
	case state == "" && end == schedule.Postponed: // an earlier process has finished with it
		state = Succeeded
		if conditions, _ := conditionsOf(obj); meta.IsStatusConditionTrue(conditions, status.Stalled) {
			state = Stalled
		}
	}
	a.metrics.count(&r.counted, state)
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
