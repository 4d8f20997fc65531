package crdinstall

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/schemadiff"
)

const maxFields = 100

// judge says what one object would lose. It is called for several at a time.
type judge func(*unstructured.Unstructured) ([]schemadiff.Loss, error)

// tally counts the objects that use each endangered field, in bounded memory.
type tally struct{ uses map[field]FieldUse }

type field struct {
	path    string
	retyped bool
}

// count judges all objects. Each version lists the same ones, so the counts of
// two calls do not add up: the higher one stays.
func (t *tally) count(ctx context.Context, objects cluster.Objects, judge judge) error {
	var mu sync.Mutex
	found := map[field]FieldUse{}
	err := objects.Each(ctx, func(o *unstructured.Unstructured) error {
		losses, err := judge(o)
		fields := map[field]bool{}
		for _, l := range losses {
			fields[field{l.Path, l.Retyped}] = true
		}
		mu.Lock()
		defer mu.Unlock()
		for f := range fields {
			if use, known := found[f]; known || len(found) < maxFields {
				names := append(use.Objects, cluster.NameOf(o))
				slices.Sort(names)
				found[f] = FieldUse{Path: f.path, Retyped: f.retyped, Count: use.Count + 1, Objects: names[:min(len(names), crd.SampleSize)]}
			}
		}
		return err
	})
	for f, use := range t.uses {
		if use.Count >= found[f].Count {
			found[f] = use
		}
	}
	t.uses = found
	return err
}

// err returns a [*DataLossError] if anything was counted.
func (t *tally) err() error {
	if len(t.uses) == 0 {
		return nil
	}
	fields := slices.SortedFunc(maps.Values(t.uses), func(a, b FieldUse) int { return cmp.Compare(a.Path, b.Path) })
	return &DataLossError{Fields: fields[:min(len(fields), maxFields)]}
}
