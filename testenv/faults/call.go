package faults

import (
	"context"
	"errors"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// Call makes do, a change to something outside the API server, a fault point
// like a write: the operator can crash on either side of it, it can fail, and its
// reply can be lost. A crashed operator's do is not run. Wrap each method of a
// fake external store that changes it.
//
// The context must be, or derive from, the one that [Scenario.Operator] was
// given, since it tells a crashed operator from its successor. The one that a
// manager passes to Reconcile does not, unless its BaseContext says so.
func Call(ctx context.Context, name string, do func() error) error {
	p, ok := ctx.Value(processKey{}).(*process)
	if !ok {
		return errors.New("faults: Call needs the context that Scenario.Operator was given")
	}
	r := p.run
	a, err := p.begin(apirequest.Request{Verb: verbCall, Name: name})
	if err != nil {
		return err
	}
	defer a.end()
	if err := a.before(); err != nil {
		return err
	}
	if err := do(); err != nil {
		r.locked(func() { a.fail(err.Error()) })
		return err
	}
	r.locked(func() {
		a.entry.result = "ok"
		a.changed(write{Request: a.Request})
	})
	return a.after()
}
