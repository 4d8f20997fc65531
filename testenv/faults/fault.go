package faults

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

// Fault is a kind of mishap. The manual says where each is planned.
type Fault string

const (
	// CrashBefore kills the operator as it sends a write, and restarts it.
	CrashBefore Fault = "crash-before"
	// CrashAfter kills the operator once a write is stored, and restarts it.
	CrashAfter Fault = "crash-after"
	// Outage is CrashBefore, but the operator stays down during the next step's Do.
	Outage Fault = "outage"
	// LostReply stores a write and gives the operator a connection error.
	LostReply Fault = "lost-reply"
	// ServerError refuses a write with a 500.
	ServerError Fault = "server-error"
	// Throttled refuses a write with a 429.
	Throttled Fault = "throttled"
	// Conflict changes an object just ahead of the operator's write to it.
	Conflict Fault = "conflict"
	// Lag keeps a write from the operator's cache for a while.
	Lag Fault = "lag"
	// Gap hides a step's changes from the operator's watches, and expires them.
	Gap Fault = "gap"
	// Restart kills the operator once it is at rest after a step, and restarts it.
	Restart Fault = "restart"
	// OldView is Restart, but the operator's caches first show the cluster as it
	// was before the step.
	OldView Fault = "old-view"
	// FailedRead answers a get or a list with a 500.
	FailedRead Fault = "failed-read"
	// DeniedNotFound has an admission webhook refuse a write with a 404.
	DeniedNotFound Fault = "denied-404"
	// DeniedConflict has an admission webhook refuse a write with a 409.
	DeniedConflict Fault = "denied-409"
)

// allFaults returns every fault, each for one run.
func allFaults() map[Fault]fault {
	return map[Fault]fault{
		CrashBefore:    crashBefore{},
		CrashAfter:     crashAfter{},
		Outage:         outage{},
		LostReply:      lostReply{},
		ServerError:    serverError{},
		Throttled:      throttled{},
		Conflict:       conflict{},
		Lag:            lag{},
		Gap:            gap{},
		Restart:        restart{},
		OldView:        &oldView{},
		FailedRead:     failedRead{},
		DeniedNotFound: denial{code: http.StatusNotFound, reason: metav1.StatusReasonNotFound},
		DeniedConflict: denial{code: http.StatusConflict, reason: metav1.StatusReasonConflict},
	}
}

// fault is all that the sweep knows of one [Fault].
type fault interface {
	player
	// fits reports whether the fault is planned at a site.
	fits(site) bool
	// describe tells the reader of a failure what happened.
	describe() string
}

// site is a write or a read of the operator's, or a step as a whole.
type site struct {
	write      *runner.Write // nil for a read or a step
	read       bool
	step, next stepRecord
}

func (s site) isStep() bool { return s.write == nil && !s.read }

// player decides how a trial goes.
type player interface {
	// intercept is called for each request of the operator's, concurrently.
	intercept(*trial, *request) error
	playStep(context.Context, *trial, Step) error
}

// undisturbed is embedded in a player for the methods that it does not need.
type undisturbed struct{}

func (undisturbed) intercept(_ *trial, req *request) error { return req.send() }

func (undisturbed) playStep(ctx context.Context, t *trial, step Step) error {
	if err := t.do(ctx, step); err != nil {
		return err
	}
	return t.settle(ctx, step)
}
