package write

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// These are exported and documented by package status.
var (
	ErrPruned   = errors.New("the CRD pruned a status field; add it to the schema")
	ErrRejected = errors.New("the server rejected a status field")
)

// maxAmendments bounds the writes that try to get past the schema.
const maxAmendments = 5

// Status is status.Save.
func Status(ctx context.Context, c client.Client, before, obj client.Object) (uidpatch.Versions, error) {
	w := uidpatch.NewWriter(c, before, "status")
	err := save(ctx, w, before, obj)
	if err != nil {
		err = fmt.Errorf("save status of %s: %w", client.ObjectKeyFromObject(before), err)
	}
	return w.Versions(), err
}

func save(ctx context.Context, w *uidpatch.Writer, before, obj client.Object) error {
	switch {
	case before == obj:
		return errors.New("before and obj are one object; pass a deep copy that was taken before the changes")
	case before.GetUID() != obj.GetUID():
		return apierror.ErrReplaced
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
	reply, err := w.Write(ctx, plan)
	for amendments := 0; len(apierror.Causes(err)) > 0; amendments++ {
		amended, dropped := amend(change, stored, err)
		if dropped || !amended || amendments == maxAmendments {
			rejected = errors.Join(rejected, fmt.Errorf("%w: %w", ErrRejected, err))
		}
		if !amended || amendments == maxAmendments {
			return rejected
		}
		reply, err = w.Write(ctx, plan)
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
		advance(obj, reply)
	}
	return rejected
}

// amend adapts change to each objection in the server's refusal.
func amend(change *statusdiff.Change, stored statusdiff.Tree, refusal error) (amended, dropped bool) {
	sent, done := change.Merge(stored), map[string]bool{}
	for _, cause := range apierror.Causes(refusal) {
		if !done[cause.Field] {
			a, d := change.Amend(cause, sent)
			amended, dropped, done[cause.Field] = amended || a, dropped || d, true
		}
	}
	return amended, dropped
}
