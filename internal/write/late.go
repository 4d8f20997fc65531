package write

import (
	"context"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
)

// LateStatus is Status for an object that another controller may have taken on. If anyone
// has written the status since before, it only adds the fields that are not stored.
// It costs a read.
func LateStatus(ctx context.Context, c client.Client, before, obj client.Object) (uidpatch.Versions, error) {
	return (&statusWrite{obj: obj, lateSince: before}).run(ctx, c, before)
}

// yield narrows the change to what the status of live leaves room for.
func (s *statusWrite) yield(live *unstructured.Unstructured) error {
	before, err := statusdiff.Of(s.lateSince)
	if err != nil || s.change.Equivalent(before, s.stored) {
		return err
	}
	after, err := statusdiff.Of(s.obj)
	if err != nil {
		return err
	}
	wanted := &unstructured.Unstructured{Object: map[string]any{"status": fill(s.stored, before, after)}}
	s.change, err = statusdiff.Between(live, wanted)
	return err
}

// fill returns stored with the fields that it lacks, and that differ from before to after.
func fill(stored, before, after statusdiff.Tree) statusdiff.Tree {
	out := statusdiff.Tree{}
	maps.Copy(out, stored)
	for key, value := range after {
		inner, isTree := value.(statusdiff.Tree)
		storedInner, storedTree := stored[key].(statusdiff.Tree)
		switch {
		case isTree && storedTree:
			beforeInner, _ := before[key].(statusdiff.Tree)
			out[key] = fill(storedInner, beforeInner, inner)
		case stored[key] == nil && !reflect.DeepEqual(before[key], value):
			out[key] = value
		}
	}
	return out
}
