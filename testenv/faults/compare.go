package faults

import (
	"context"
	"errors"
	"fmt"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// stored enters a write that was sent at the given revision, and reports whether
// it changed anything.
func (r *run) stored(w acceptedWrite, sentAt uint64) bool {
	changed := r.ledger.enter(w, sentAt, r.ignores(w.Resource))
	// The reply will not do for the history: it may be protobuf, or only metadata.
	if changed && r.history != nil && !w.isQuestion() {
		if err := r.observe(r.ctx, w.id(), w.path); err != nil {
			r.trace.Note(err.Error()) // If it lasts, the snapshot fails.
		}
	}
	return changed
}

func (r *run) observe(ctx context.Context, id state.ID, path string) error {
	if id.Name == "" || r.ignores(id.Resource) {
		return nil
	}
	body, err := r.server.GetJSON(ctx, path)
	if err != nil {
		return fmt.Errorf("read %s: %w", id, err)
	}
	return r.history.Observe(id, body)
}

// snapshot reads each object that the test or the operator has written.
func (r *run) snapshot(ctx context.Context) (*state.Snapshot, error) {
	for _, o := range r.ledger.written() {
		if err := r.observe(ctx, o.id, o.path); err != nil {
			return nil, err
		}
	}
	return new(r.history.Snapshot()), nil
}

// compare is the check of a step that has none.
func (r *run) compare(ctx context.Context, want *state.Expected, finishedLast bool) error {
	if want == nil {
		return errors.New("the runs without faults had no such step without a Check; return the same steps each time")
	}
	got, err := r.snapshot(ctx)
	if err != nil {
		return err
	}
	return want.Compare(*got, finishedLast)
}
