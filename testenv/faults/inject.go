package faults

import (
	"cmp"
	"errors"
	"net/http"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// denials is how often a webhook refuses a write: enough to outlast two rounds
// of three tries, after which a writer may take it that others did its work.
const denials = 6

var (
	errCrashed   = errors.New("faults: this operator has crashed")
	errLostReply = errors.New("faults: connection reset before the reply came")
	errRefused   = errors.New("faults: refused by an injected fault")
)

// injector decides which request meets a run's fault. It sees only the writes
// that differ from its point in nothing but N.
type injector struct {
	point Point

	mu sync.Mutex
	// changes counts those that had an effect, and denied those that a webhook refused.
	changes, denied int
	// hit is the trace entry at which the fault fired.
	hit *trace.Entry
}

// before returns the fault that a write meets on its way out, if any. Whether it
// will be the Nth change is not known yet, so the first candidate is taken. A
// [Lag] begins here, but counts as fired only in after.
func (i *injector) before(e *trace.Entry) Fault {
	i.mu.Lock()
	defer i.mu.Unlock()
	f := i.point.Fault
	switch {
	case i.changes != i.point.N-1, f == CrashAfter, f == LostReply:
		return ""
	case f.isDenial() && i.denied < denials:
		i.denied++
	case i.hit != nil:
		return ""
	case f == Lag:
		return f
	}
	i.hit = cmp.Or(i.hit, e)
	return f
}

// after returns the fault that a write meets once it has had an effect, if any.
// Lagging says that a watch is holding that effect back.
func (i *injector) after(e *trace.Entry, lagging bool) Fault {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.changes++
	f := i.point.Fault
	if i.hit == nil && (lagging || ((f == CrashAfter || f == LostReply) && i.changes == i.point.N)) {
		i.hit = e
		return f
	}
	return ""
}

// fireAt is for the faults that strike no write. Nil means that none has fired.
func (i *injector) fireAt(e *trace.Entry) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.hit = e
}

// fired returns nil if the fault has not.
func (i *injector) fired() *trace.Entry {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.hit
}

// refusal is the reply with which f keeps req from the server, or nil. It comes
// with no Retry-After, with which client-go would hide it from the operator.
func refusal(f Fault, req apirequest.Request) *metav1.Status {
	denial := func(code int32, reason metav1.StatusReason) *metav1.Status {
		status := wire.Failure(code, reason, `admission webhook "deny.faults.reconcilekit.dev" denied the request: `+errRefused.Error())
		status.Details = &metav1.StatusDetails{Group: req.Group, Kind: req.Resource, Name: req.Name}
		return status
	}
	switch f {
	case ServerError:
		return wire.Failure(http.StatusInternalServerError, metav1.StatusReasonInternalError, errRefused.Error())
	case Throttled:
		return wire.Failure(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, errRefused.Error())
	case DeniedNotFound:
		return denial(http.StatusNotFound, metav1.StatusReasonNotFound)
	case DeniedConflict:
		return denial(http.StatusConflict, metav1.StatusReasonConflict)
	}
	return nil
}
