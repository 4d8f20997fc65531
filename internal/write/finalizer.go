// Package write holds the writes of packages finalizer and status, which
// document them. Here they also return the resourceVersions that the server
// showed, even beside an error, so that app can tell its own writes from others'.
package write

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

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// ErrDeleting is exported and documented by package finalizer.
var ErrDeleting = errors.New("the object is being deleted")

const finalizersPath = "/metadata/finalizers"

// AddFinalizer is finalizer.Add.
func AddFinalizer(ctx context.Context, c client.Client, obj client.Object, name string, former ...string) (uidpatch.Versions, error) {
	w := uidpatch.NewWriter(c, obj, "")
	_, err := patchFinalizers(ctx, w, obj, func(seen metav1.Object) ([]string, []uidpatch.Op, error) { return planAdd(seen, name, former) })
	if err != nil {
		err = fmt.Errorf("add finalizer %s to %s: %w", name, client.ObjectKeyFromObject(obj), err)
	}
	return w.Versions(), err
}

// RemoveFinalizer is finalizer.Remove.
func RemoveFinalizer(ctx context.Context, c client.Client, obj client.Object, name string, former ...string) (uidpatch.Versions, error) {
	w, ours := uidpatch.NewWriter(c, obj, ""), named(name, former)
	// The reply can show a name of ours that a stale copy did not.
	for range len(former) + 2 {
		wrote, err := patchFinalizers(ctx, w, obj, func(seen metav1.Object) ([]string, []uidpatch.Op, error) {
			return slices.DeleteFunc(slices.Clone(seen.GetFinalizers()), ours), planRemove(seen, ours), nil
		})
		if errors.Is(err, apierror.ErrGone) {
			obj.SetFinalizers(slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), ours))
		} else if err != nil {
			return w.Versions(), fmt.Errorf("remove finalizer %s from %s: %w", name, client.ObjectKeyFromObject(obj), err)
		}
		if !wrote {
			break
		}
	}
	return w.Versions(), nil
}

func named(name string, former []string) func(string) bool {
	return func(f string) bool { return f == name || slices.Contains(former, f) }
}

// planAdd tests the whole list, because the server would store a name twice.
func planAdd(seen metav1.Object, name string, former []string) ([]string, []uidpatch.Op, error) {
	have := seen.GetFinalizers()
	if seen.GetDeletionTimestamp() != nil {
		if slices.ContainsFunc(have, named(name, former)) {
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
	return want, []uidpatch.Op{uidpatch.Test("/metadata/deletionTimestamp", nil), uidpatch.Test(finalizersPath, have), uidpatch.Add(finalizersPath, want)}, nil
}

// planRemove tests only our entries, so a finalizer that was appended meanwhile
// costs no retry.
func planRemove(seen metav1.Object, ours func(string) bool) []uidpatch.Op {
	var ops []uidpatch.Op
	for i, f := range slices.Backward(seen.GetFinalizers()) {
		if ours(f) {
			entry := finalizersPath + "/" + strconv.Itoa(i)
			ops = append(ops, uidpatch.Test(entry, f), uidpatch.Remove(entry))
		}
	}
	return ops
}

// patchFinalizers carries out a plan, which gives the list that it expects afterwards and
// the way there, and refreshes obj.
func patchFinalizers(ctx context.Context, w *uidpatch.Writer, obj client.Object, plan func(seen metav1.Object) ([]string, []uidpatch.Op, error)) (wrote bool, err error) {
	var want []string
	raced := false
	reply, err := w.Write(ctx, func(live *unstructured.Unstructured) (ops []uidpatch.Op, err error) {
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
		advance(obj, reply)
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
