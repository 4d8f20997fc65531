package faults

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/servers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// acceptedWrite is a write that the server took, with its reply.
type acceptedWrite struct {
	apirequest.Request
	path string
	code int
	obj  wire.Object
}

func (w acceptedWrite) id() state.ID  { return idOf(w.Request, w.obj) }
func (w acceptedWrite) created() bool { return w.code == http.StatusCreated }
func (w acceptedWrite) gone() bool    { return w.obj.GoneAfter(w.Verb) }

// isQuestion reports a create that stores nothing, such as a SubjectAccessReview.
func (w acceptedWrite) isQuestion() bool { return w.Verb == "create" && w.obj.UID == "" }

func idOf(req apirequest.Request, obj wire.Object) state.ID {
	return state.ID{Group: req.Group, Resource: req.Resource, Namespace: cmp.Or(obj.Namespace, req.Namespace), Name: cmp.Or(obj.Name, req.Name)}
}

// ledger knows the objects that a run wrote, and what the test did to them.
type ledger struct {
	mu      sync.Mutex
	objects []writtenObject
	// revision is the highest resourceVersion seen. A reply with none higher
	// shows that its write changed nothing.
	revision uint64
	// now and before are the test's own writes in this step and the last.
	now, before []acceptedWrite
	// reported has the objects of which a watch told the operator in this step.
	reported sets.Set[state.ID]
}

type writtenObject struct {
	id   state.ID
	path string
	// foreign: the run did not make it.
	foreign bool
}

func (l *ledger) latestRevision() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.revision
}

func (l *ledger) noteRevision(revision uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revision = max(l.revision, revision)
}

// enter takes a write that was sent at the given revision, and reports whether
// it changed anything. Foreign objects of an ignored resource are not kept.
func (l *ledger) enter(w acceptedWrite, sentAt uint64, ignored bool) bool {
	revision := w.obj.Revision()
	if !w.gone() && revision != 0 && revision <= sentAt {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revision = max(l.revision, revision)
	i := slices.IndexFunc(l.objects, func(o writtenObject) bool { return o.id == w.id() })
	switch made := w.created() && w.Subresource == ""; {
	case i >= 0:
		l.objects[i].path = w.path
	case made && w.isQuestion():
	case made || !ignored:
		l.objects = append(l.objects, writtenObject{w.id(), w.path, !made})
	}
	return true
}

func (l *ledger) written() []writtenObject {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.objects)
}

func (l *ledger) noteTestWrite(w acceptedWrite) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now = append(l.now, w)
}

func (l *ledger) noteEvent(watch apirequest.Request, obj wire.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revision = max(l.revision, obj.Revision())
	l.reported.Insert(idOf(watch, obj))
}

func (l *ledger) beginStep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.before, l.now, l.reported = l.now, nil, sets.New[state.ID]()
}

// seen reports whether a watch has reported an object that the test changed.
func (l *ledger) seen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.now, func(w acceptedWrite) bool { return l.reported.Has(w.id()) })
}

// recreates reports whether the test created an object again that it deleted a
// step earlier, and could have done so without the operator.
func (l *ledger) recreates() (found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, old := range l.before {
		if old.Verb == "delete" && slices.ContainsFunc(l.now, func(w acceptedWrite) bool { return w.created() && w.id() == old.id() }) {
			if !old.gone() {
				return false
			}
			found = true
		}
	}
	return found
}

// heldDeletions has the paths of the objects that outlived their deletion, if
// the test did nothing but delete in this step.
func (l *ledger) heldDeletions() (paths []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.now {
		if w.Verb != "delete" {
			return nil
		}
		if !w.gone() {
			paths = append(paths, w.path)
		}
	}
	return paths
}

// removeAll restores the server to its state before the run, or says that it cannot.
func (l *ledger) removeAll(ctx context.Context, srv *servers.Server) error {
	objects := l.written()
	if slices.ContainsFunc(objects, func(o writtenObject) bool { return o.foreign }) {
		return errors.New("the run changed an object that Setup made")
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for _, o := range slices.Backward(objects) {
		if err := srv.Purge(ctx, o.id.Resource, o.path); err != nil {
			return err
		}
	}
	return nil
}
