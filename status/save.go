package status

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

var (
	// ErrGone means that the object no longer exists. Such an error also
	// satisfies apierrors.IsNotFound. It is the same value as finalizer.ErrGone.
	ErrGone = uidpatch.ErrGone
	// ErrReplaced means that the object was deleted and another has its name.
	// It is the same value as finalizer.ErrReplaced.
	ErrReplaced = uidpatch.ErrReplaced
	// ErrNoSubresource means that the object exists but /status does not. The
	// server calls that "not found"; this error does not, so that it cannot be
	// ignored by mistake.
	ErrNoSubresource = uidpatch.ErrNoSubresource
	// ErrPruned means that the server dropped the fields that the error names.
	ErrPruned = errors.New("the CRD pruned a status field; add it to the schema")
	// ErrRejected means that the server refused the fields that the error names.
	// The rest is saved, unless the objection was to the status as a whole.
	ErrRejected = errors.New("the server rejected a status field")
)

// maxAmendments bounds the writes that try to get past the schema.
const maxAmendments = 5

// Save writes the difference between the statuses of before, a copy that was
// taken before the changes, and obj.
//
// It changes only the resourceVersion of obj, and that only if nobody else
// wrote since obj was read, so a later Update cannot erase such a write. To
// save again, take a new copy first.
func Save[T client.Object](ctx context.Context, c client.Client, before, obj T) error {
	if err := save(ctx, c, before, obj); err != nil {
		return fmt.Errorf("save status of %s: %w", client.ObjectKeyFromObject(before), err)
	}
	return nil
}

func save(ctx context.Context, c client.Client, before, obj client.Object) error {
	switch {
	case before == obj:
		return errors.New("before and obj are one object; pass a deep copy that was taken before the changes")
	case before.GetUID() != obj.GetUID():
		return ErrReplaced
	case statusdiff.Identical(before, obj) && statusdiff.Has(obj):
		return nil
	}
	change, err := statusdiff.Between(before, obj)
	if err != nil {
		return err
	}
	stored, raced := change.Assumed(), false
	plan := func(live *unstructured.Unstructured) (_ []uidpatch.Op, err error) {
		if live != nil {
			raced = raced || live.GetResourceVersion() != obj.GetResourceVersion()
			stored, err = statusdiff.Of(live)
		}
		return change.Patch(stored), err
	}

	var rejected error
	reply, err := uidpatch.Write(ctx, c, before, "status", plan)
	for amendments := 0; len(uidpatch.Causes(err)) > 0; amendments++ {
		amended, dropped := amend(change, stored, err)
		if dropped || !amended || amendments == maxAmendments {
			rejected = errors.Join(rejected, fmt.Errorf("%w: %w", ErrRejected, err))
		}
		if !amended || amendments == maxAmendments {
			return rejected
		}
		reply, err = uidpatch.Write(ctx, c, before, "status", plan)
	}
	if err != nil || reply == nil {
		return errors.Join(err, rejected)
	}

	sent := change.Merge(stored)
	saved, err := statusdiff.Of(reply)
	if err != nil {
		return errors.Join(err, rejected)
	}
	if fields := statusdiff.Pruned(stored, sent, saved); len(fields) > 0 {
		return errors.Join(fmt.Errorf("%s: %w", strings.Join(fields, ", "), ErrPruned), rejected)
	}
	if !raced && statusdiff.Equivalent(sent, saved) {
		uidpatch.Advance(obj, reply)
	}
	return rejected
}

// amend adapts change to each objection in the server's refusal.
func amend(change *statusdiff.Change, stored statusdiff.Tree, refusal error) (amended, dropped bool) {
	sent, done := change.Merge(stored), map[string]bool{}
	for _, cause := range uidpatch.Causes(refusal) {
		if !done[cause.Field] {
			a, d := change.Amend(cause, sent)
			amended, dropped, done[cause.Field] = amended || a, dropped || d, true
		}
	}
	return amended, dropped
}
