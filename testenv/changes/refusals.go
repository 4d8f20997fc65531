package changes

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
)

// retries is how often a write must fail for more than a lost race to be the cause. A
// step waits for no further retry, since that would hold up all that share its server.
const retries = 3

// refusals has the operator's writes whose latest try the server refused.
type refusals struct {
	mu     sync.Mutex
	latest map[target]refusal
}

type target struct {
	state.ID
	subresource string
}

type refusal struct {
	runner.Write
	times int
	// accepted means that an earlier write of the step has been stored.
	accepted bool
}

// note takes a write that has had its reply.
func (r *refusals) note(w runner.Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := target{state.ID{Group: w.Group, Resource: w.Resource, Namespace: w.Namespace, Name: w.Name}, w.Subresource}
	switch {
	case w.Failure == nil && (!w.DryRun || r.latest[at].DryRun):
		r.latest[at] = refusal{accepted: !w.DryRun || r.latest[at].accepted}
	case w.Failure == nil, w.Failure.Reason == metav1.StatusReasonAlreadyExists:
	case w.Failure.Code != http.StatusNotFound || w.Verb == "create" || (w.Failure.Details != nil && w.Failure.Details.Kind == "namespaces" && w.Namespace != ""):
		r.latest[at] = refusal{w, r.latest[at].times + 1, r.latest[at].accepted}
	}
}

// take returns those that are no passing trouble, and starts afresh.
func (r *refusals) take(secrets state.Secrets) (all []symptom) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for at, w := range r.latest {
		if w.Failure == nil {
			continue
		}
		causes := ptr.Deref(w.Failure.Details, metav1.StatusDetails{}).Causes
		// An invalid object stays so. A failed test of a JSON patch has the same code, but no causes.
		final := len(causes) > 0 || w.Failure.Code == http.StatusBadRequest || w.Failure.Code == http.StatusForbidden
		// An operator whose cache lacks its own write loses races until it sees that there is nothing left to write.
		lags := w.accepted && (w.Failure.Code == http.StatusConflict || w.Failure.Code == http.StatusUnprocessableEntity)
		if !final && (w.times < retries || lags) {
			continue
		}
		cause := fmt.Sprint(Refused, at.Resource, at.subresource, w.Failure.Code)
		if len(causes) > 0 {
			cause += withoutIndexes(causes[0].Field)
		}
		message := fmt.Sprintf("the server refuses to %s: %s", trace.Join(" ", w.Verb, cmp.Or(at.subresource, "it")), secrets.Redact(w.Failure.Message))
		all = append(all, symptomAt(Refused, at.ID, Detail{Message: message}, cause))
	}
	clear(r.latest)
	slices.SortFunc(all, func(a, b symptom) int { return cmp.Compare(a.String(), b.String()) })
	return all
}
