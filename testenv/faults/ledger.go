package faults

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// ledger knows the objects that a run made, and what the test did to them.
type ledger struct {
	objects []madeObject
	// tainted: the run changed an object that it did not make.
	tainted bool
	// now and before are the test's own changes in this step and the last.
	now, before []change
	// reported has the objects of which a watch told the operator in this step.
	reported sets.Set[objectID]
}

type madeObject struct {
	id   objectID
	path string
}

// objectID is the same in all versions of an API.
type objectID struct{ group, resource, namespace, name string }

func idOf(req apirequest.Request, obj object) objectID {
	return objectID{req.Group, req.Resource, cmp.Or(obj.Namespace, req.Namespace), cmp.Or(obj.Name, req.Name)}
}

type change struct {
	id                     objectID
	path                   string
	created, deleted, gone bool
}

// userTransport carries the test's own requests.
type userTransport struct {
	run  *run
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the underlying transport.
func (t userTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t userTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if parsed := apirequest.Parse(req); !isWrite(parsed) || parsed.DryRun {
		return t.next.RoundTrip(req)
	}
	req, parsed, err := readRequest(req)
	if err != nil {
		return nil, err
	}
	r, e := t.run, &entry{text: "(test) " + describe(parsed), result: "no reply"}
	var revision uint64
	r.locked(func() { revision, r.trace = r.revision, append(r.trace, e) })
	resp, body, err := exchange(t.next, req)
	if err != nil {
		return nil, err
	}
	obj := decodeObject(body)
	path := objectPath(req, parsed, obj.Name)
	r.mu.Lock()
	defer r.mu.Unlock()
	e.result = strconv.Itoa(resp.StatusCode)
	if resp.StatusCode < http.StatusMultipleChoices && r.stored(parsed, path, resp.StatusCode, obj, revision) {
		r.made.now = append(r.made.now, change{
			id: idOf(parsed, obj), path: path, created: resp.StatusCode == http.StatusCreated,
			deleted: parsed.Verb == "delete", gone: obj.goneAfter(parsed.Verb),
		})
	}
	return resp, nil
}

// stored enters an accepted write that was sent at the given revision, and
// reports whether it changed anything. It needs the lock.
func (r *run) stored(req apirequest.Request, path string, code int, obj object, sentAt uint64) bool {
	gone := obj.goneAfter(req.Verb)
	if !gone && obj.revision() != 0 && obj.revision() <= sentAt {
		return false
	}
	r.revision = max(r.revision, obj.revision())
	l, id := &r.made, idOf(req, obj)
	i := slices.IndexFunc(l.objects, func(o madeObject) bool { return o.id == id })
	switch {
	case i >= 0:
		l.objects[i].path = path
	case code == http.StatusCreated && req.Subresource == "":
		if obj.UID != "" { // A review, such as a SubjectAccessReview, is not stored.
			l.objects = append(l.objects, madeObject{id: id, path: path})
		}
	case !r.ignores(req.Resource):
		l.tainted = true
	}
	return true
}

func (l *ledger) beginStep() { l.before, l.now, l.reported = l.now, nil, sets.New[objectID]() }

// seen reports whether a watch has reported an object that the test changed.
func (l *ledger) seen() bool {
	return slices.ContainsFunc(l.now, func(c change) bool { return l.reported.Has(c.id) })
}

// recreates reports whether the test created an object again that it deleted a
// step earlier, and could have done so without the operator.
func (l *ledger) recreates() (found bool) {
	for _, old := range l.before {
		if old.deleted && slices.ContainsFunc(l.now, func(c change) bool { return c.created && c.id == old.id }) {
			if !old.gone {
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
	for _, c := range l.now {
		if !c.deleted {
			return nil
		}
		if !c.gone {
			paths = append(paths, c.path)
		}
	}
	return paths
}

// remove restores the server to its state before the run, or says that it cannot.
func (l *ledger) remove(ctx context.Context, srv *server) error {
	if l.tainted {
		return errors.New("the run changed an object that Setup made")
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for _, o := range slices.Backward(l.objects) {
		if err := srv.purge(ctx, o.id.resource, o.path); err != nil {
			return err
		}
	}
	return nil
}
