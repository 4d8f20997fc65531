package faults

import (
	"strconv"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
)

// Fault is a kind of mishap.
type Fault string

const (
	// CrashBefore kills the operator as it sends a write, and restarts it.
	CrashBefore Fault = "crash-before"
	// CrashAfter kills the operator once a write is stored, and restarts it.
	CrashAfter Fault = "crash-after"
	// Outage is CrashBefore, but the operator stays down during the next step's
	// Do, and this step's Check is left out. It is planned where the next step
	// only deletes, and a finalizer holds an object that is gone by its end.
	Outage Fault = "outage"
	// LostReply stores a write and gives the operator a connection error.
	LostReply Fault = "lost-reply"
	// ServerError refuses a write with a 500.
	ServerError Fault = "server-error"
	// Throttled refuses a write with a 429 that client-go does not retry.
	Throttled Fault = "throttled"
	// Conflict sets the annotation faults.reconcilekit.dev/touched on an object
	// just ahead of the operator's write to it.
	Conflict Fault = "conflict"
	// Lag keeps a write from the operator's watches on that resource until the
	// operator is at rest, and meanwhile repeats the object's old state, as a
	// resync does.
	Lag Fault = "lag"
	// Gap hides a step's changes from the watches and then expires them, so that
	// the operator lists again. If the step deletes an object outright and the
	// next creates it again, the gap hides both, and the Check between them is
	// left out.
	Gap Fault = "gap"
	// Restart kills the operator once it is at rest after a step, and starts it
	// again. It must then send no write that the server accepts, even one that
	// changes nothing. It is planned for each step without a Check, and for the
	// others if [Options.RequireRest] is set.
	Restart Fault = "restart"
	// DeniedNotFound has an admission webhook refuse a write six times in a row
	// with a 404 that names the object, as if it were gone. It is planned only if
	// [Options.Extra] has it.
	DeniedNotFound Fault = "denied-404"
	// DeniedConflict is DeniedNotFound with a 409, as if another writer had come
	// first.
	DeniedConflict Fault = "denied-409"
)

// Point is a fault and the place where it strikes. A [Gap] or a [Restart] has only
// a Step.
type Point struct {
	Step  string
	Fault Fault
	// Verb is create, update, patch, delete or deletecollection, or "call" for
	// a [Call], which has only a Name. A request through [Transport] is a call
	// with its method as Resource and its path as Name.
	Verb        string
	Group       string
	Resource    string
	Subresource string
	// Namespace and Name are "*" if they differ from run to run.
	Namespace string
	Name      string
	// N tells like writes in one step apart, from 1. Writes that fail or change
	// nothing are not counted, since their number depends on timing.
	N int
}

// String is the name of the point's subtest, such as
// "create/lost-reply/patch_mirrors.status_default_a".
func (p Point) String() string {
	name := p.Step + "/" + string(p.Fault)
	if p.Verb == "" {
		return name
	}
	name += "/" + trace.Join("_", p.Verb, trace.Join(".", p.Resource, p.Subresource), p.Namespace, p.Name)
	if p.N > 1 {
		name += "#" + strconv.Itoa(p.N)
	}
	return name
}

func (f Fault) isDenial() bool { return f == DeniedNotFound || f == DeniedConflict }

func (f Fault) describe() string {
	switch f {
	case CrashBefore:
		return "the operator crashed just before this request, and was restarted"
	case CrashAfter:
		return "the operator crashed just after this request took effect, and was restarted"
	case Outage:
		return "the operator crashed just before this request, and was restarted after the next step's deletion"
	case LostReply:
		return "this request took effect, but its reply was lost"
	case ServerError:
		return "this request failed and had no effect"
	case Throttled:
		return "this request was refused with a 429"
	case Conflict:
		return "someone else annotated the object just before this request"
	case DeniedNotFound, DeniedConflict:
		return "an admission webhook refused this request and its first retries, with a misleading code"
	case Restart:
		return "the operator was restarted while it was at rest"
	case Lag:
		return "the operator's cache did not show this request's effect for a while"
	default:
		return "the operator's watches missed the test's changes, and it had to list again"
	}
}
