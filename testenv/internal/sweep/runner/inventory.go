package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// Snapshot reads each object that the test or the operator has written.
func (r *Run) Snapshot(ctx context.Context) (*state.Snapshot, error) {
	for _, w := range r.objects.all() {
		if err := r.objects.observe(ctx, w); err != nil {
			return nil, err
		}
	}
	return new(r.objects.history.Snapshot()), nil
}

// inventory knows the objects that a run wrote.
type inventory struct {
	run     *Run
	history *state.History

	mu sync.Mutex
	// first has the first write to each object. It is Created if the run made the object.
	first []Write
	// revision is the highest resourceVersion seen.
	revision uint64
}

func (v *inventory) latestRevision() uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.revision
}

func (v *inventory) seeRevision(revision uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.revision = max(v.revision, revision)
}

func (v *inventory) readRevision(ctx context.Context) error {
	revision, err := v.run.Server.Revision(ctx)
	v.seeRevision(revision)
	return err
}

// enter takes a write that the server accepted, and sets w.Changed. A reply with
// a revision that was known before the write shows that it had no effect.
func (v *inventory) enter(w *Write, before uint64) {
	revision := w.Object.Revision()
	w.accepted, w.Changed = true, w.Gone() || revision == 0 || revision > before
	// An eviction stores nothing, but it changes the object that it names.
	if !w.Changed || (!w.Stored() && w.Subresource == "") {
		return
	}
	v.seeRevision(revision)
	first := v.add(*w)
	if v.follows(*w) && w.Subresource == "" {
		v.history.ObserveUID(w.ID(), w.Object.UID)
		if w.Created {
			v.history.ObserveCreation(w.ID())
		}
		if w.Gone() {
			v.history.ObserveUID(w.ID(), "")
		}
	}
	// The reply will not do for the history: it may be protobuf, or only metadata.
	if err := v.observe(v.run.ctx, first); err != nil {
		v.run.Trace.Note(err.Error()) // If the error lasts, the snapshot fails.
	}
}

// add returns the object's entry. It leaves out objects of an ignored resource that the run did not make.
func (v *inventory) add(w Write) Write {
	v.mu.Lock()
	defer v.mu.Unlock()
	w.Created = w.Created && w.Subresource == ""
	i := slices.IndexFunc(v.first, func(first Write) bool { return first.ID() == w.ID() })
	switch {
	case i >= 0:
		v.first[i].Path = w.Path // Its old version may no longer be served.
		return v.first[i]
	case w.Created || !v.run.ignores(w.Resource):
		v.first = append(v.first, w)
	}
	return w
}

func (v *inventory) all() []Write {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.first)
}

func (v *inventory) follows(w Write) bool { return w.ID().Name != "" && !v.run.ignores(w.Resource) }

func (v *inventory) observe(ctx context.Context, w Write) error {
	if !v.follows(w) {
		return nil
	}
	body, err := v.run.Server.GetJSON(ctx, cmp.Or(w.testPath, w.Path))
	if err == nil && body == nil && w.testPath != "" && w.testPath != w.Path {
		body, err = v.run.Server.GetJSON(ctx, w.Path)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", w.ID(), err)
	}
	return v.history.Observe(w.ID(), body)
}

// removeAll restores the server to its state before the run, or says that it cannot.
func (v *inventory) removeAll(ctx context.Context) error {
	srv, objects := v.run.Server, v.all()
	if slices.ContainsFunc(objects, func(w Write) bool { return !w.Created && !srv.IsNewDependent(w.ID()) }) {
		return errors.New("the run changed an object that Setup made")
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	purge := func(namespaces bool) error {
		for _, w := range slices.Backward(objects) {
			if w.Created && (w.Resource == "namespaces") == namespaces {
				if err := srv.Purge(ctx, w.Resource, w.Path); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err := purge(false)
	if err == nil && slices.ContainsFunc(objects, func(w Write) bool { return w.Group == "apps" || w.Group == "batch" || !w.Created }) {
		err = srv.PurgeDependents(ctx)
	}
	if err != nil {
		return err
	}
	return purge(true) // last, since nothing in a namespace that is gone can lose its finalizer
}
