package faults

import (
	"context"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// hold makes the chosen watches keep their events back. It needs the lock.
func (r *run) hold(choose func(*watch) bool) {
	for _, w := range r.watches {
		if w.synced && choose(w) {
			w.held = true
		}
	}
}

// release delivers what was held back, and reports whether any watch was
// held. It needs the lock.
func (r *run) release() (held bool) {
	for _, w := range r.watches {
		held = held || w.held
		for _, e := range w.queue {
			w.show(e)
		}
		w.held, w.queue = false, nil
	}
	if held {
		r.note("the watches catch up")
		r.stir(0)
	}
	return held
}

// oldStates reads the object that a is about to write, once for each held watch
// that shows it and in the form of that watch. Repeating these events after the
// write gives the operator a reason to read its stale cache.
func (a *attempt) oldStates() map[*watch]event {
	r := a.run
	var watches []*watch
	r.locked(func() {
		for _, w := range r.watches {
			if _, shows := w.view[a.Namespace+"/"+a.Name]; shows && w.held {
				watches = append(watches, w)
			}
		}
	})
	events := map[*watch]event{}
	for _, w := range watches {
		version := strings.TrimSuffix(path.Dir(w.path), "/namespaces/"+w.Namespace)
		get := r.server.rest.Get().AbsPath(version).NamespaceIfScoped(a.Namespace, a.Namespace != "").Resource(a.Resource).Name(a.Name)
		// The object may have gone meanwhile, and then there is nothing to repeat.
		if body, err := get.SetHeader("Accept", w.accept).DoRaw(r.ctx); err == nil {
			events[w] = event{WatchEvent: metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Raw: body}}}
		}
	}
	return events
}

// awaitWatches lets an informer that has just listed open its watch, so that
// whether the next write is watched is not left to chance.
func (p *process) awaitWatches() {
	r := p.run
	var listed bool
	if r.locked(func() { listed = p.listed }); listed {
		r.idle.await(p.ctx)
		// An error means that the process is dead, which its write will find out.
		_ = r.poll(p.ctx, func() bool { return r.opening == 0 })
		r.locked(func() { p.listed = false })
	}
}

// endGap expires each held watch that has missed a change.
func (r *run) endGap(ctx context.Context) error {
	if err := r.awaitLevel(ctx, func(w *watch) bool { return w.held }); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range slices.Clone(r.watches) {
		if !slices.ContainsFunc(w.queue, event.isChange) {
			w.held, w.queue = false, nil // Only bookmarks are lost.
			continue
		}
		expired, err := w.stream.errorEvent(failure(http.StatusGone, metav1.StatusReasonExpired, "faults: too old resource version"))
		if err != nil {
			return err
		}
		e := &entry{text: describe(w.Request), result: "410 Gone, events dropped"}
		if r.trace = append(r.trace, e); r.hit == nil {
			r.hit = e
		}
		r.expectRewatch(w, laterBackOff)
		w.show(event{WatchEvent: expired})
		w.end()
	}
	return nil
}

// awaitCaches returns once the operator's informers have had the write that
// resulted in obj, unless a fault holds it back.
func (a *attempt) awaitCaches(obj object) {
	r, ctx := a.run, a.process.ctx
	if obj.Name == "" {
		obj.Namespace, obj.Name = a.Namespace, a.Name
	}
	gone, watched := obj.goneAfter(a.Verb), false
	behind := func(w *watch) bool {
		if !a.on(w) || !w.synced {
			return false
		}
		watched = true
		revision, present := w.view[obj.key()]
		return a.Verb == "deletecollection" || (gone && present) || (!gone && revision < obj.revision())
	}
	// The event usually comes at once. If not, a selector may have kept it out,
	// which only a list can tell.
	soon, cancel := context.WithTimeout(ctx, 5*time.Millisecond)
	defer cancel()
	if r.poll(soon, func() bool { return !slices.ContainsFunc(r.watches, behind) }) != nil && r.awaitLevel(ctx, behind) != nil {
		return // The process is dead, or the server is, which settle will report.
	}
	if watched {
		r.idle.await(ctx)
	}
}

// awaitLevel returns once the server has nothing more to tell the chosen
// watches. It calls choose with the lock held.
func (r *run) awaitLevel(ctx context.Context, choose func(*watch) bool) error {
	var watches []*watch
	r.locked(func() { watches = slices.Clone(r.watches) })
	for _, w := range watches {
		var level bool
		r.locked(func() { level = w.ended || !choose(w) })
		for pause := time.Millisecond; !level; pause = min(2*pause, 50*time.Millisecond) {
			listed, _, err := r.server.list(ctx, w.path, w.selectors)
			if apierrors.IsNotFound(err) {
				break // Its CRD or version is gone.
			}
			if err != nil && !apierrors.IsTooManyRequests(err) {
				return err
			}
			r.locked(func() { level = w.ended || !choose(w) || (err == nil && w.synced && maps.Equal(listed, w.view)) })
			if !level {
				if err := sleep(ctx, pause); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
