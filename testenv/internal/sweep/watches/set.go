// Package watches stands between an operator's watches and the server. It makes
// the operator's caches stale on request, and otherwise tells when they are not.
package watches

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// A reflector waits up to 1.6 s before it lists again, then up to 3.2 s.
const (
	firstBackOff = 2 * time.Second
	laterBackOff = 5 * time.Second
)

// Server is the part of servers.Server that a set needs.
type Server interface {
	List(ctx context.Context, uri string) (map[string]uint64, error)
	Get(ctx context.Context, path, accept string) ([]byte, error)
}

// Set has the open watches of one run. All exported fields must be set.
type Set struct {
	Server   Server
	Activity *activity.Monitor
	Trace    *trace.Log
	// OnChange is told of each change that the server reports to a watch.
	OnChange func(apirequest.Request, wire.Object)
	// Abort is told of a watch that cannot be followed.
	Abort func(error)

	mu      sync.Mutex
	open    []*watch
	opening int    // watches that await the server's reply
	rewound string // the revision of Rewind, while that lasts
}

func (s *Set) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Open sends a watch request, which cancel ends.
func (s *Set) Open(next http.RoundTripper, req *http.Request, cancel context.CancelFunc) (*http.Response, error) {
	query := req.URL.Query()
	selectors := url.Values{"labelSelector": query["labelSelector"], "fieldSelector": query["fieldSelector"]}
	w := &watch{
		Request: apirequest.Parse(req), set: s, path: req.URL.Path, accept: req.Header.Get("Accept"), cancel: cancel,
		listURI: req.URL.Path + "?" + selectors.Encode(),
		synced:  query.Get("sendInitialEvents") != "true",
		view:    map[string]uint64{}, readable: sync.NewCond(&s.mu),
	}
	s.locked(func() { s.opening++ })
	if w.synced && wire.ParseRevision(query.Get("resourceVersion")) > 0 {
		// The operator listed first, so no event will tell what is already there.
		if listed, err := s.Server.List(req.Context(), w.listURI); err == nil {
			w.view = listed
		}
	}
	resp, err := next.RoundTrip(req)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.opening--
	s.Activity.Meet(w.listURI)
	if err != nil {
		cancel()
		return nil, err
	}
	body := resp.Body
	if resp.StatusCode != http.StatusOK {
		s.Activity.Expect(w.listURI, firstBackOff)
		return resp, nil // The request ends with the operator, or when its body is closed.
	}
	w.stream, err = wire.NewStream(resp.Header.Get("Content-Type"), body, &w.out)
	if err != nil {
		cancel()
		s.Abort(err)
		return nil, err
	}
	w.held = s.rewound != "" && query.Get("resourceVersion") == s.rewound
	s.open = append(s.open, w)
	s.Activity.Observe(activity.StartUp)
	resp.Body = w
	go w.pump(req.Context(), body)
	return resp, nil
}

// where returns the open watches that choose accepts, which it calls with the lock held.
func (s *Set) where(choose func(*watch) bool) []*watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.open), func(w *watch) bool { return !choose(w) })
}

// Cover reports whether the resource of a write is watched.
func (s *Set) Cover(write apirequest.Request) bool {
	return len(s.where(func(w *watch) bool { return w.covers(write) })) > 0
}

// Hold makes the watches on the resource of a write keep their events back.
func (s *Set) Hold(write apirequest.Request) {
	s.hold(func(w *watch) bool { return w.covers(write) })
}

// HoldAll makes every watch keep its events back.
func (s *Set) HoldAll() { s.hold(func(*watch) bool { return true }) }

func (s *Set) hold(choose func(*watch) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.open {
		w.held = w.held || (w.synced && choose(w))
	}
}

// Release delivers what was held back, which is a sign of work.
func (s *Set) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	rewound := s.rewound != ""
	s.rewound = ""
	if !slices.ContainsFunc(s.open, func(w *watch) bool { return w.held }) {
		return
	}
	s.Trace.Note("the watches catch up")
	s.Activity.Observe(0)
	for _, w := range s.open {
		if rewound {
			w.queue = lastOfEachObject(w.queue)
		}
		for _, e := range w.queue {
			w.deliver(e)
		}
		w.held, w.queue = false, nil
	}
}

