package app

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/app/internal/schedule"
	"github.com/reconcilekit/reconcilekit/handler"
)

// cleanupUnlessInUse applies a deleted object while it has users, and then cleans it up.
func (a *App[T]) cleanupUnlessInUse(ctx context.Context, r *record[T], obj T, c controls, refs references) stepResult {
	before := r.users
	r.users = ""
	result, asked := a.call(ctx, r, obj, hookInUse, a.askInUse, c)
	switch asked.State {
	case Succeeded:
		return a.cleanup(ctx, r, obj, c)
	case Waiting:
		r.users = asked.Message
	default:
		return stepResult{outcome: neverTerminal(result, asked)}
	}
	if r.users == before && r.schedule.OnlyRecheck() {
		return stepResult{end: schedule.Rechecked}
	}

	var done stepResult
	if !c.unmanaged && !c.paused && !c.canceled {
		done = a.apply(ctx, r, obj, c, refs)
	}
	done.outcome = whileInUse(done.outcome, r.users)
	return done
}

// askInUse is Hooks.InUse as a hook that waits while there are users.
func (a *App[T]) askInUse(ctx context.Context, obj T) (Result, error) {
	users, err := a.hooks.InUse(ctx, obj)
	if err != nil || len(users) == 0 {
		return Result{}, err
	}
	var names []string
	for _, user := range users {
		names = append(names, nameOf(user, obj.GetNamespace()))
	}
	return Result{Waiting: true, Message: "deletion waits for " + enumerate(names)}, nil
}

// whileInUse puts the users in front of what Apply has to say.
func whileInUse(o Outcome, users string) Outcome {
	if o.State == interrupted {
		return o
	}
	if o.State != Succeeded && o.Message != "" {
		users += "; " + o.Message
	}
	if o.Err == nil {
		o.State = Waiting
	}
	o.Reason, o.Message = ReasonInUse, users
	return o
}

// nameOf names ref in the status of an object in namespace.
func nameOf(ref handler.Ref, namespace string) string {
	if ref.Namespace != "" && ref.Namespace != namespace {
		ref.Name = ref.Namespace + "/" + ref.Name
	}
	return strings.TrimSpace(ref.Kind.Kind + " " + ref.Name)
}

// enumerate joins the first few of items, in a fixed order.
func enumerate(items []string) string {
	const most = 5
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
