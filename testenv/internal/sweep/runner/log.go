package runner

import (
	"cmp"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// Write is a request to change something, and what came of it.
type Write struct {
	apirequest.Request
	// Path is that of the object's URL, and Object is from the reply.
	Path   string
	Object wire.Object
	// Changed means that it had an effect, and Created that the object is new.
	Changed, Created bool
	// Watched means that the operator had a watch on the resource.
	Watched bool
	// Failure is the server's reply, if it refused the write.
	Failure *metav1.Status

	accepted, byTest bool
	// testPath is the Path of a write by the test. Its objects are read in that version for
	// as long as it is served, whichever the operator uses.
	testPath string
}

// ID names the object that was written.
func (w Write) ID() state.ID {
	return state.ID{Group: w.Group, Resource: w.Resource, Namespace: cmp.Or(w.Object.Namespace, w.Namespace), Name: cmp.Or(w.Object.Name, w.Name)}
}

// Gone reports whether the write removed its object.
func (w Write) Gone() bool { return w.Object.GoneAfter(w.Verb) }

// Stored is false for an outside call, and for a create that only asks
// something, such as a SubjectAccessReview.
func (w Write) Stored() bool { return w.Verb != VerbCall && (w.Verb != "create" || w.Object.UID != "") }

// Writes is a list in the order of the replies.
type Writes []Write

// String lists the distinct requests.
func (ws Writes) String() string {
	texts := sets.New[string]()
	for _, w := range ws {
		texts.Insert(trace.Describe(w.Request))
	}
	return strings.Join(sets.List(texts), ", ")
}

// Step is what has happened in one step.
type Step struct {
	Name string
	// Operator has the operator's writes that were accepted, with or without an
	// effect, and Test the test's that had one.
	Operator, Test Writes
	// Reads has the operator's reads that were news; see [Request.News].
	Reads []apirequest.Request
	// LastChange is the time from the step's start to the operator's last change.
	LastChange time.Duration
	// Reported has the objects of which a watch told the operator.
	Reported []state.ID
}

// StepLog records the current step.
type StepLog struct {
	mu     sync.Mutex
	step   Step
	began  time.Time
	counts map[string]int
	found  map[apirequest.Request]bool // what each read last said
	// mostFailures is how often the request that failed most often has failed.
	mostFailures int
}

// Current returns the step so far.
func (l *StepLog) Current() Step {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.step
}

func (l *StepLog) begin(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.step, l.began, l.counts, l.mostFailures = Step{Name: name}, time.Now(), map[string]int{}, 0
	l.found = map[apirequest.Request]bool{}
}

func (l *StepLog) addOperator(w Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.step.Operator = append(l.step.Operator, w)
	if w.Changed {
		l.step.LastChange = time.Since(l.began)
	}
}

func (l *StepLog) addRead(read apirequest.Request, found bool) (news bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before, made := l.found[read]; made && before == found {
		return false
	}
	l.found[read] = found
	l.step.Reads = append(l.step.Reads, read)
	return true
}

func (l *StepLog) addTest(w Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.step.Test = append(l.step.Test, w)
}

func (l *StepLog) addReported(id state.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.step.Reported = append(l.step.Reported, id)
}

// Count adds one event, and returns how many like it the step has had.
func (l *StepLog) Count(event string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[event]++
	return l.counts[event]
}

// addFailure counts a failure of a request, and returns its count and mostFailures.
func (l *StepLog) addFailure(request string) (failures, most int) {
	failures = l.Count("failed " + request)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mostFailures = max(l.mostFailures, failures)
	return failures, l.mostFailures
}
