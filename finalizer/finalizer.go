package finalizer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

var (
	// ErrReplaced means that the object was deleted and another has its name.
	// It is the same value as status.ErrReplaced.
	ErrReplaced = uidpatch.ErrReplaced
	// ErrGone means that Add found no object. Such an error also satisfies
	// apierrors.IsNotFound. It is the same value as status.ErrGone.
	ErrGone = uidpatch.ErrGone
	// ErrDeleting means that Add came too late, so no clean-up would follow:
	// do not start the work.
	ErrDeleting = errors.New("the object is being deleted")
)

const list = "/metadata/finalizers"

// Has reports whether obj holds name or one of its former names.
func Has(obj metav1.Object, name string, former ...string) bool {
	return slices.ContainsFunc(obj.GetFinalizers(), func(f string) bool { return f == name || slices.Contains(former, f) })
}

// Add makes sure that obj holds name, in place of any former names. When it
// returns nil, deletion waits for [Remove].
//
// The server accepts no new name on an object that is being deleted. If that
// holds name or a former name it is left as it is; otherwise the error is
// [ErrDeleting].
func Add(ctx context.Context, c client.Client, obj client.Object, name string, former ...string) error {
	_, err := write(ctx, c, obj, func(seen metav1.Object) ([]string, []uidpatch.Op, error) { return planAdd(seen, name, former) })
	if err != nil {
		return fmt.Errorf("add finalizer %s to %s: %w", name, client.ObjectKeyFromObject(obj), err)
	}
	return nil
}

// Remove takes name and its former names off obj. An object that is gone
// counts as success.
func Remove(ctx context.Context, c client.Client, obj client.Object, name string, former ...string) error {
	ours := func(f string) bool { return f == name || slices.Contains(former, f) }
	// The reply can show a name of ours that a stale copy did not.
	for range len(former) + 2 {
		wrote, err := write(ctx, c, obj, func(seen metav1.Object) ([]string, []uidpatch.Op, error) {
			return slices.DeleteFunc(slices.Clone(seen.GetFinalizers()), ours), planRemove(seen, ours), nil
		})
		if errors.Is(err, ErrGone) {
			obj.SetFinalizers(slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), ours))
		} else if err != nil {
			return fmt.Errorf("remove finalizer %s from %s: %w", name, client.ObjectKeyFromObject(obj), err)
		}
		if !wrote {
			break
		}
	}
	return nil
}

// planAdd tests the whole list, because the server would store a name twice.
func planAdd(seen metav1.Object, name string, former []string) ([]string, []uidpatch.Op, error) {
	have := seen.GetFinalizers()
	if seen.GetDeletionTimestamp() != nil {
		if Has(seen, name, former...) {
			return have, nil, nil
		}
		return nil, nil, ErrDeleting
	}
	var want []string
	for _, f := range have {
		if f != name && !slices.Contains(former, f) {
			want = append(want, f)
		} else if !slices.Contains(want, name) {
			want = append(want, name)
		}
	}
	if !slices.Contains(want, name) {
		want = append(want, name)
	}
	if slices.Equal(have, want) {
		return have, nil, nil
	}
	if problems := validation.IsQualifiedName(name); len(problems) > 0 {
		return nil, nil, fmt.Errorf("invalid name: %s", strings.Join(problems, "; "))
	}
	if len(have) == 0 {
		have = nil // null, which matches an absent list
	}
	return want, []uidpatch.Op{uidpatch.Test("/metadata/deletionTimestamp", nil), uidpatch.Test(list, have), uidpatch.Add(list, want)}, nil
}

// planRemove tests only our entries, so a finalizer that was appended meanwhile
// costs no retry.
func planRemove(seen metav1.Object, ours func(string) bool) []uidpatch.Op {
	var ops []uidpatch.Op
	for i, f := range slices.Backward(seen.GetFinalizers()) {
		if ours(f) {
			entry := list + "/" + strconv.Itoa(i)
			ops = append(ops, uidpatch.Test(entry, f), uidpatch.Remove(entry))
		}
	}
	return ops
}

// write carries out a plan, which gives the list that it expects afterwards and
// the way there, and refreshes obj.
func write(ctx context.Context, c client.Client, obj client.Object, plan func(seen metav1.Object) ([]string, []uidpatch.Op, error)) (wrote bool, err error) {
	var want []string
	raced := false
	reply, err := uidpatch.Write(ctx, c, obj, "", func(live *unstructured.Unstructured) (ops []uidpatch.Op, err error) {
		var seen metav1.Object = obj
		if raced = live != nil; raced {
			seen = live
		}
		want, ops, err = plan(seen)
		return ops, err
	})
	if err != nil {
		return false, err
	}
	if reply == nil {
		if raced {
			obj.SetFinalizers(want)
		}
		return false, nil
	}
	obj.SetFinalizers(want)
	if !raced && knowsStatus(obj, reply) {
		uidpatch.Advance(obj, reply)
	}
	obj.SetFinalizers(reply.GetFinalizers())
	return true, nil
}

// knowsStatus reports whether obj has missed no write to the status: either it
// equals the stored one, or nobody has ever written that.
func knowsStatus(obj, reply client.Object) bool {
	written := func(o client.Object) bool {
		return slices.ContainsFunc(o.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" })
	}
	return statusdiff.Identical(obj, reply) || len(reply.GetManagedFields()) > 0 && !written(reply) && !written(obj)
}
