package children

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// errHeld is for a write that would start new Pods.
var errHeld = errors.New("its roll-out is held")

// noRollout ends the mark NextTemplate if the server makes the stored Pod template of that one.
const noRollout = " changes nothing"

// rolls reports whether that value of the mark NextTemplate stands for new Pods.
func rolls(next string) bool { return next != "" && !strings.HasSuffix(next, noRollout) }

// holds says that the Pod template must stay as it is.
func (it *item) holds() bool { return it.Rollout == RolloutHeld || it.blocker != nil }

// hold puts the Pod template that was last applied in place of the list's, if
// the list has changed since. A mark keeps it, so that edits to it can be undone.
func (d *document) hold(ctx context.Context, checked store.Checked) error {
	scheme, live, template := d.child.applier.marks, d.child.live, intent.PodTemplate(d.body.Object)
	d.setMark(marks.HeldTemplate, "")
	d.setMark(marks.NextTemplate, "")
	if !d.item.holds() || live == nil || template == nil {
		return nil
	}
	lastFingerprint, lastHeld := scheme.Get(live, marks.Fingerprint), scheme.Get(live, marks.HeldTemplate)
	if entries, manager := d.child.entries(), d.child.applier.manager; entries.Applied(manager) != nil &&
		!entries.Owns(manager, "metadata", "annotations", scheme.Key(marks.Fingerprint)) && checked.UID == live.GetUID() {
		lastFingerprint, lastHeld = checked.Fingerprint, checked.HeldTemplate // kubectl rollout undo brings back old annotations
	}
	if lastFingerprint == d.mark(marks.Fingerprint) || d.onlyOwnerReplaced() {
		return nil
	}
	stored, err := d.child.contents(ctx)
	if err != nil {
		return err
	}
	held := d.lastTemplate(lastHeld, stored)
	next, _ := intent.Hash(template) // build has hashed the same
	if last, _ := intent.Hash(held); held == nil || last == next {
		return nil
	}
	if known := scheme.Get(live, marks.NextTemplate); strings.HasPrefix(known, next) {
		next = known
	} else if same, err := d.keepsTemplate(ctx, stored); err != nil {
		return err
	} else if same {
		next += noRollout
	}
	d.setJSONMark(marks.HeldTemplate, held, true)
	d.setMark(marks.NextTemplate, next)

	clear(template)
	maps.Copy(template, held)
	for _, path := range d.item.handOver {
		intent.Remove(d.body.Object, path)
	}
	d.lists.empty = slices.DeleteFunc(d.lists.empty, func(list intent.EmptyList) bool { return strings.Contains(list.Path.String(), ".spec.template.") })
	fingerprint, err := intent.Fingerprint(marked(d.body, d.marksFor(d.child.own.owner)))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	d.setMark(marks.Fingerprint, fingerprint)
	return nil
}

// lastTemplate returns the held Pod template, or else our fields of the stored one. After a restore we have none.
func (d *document) lastTemplate(held string, stored map[string]any) (template map[string]any) {
	if json.Unmarshal([]byte(held), &template) == nil && template != nil {
		return template
	}
	if template = intent.PodTemplate(d.child.entries().Extract(d.child.applier.marks.Managers, stored)); template != nil {
		return runtime.DeepCopyJSON(template)
	}
	template = runtime.DeepCopyJSON(intent.PodTemplate(stored))
	intent.Remove(template, []string{"metadata", "annotations", "kubectl.kubernetes.io/restartedAt"})
	return template
}

// keepsTemplate asks in a dry run, since defaults and webhooks may turn the list's Pod template into the stored one.
func (d *document) keepsTemplate(ctx context.Context, stored map[string]any) (bool, error) {
	tried, err := writer{d.child, d}.tryApply(ctx)
	if isStale(err) || apierror.Transient(err) {
		return false, err
	}
	return err == nil && sameTemplate(tried.Object, stored), nil // the apply that ends the hold reports a refusal
}

// sameTemplate ignores the empty creationTimestamp that servers before Kubernetes 1.34 send.
func sameTemplate(a, b map[string]any) bool {
	a, b = runtime.DeepCopyJSON(intent.PodTemplate(a)), runtime.DeepCopyJSON(intent.PodTemplate(b))
	intent.Remove(a, []string{"metadata", "creationTimestamp"})
	intent.Remove(b, []string{"metadata", "creationTimestamp"})
	return reflect.DeepEqual(a, b)
}

// withHold says in r that the list has a Pod template which the workload is still to get.
func (a *application) withHold(r Result) Result {
	var next string
	if a.doc != nil {
		next = a.doc.mark(marks.NextTemplate)
	} else if a.child.live != nil {
		next = a.child.applier.marks.Get(a.child.live, marks.NextTemplate)
	}
	r.Held = r.Held || r.settled() && rolls(next)
	if r.Held && !r.Stalled {
		r.Ready, r.Message = false, errHeld.Error()
		if a.item.blocker != nil {
			r.Message = "its roll-out waits for " + a.item.blocker.result().name()
		}
	}
	return r
}