// PrepareResync reads the object that is about to be written, once for each held
// watch that shows it and in the form of that watch. Calling resync after the
// write repeats that old state, which gives the operator a reason to read its
// stale cache.
func (s *Set) PrepareResync(ctx context.Context, write apirequest.Request) (resync func()) {
	old := map[*watch][]byte{}
	for _, w := range s.where(func(w *watch) bool { return w.held && w.view[write.Namespace+"/"+write.Name] != 0 }) {
		at := strings.TrimSuffix(path.Dir(w.path), "/namespaces/"+w.Namespace)
		if write.Namespace != "" {
			at = path.Join(at, "namespaces", write.Namespace)
		}
		// The object may have gone meanwhile, and then there is nothing to repeat.
		if body, err := s.Server.Get(ctx, path.Join(at, write.Resource, write.Name), w.accept); err == nil {
			old[w] = body
		}
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for w, body := range old {
			if w.held {
				w.deliver(metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Raw: body}})
			}
		}
	}
}

// Expire ends each held watch that has missed a change, so that the operator
// lists again. It calls expired for each before the operator can notice, with
// the lock held.
func (s *Set) Expire(ctx context.Context, expired func(*trace.Entry)) error {
	if err := s.awaitCurrent(ctx, func(w *watch) bool { return w.held }); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range slices.Clone(s.open) {
		if !slices.ContainsFunc(w.queue, isChange) {
			w.held, w.queue = false, nil // Only bookmarks are lost.
			continue
		}
		err := w.stream.WriteError(wire.Failure(w.Request, http.StatusGone, metav1.StatusReasonExpired, "too old resource version"))
		if err != nil {
			return err
		}
		e := s.Trace.Request(trace.Describe(w.Request))
		s.Trace.SetResult(e, "410 Gone, events dropped")
		expired(e)
		s.Activity.Expect(w.listURI, laterBackOff)
		w.end()
	}
	return nil
}

// AwaitOpen returns once no watch awaits the server's reply, or ctx has ended.
func (s *Set) AwaitOpen(ctx context.Context) {
	_ = activity.Poll(ctx, time.Millisecond, func() (done bool, _ error) {
		s.locked(func() { done = s.opening == 0 })
		return done, nil
	})
}

// AwaitWrite returns once the operator's informers have had the write that
// resulted in obj, unless it is held back, or once ctx has ended.
func (s *Set) AwaitWrite(ctx context.Context, write apirequest.Request, obj wire.Object) {
	if obj.Name == "" {
		obj.Namespace, obj.Name = write.Namespace, write.Name
	}
	gone := obj.GoneAfter(write.Verb)
	behind := func(w *watch) bool {
		if !w.covers(write) || !w.synced {
			return false
		}
		revision, present := w.view[obj.Key()]
		return write.Verb == "deletecollection" || (gone && present) || (!gone && revision < obj.Revision())
	}
	// The event usually comes at once. If not, a selector may have kept it out,
	// which only a list can tell. An error means that the operator is dead, or that
	// the server is, which the step will report.
	soon, cancel := context.WithTimeout(ctx, 5*time.Millisecond)
	defer cancel()
	_ = activity.Poll(soon, time.Millisecond, func() (bool, error) { return len(s.where(behind)) == 0, nil })
	_ = s.awaitCurrent(ctx, behind)
	s.Activity.AwaitIdle(ctx)
}

// AwaitCurrent returns once the server has nothing more to tell any watch.
func (s *Set) AwaitCurrent(ctx context.Context) error {
	return s.awaitCurrent(ctx, func(*watch) bool { return true })
}

func (s *Set) awaitCurrent(ctx context.Context, choose func(*watch) bool) error {
	for _, w := range s.where(choose) {
		err := activity.Poll(ctx, 50*time.Millisecond, func() (bool, error) {
			listed, err := s.Server.List(ctx, w.listURI)
			if apierrors.IsNotFound(err) {
				return true, nil // Its CRD or version is gone.
			}
			if err != nil && !apierrors.IsTooManyRequests(err) {
				return false, err
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			return w.ended || !choose(w) || (err == nil && w.synced && maps.Equal(listed, w.view)), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
