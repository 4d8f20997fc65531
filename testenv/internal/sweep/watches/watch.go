package watches

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// watch stands between the server and one watch of the operator's. It is the
// body of the reply. The lock of its set guards it.
type watch struct {
	apirequest.Request
	set     *Set
	path    string
	accept  string
	listURI string // lists what the watch selects
	stream  *wire.Stream

	// synced: the initial events of a watch-list are over.
	synced bool
	// view has the revision of each object, as far as the server has told this
	// watch. That includes events that are held back.
	view  map[string]uint64
	held  bool
	queue []metav1.WatchEvent // held back

	out      bytes.Buffer
	ended    bool
	cancel   context.CancelFunc // ends the request
	readable *sync.Cond
}

func isChange(e metav1.WatchEvent) bool { return e.Type != "BOOKMARK" && e.Type != "ERROR" }

// covers reports whether w watches the resource that a write is about.
func (w *watch) covers(write apirequest.Request) bool {
	return w.Group == write.Group && w.Resource == write.Resource && (w.Namespace == "" || w.Namespace == write.Namespace)
}

func (w *watch) pump(ctx context.Context, body io.Closer) {
	defer func() { _ = body.Close() }()
	for {
		e, err := w.stream.Read()
		if err != nil {
			break
		}
		obj := wire.Decode(e.Object.Raw)
		w.set.locked(func() { w.receive(e, obj) })
	}
	w.set.locked(func() {
		if ctx.Err() == nil {
			w.set.Activity.Expect(w.listURI, firstBackOff)
		}
		w.end()
	})
}

// The caller of receive, deliver and end holds the lock.

func (w *watch) receive(e metav1.WatchEvent, obj wire.Object) {
	switch {
	case w.ended:
		return
	case isChange(e):
		w.view[obj.Key()] = obj.Revision()
		if e.Type == "DELETED" {
			delete(w.view, obj.Key())
		}
		w.set.OnChange(w.Request, obj)
		w.set.Activity.Observe(0)
	case e.Type == "ERROR":
		w.set.Trace.Note("the server ends " + trace.Describe(w.Request) + ": " + w.stream.Message(e))
		w.set.Activity.Expect(w.listURI, firstBackOff)
		w.deliver(e)
		w.end()
		return
	case obj.Annotations[metav1.InitialEventsAnnotationKey] == "true":
		w.synced = true
		w.set.Activity.Observe(activity.StartUp)
	}
	if w.held {
		w.queue = append(w.queue, e)
		return
	}
	w.deliver(e)
}

func (w *watch) deliver(e metav1.WatchEvent) {
	if err := w.stream.Write(e); err != nil {
		w.set.Abort(err)
	}
	w.readable.Broadcast()
}

func (w *watch) end() {
	w.ended = true
	w.cancel()
	w.set.open = slices.DeleteFunc(w.set.open, func(other *watch) bool { return other == w })
	w.readable.Broadcast()
}

func (w *watch) Read(p []byte) (int, error) {
	w.set.mu.Lock()
	defer w.set.mu.Unlock()
	for w.out.Len() == 0 && !w.ended {
		w.readable.Wait()
	}
	return w.out.Read(p)
}

func (w *watch) Close() error {
	w.set.locked(w.end)
	return nil
}
