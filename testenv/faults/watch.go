package faults

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// watch stands between the server and one watch of the operator's. It is the
// body of the reply.
type watch struct {
	apirequest.Request
	run       *run
	path      string
	accept    string
	selectors url.Values
	stream    stream
	stop      func() // ends the request

	// synced: the initial events of a watch-list are over.
	synced bool
	// view has the revision of each object, as far as the server has told this
	// watch. That includes events that are held back.
	view  map[string]uint64
	held  bool
	queue []event // held back

	out      bytes.Buffer
	ended    bool
	readable *sync.Cond
}

type event struct {
	metav1.WatchEvent
	object object
}

func (e event) isChange() bool { return e.Type != "BOOKMARK" && e.Type != "ERROR" }

func (t operatorTransport) watch(a *attempt, req *http.Request, stop func()) (*http.Response, error) {
	r, query := a.run, req.URL.Query()
	w := &watch{
		Request: a.Request, run: r, path: req.URL.Path, accept: req.Header.Get("Accept"), stop: stop,
		selectors: url.Values{"labelSelector": query["labelSelector"], "fieldSelector": query["fieldSelector"]},
		synced:    query.Get("sendInitialEvents") != "true",
		view:      map[string]uint64{}, readable: sync.NewCond(&r.mu),
	}
	r.locked(func() { r.opening++ })
	if w.synced && parseRevision(query.Get("resourceVersion")) > 0 {
		// The operator listed first, so no event will tell what is already there.
		if listed, _, err := r.server.list(req.Context(), w.path, w.selectors); err == nil {
			w.view = listed
		}
	}
	resp, err := t.next.RoundTrip(req)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.opening--
	a.replied(resp, err)
	r.rewatched(w)
	if err != nil {
		stop()
		return nil, err
	}
	body := resp.Body
	if resp.StatusCode != http.StatusOK {
		r.expectRewatch(w, firstBackOff)
		return resp, nil // The request ends with the process, or when its body is closed.
	}
	if w.stream, err = newStream(resp.Header.Get("Content-Type"), body); err != nil {
		stop()
		r.broken = err
		return nil, err
	}
	if !a.ignored {
		r.watches = append(r.watches, w)
		r.stir(startUp)
	}
	resp.Body = w
	go w.pump(req.Context(), body)
	return resp, nil
}

func (w *watch) pump(ctx context.Context, body io.Closer) {
	defer func() { _ = body.Close() }()
	for {
		next, err := w.stream.next()
		if err != nil {
			w.run.locked(func() {
				if ctx.Err() == nil {
					w.run.expectRewatch(w, firstBackOff)
				}
				w.end()
			})
			return
		}
		e := event{next, decodeObject(next.Object.Raw)}
		w.run.locked(func() { w.receive(e) })
	}
}

// The methods from here to Read need the lock.

func (w *watch) receive(e event) {
	r := w.run
	if w.ended {
		return
	}
	switch {
	case r.ignores(w.Resource):
	case e.isChange():
		r.revision = max(r.revision, e.object.revision())
		if w.view[e.object.key()] = e.object.revision(); e.Type == "DELETED" {
			delete(w.view, e.object.key())
		}
		r.made.reported.Insert(idOf(w.Request, e.object))
		r.stir(0)
	case e.Type == "ERROR":
		r.expectRewatch(w, firstBackOff)
		w.show(e)
		w.end()
		return
	case e.object.Annotations[metav1.InitialEventsAnnotationKey] == "true":
		w.synced = true
		r.stir(startUp)
	}
	if w.held {
		w.queue = append(w.queue, e)
		return
	}
	w.show(e)
}

func (w *watch) show(e event) {
	frame, err := w.stream.encode(e.WatchEvent)
	if err != nil {
		w.run.broken = err
	}
	w.out.Write(frame)
	w.readable.Broadcast()
}

func (w *watch) end() {
	w.ended = true
	w.stop()
	w.run.watches = slices.DeleteFunc(w.run.watches, func(other *watch) bool { return other == w })
	w.readable.Broadcast()
}

func (w *watch) Read(p []byte) (int, error) {
	w.run.mu.Lock()
	defer w.run.mu.Unlock()
	for w.out.Len() == 0 && !w.ended {
		w.readable.Wait()
	}
	return w.out.Read(p)
}

func (w *watch) Close() error {
	w.run.locked(w.end)
	return nil
}
