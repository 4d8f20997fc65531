package children

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// isDryRun reports whether c makes each write a dry run. A client has no method for
// that. It sends nothing, since the client refuses a patch of an object with no name.
func isDryRun(c client.Client, kind schema.GroupVersionKind) bool {
	spy := &optionSpy{seen: &client.PatchOptions{}}
	_ = c.Patch(context.Background(), emptyLike(&metav1.PartialObjectMetadata{}, kind), client.RawPatch(types.MergePatchType, nil),
		spy, client.DisableReadYourWritesConsistency)
	return len(spy.seen.DryRun) > 0
}

// optionSpy is an option that keeps the struct into which all options go.
type optionSpy struct{ seen *client.PatchOptions }

func (s *optionSpy) ApplyToPatch(opts *client.PatchOptions) { s.seen = opts }
