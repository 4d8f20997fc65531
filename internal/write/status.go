package write

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// These are exported and documented by package status.
var (
	ErrPruned      = errors.New("the CRD pruned a status field; add it to the schema of each version, and check that no conversion webhook or mutating webhook drops it")
	ErrRejected    = errors.New("the server rejected a status field")
	ErrListChanged = errors.New("the list has changed since it was read, and has no keys by which to match its items; read the object again")
)

// ErrRewritten is an error of [ExactStatus].
var ErrRewritten = errors.New("the server stored another value than was sent; look for a mutating or conversion webhook")

const (
	// maxAmendments bounds the writes that try to get past the server's objections.
	maxAmendments = 10
	// maxOperations is the server's limit for a JSON patch, less the test of the UID.
	maxOperations = 10000 - 1
	// maxNames bounds the fields that one error names.
	maxNames = 20
)

// StatusFunc is [Status] or one of its variants.
type StatusFunc func(ctx context.Context, c client.Client, before, obj client.Object) (uidpatch.Versions, error)

// Status is status.Save.
func Status(ctx context.Context, c client.Client, before, obj client.Object) (uidpatch.Versions, error) {
	return (&statusWrite{obj: obj}).run(ctx, c, before)
}

// ExactStatus is Status that also fails if the server has rewritten a changed value.
func ExactStatus(ctx context.Context, c client.Client, before, obj client.Object) (uidpatch.Versions, error) {
	return (&statusWrite{obj: obj, exact: true}).run(ctx, c, before)
}

// statusWrite is one call of Status.
type statusWrite struct {
	writer    *uidpatch.Writer
	obj       client.Object
	exact     bool
	lateSince client.Object // nil unless this is LateStatus
	change    *statusdiff.Change
	stored    statusdiff.Tree // what the server has, as far as we know
	raced     bool            // somebody else wrote since obj was read
	rejected  error           // names what was given up to save the rest
}

func (s *statusWrite) run(ctx context.Context, c client.Client, before client.Object) (uidpatch.Versions, error) {
	s.writer = uidpatch.NewWriter(c, before, "status")
	err := s.save(ctx, before)
	if err != nil {
		err = fmt.Errorf("save status of %s: %w", client.ObjectKeyFromObject(before), err)
	}
	return s.writer.Versions(), err
}

func (s *statusWrite) save(ctx context.Context, before client.Object) (err error) {
	switch {
	case before == s.obj:
		return errors.New("before and obj are one object; pass a deep copy that was taken before the changes")
	case before.GetUID() != s.obj.GetUID():
		return apierror.ErrReplaced
	case statusdiff.Identical(before, s.obj) && statusdiff.Has(s.obj):
		return nil
	}
	if s.change, err = statusdiff.Between(before, s.obj); err != nil {
		return err
	}
	s.stored = s.change.Assumed()
	reply, err := s.write(ctx)
	if err == nil && reply != nil {
		err = s.check(ctx, reply)
	}
	if err == nil || errors.Is(err, ErrPruned) { // the rest is saved
		err = errors.Join(s.conflict(), err)
	}
	return errors.Join(err, s.rejected)
}

// conflict names the lists that were left as stored.
func (s *statusWrite) conflict() error {
	lists := s.change.Conflicts(s.stored)
	if len(lists) == 0 {
		return nil
	}
	conflict := apierrors.NewConflict(schema.GroupResource{Resource: "object"}, s.obj.GetName(), errors.New(names(lists)))
	return fmt.Errorf("%w: %w", conflict, ErrListChanged)
}

// write patches the status, without the fields that the server objects to.
func (s *statusWrite) write(ctx context.Context) (client.Object, error) {
	for amendments := 0; ; amendments++ {
		reply, err := s.writer.Write(ctx, func(live *unstructured.Unstructured) ([]uidpatch.Op, error) { return s.plan(ctx, live) })
		causes := apierror.Causes(err)
		if len(causes) == 0 && !apierror.TooLarge(err) {
			return reply, err
		}
		amended, dropped := s.change.Amend(s.stored, causes)
		if len(causes) == 0 {
			dropped = []string{s.change.DropLargest()}
			amended = dropped[0] != ""
		}
		if !amended || amendments == maxAmendments {
			return nil, fmt.Errorf("%w, and nothing is saved: %w", ErrRejected, err)
		}
		if len(dropped) > 0 {
			s.rejected = errors.Join(s.rejected, fmt.Errorf("%s: %w: %w", names(dropped), ErrRejected, err))
		}
	}
}

func (s *statusWrite) plan(ctx context.Context, live *unstructured.Unstructured) (_ []uidpatch.Op, err error) {
	if live != nil {
		s.raced = s.raced || live.GetResourceVersion() != s.obj.GetResourceVersion()
		if s.stored, err = s.change.Stored(live); err != nil {
			return nil, err
		}
	}
	late := s.lateSince != nil
	if late && live != nil {
		if err = s.yield(live); err != nil {
			return nil, err
		}
	}
	ops := s.change.Patch(s.stored)
	if len(ops) == 0 || len(ops) <= maxOperations && !late {
		return ops, nil
	}
	// Replace the whole status. Only a live read shows all of it, and only a lock keeps it.
	if live == nil {
		if live, err = s.writer.Read(ctx); err != nil {
			return nil, err
		}
		return s.plan(ctx, live)
	}
	return []uidpatch.Op{
		uidpatch.Test("/metadata/resourceVersion", live.GetResourceVersion()),
		uidpatch.Add("/status", s.change.Merge(s.stored)),
	}, nil
}

// check compares the server's reply with what was sent.
func (s *statusWrite) check(ctx context.Context, reply client.Object) error {
	sent := s.change.Merge(s.stored)
	saved, err := s.change.Stored(reply)
	if err != nil {
		return err
	}
	pruned := s.change.Pruned(s.stored, sent, saved)
	var changed []string
	if s.exact {
		changed = rewritten("status", s.stored, sent, saved)
	}
	// A patch that only edits a condition does not notice a second one of its type.
	if statusdiff.Duplicates(saved) > statusdiff.Duplicates(sent) {
		s.stored, s.raced = saved, true
		if _, err := s.write(ctx); err != nil {
			return err
		}
	}
	if len(pruned) > 0 {
		return fmt.Errorf("%s: %w", names(pruned), ErrPruned)
	}
	if len(changed) > 0 {
		return fmt.Errorf("%s: %w", names(changed), ErrRewritten)
	}
	if !s.raced && s.change.Equivalent(sent, saved) {
		advance(s.obj, reply)
	}
	return nil
}

func names(fields []string) string {
	if len(fields) > maxNames {
		return fmt.Sprintf("%s and %d more", names(fields[:maxNames]), len(fields)-maxNames)
	}
	return strings.Join(fields, ", ")
}
