package crdinstall

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
)

// Action is what was done to a CRD or, in a dry run, what would be.
type Action string

// The actions of Apply and Delete.
const (
	Created   Action = "created"
	Updated   Action = "updated"
	Migrated  Action = "migrated" // updated, with its objects rewritten
	Unchanged Action = "unchanged"
	Yielded   Action = "yielded" // left alone, since it is of a newer release
	Deleted   Action = "deleted"
	Absent    Action = "absent"  // there was nothing to delete
	Failed    Action = "failed"  // see Result.Err
	Skipped   Action = "skipped" // not tried, because another CRD failed its checks
)

// Result is the outcome for one CRD.
type Result struct {
	// Name is the CRD's.
	Name   string
	Action Action
	// Release is what the CRD recorded before the call, if anything.
	Release string
	// Changes holds the first few paths at which the live CRD differed.
	Changes []string
	// Err is set if Action is Failed.
	Err error
}

// twoPhases checks every CRD, and carries out the plans only if all pass.
// Check says what would happen. Act turns that into what did.
func (r *run) twoPhases(ctx context.Context, check func(i int) (Result, error), act func(i int, planned Result) (Result, error)) ([]Result, error) {
	n := len(r.set.crds)
	planned := make([]Result, n)
	inParallel(n, maxInFlight, func(i int) {
		var err error
		if planned[i], err = check(i); err != nil {
			r.finish(ctx, i, planned[i], err)
		}
	})
	switch {
	case r.err() != nil || r.opts.DryRun:
		refused := r.err() != nil
		for i, result := range planned {
			if refused && result.Action != Unchanged && result.Action != Yielded && result.Action != Absent {
				result.Action = Skipped
			}
			if r.results[i].Err == nil {
				r.finish(ctx, i, result, nil)
			}
		}
	default:
		// The client bounds the requests, and one CRD's wait must not hold up another.
		inParallel(n, n, func(i int) {
			result, err := act(i, planned[i])
			r.finish(ctx, i, result, err)
		})
	}
	return r.results, r.err()
}

func (r *run) finish(ctx context.Context, i int, result Result, err error) {
	result.Name = r.set.crds[i].name
	if err != nil {
		result.Action, result.Err = Failed, err
	}
	level := 0
	if result.Action == Unchanged || result.Action == Absent || result.Action == Failed {
		level = 1
	}
	logr.FromContextOrDiscard(ctx).V(level).Info("CRD "+string(result.Action), "crd", result.Name, "liveRelease", result.Release, "dryRun", r.opts.DryRun)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.results[i] = result
	if r.opts.Progress != nil {
		r.opts.Progress(result)
	}
}

func (r *run) err() error {
	var errs []error
	for _, result := range r.results {
		if result.Err != nil {
			errs = append(errs, fmt.Errorf("CRD %s: %w", result.Name, result.Err))
		}
	}
	return errors.Join(errs...)
}
