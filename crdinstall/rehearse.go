package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/plan"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/schemadiff"
	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// rehearse tries the rights that removing a version takes, on one object of each
// namespace. It returns a note on the ownership that the removal cannot keep.
func (u *upgrade) rehearse(ctx context.Context, p *plan.Plan) (note string, err error) {
	migrates, served, target := p.Action == plan.Migrate, p.Live.Spec.Served(), p.Target.Spec
	if len(p.Removed) == 0 || migrates && !u.opts.Migrate {
		return "", nil
	}
	if migrates {
		err = u.writer.MayTrimStoredVersions(ctx)
	}
	if err != nil || len(served) == 0 || !p.Live.EverServed() {
		return "", err
	}

	objects, schema := u.client.Objects(p.Live, served[0]), schemadiff.Of(target, target.Storage())
	converts := p.Live.Spec.HasWebhook() || target.HasWebhook()
	var mu sync.Mutex
	samples, disowned := map[string]*metav1.PartialObjectMetadata{}, sets.New[string]()
	err = objects.EachMetadata(ctx, func(o *metav1.PartialObjectMetadata) error {
		mu.Lock()
		defer mu.Unlock()
		written := migrates
		for _, entry := range o.ManagedFields {
			removed := !target.HasAPIVersion(entry.APIVersion)
			written = written || removed
			if removed && converts {
				for _, path := range schema.Lacks(fieldowner.Parse(entry.FieldsV1)) {
					disowned.Insert(fmt.Sprintf("%s (%s)", entry.Manager, path))
				}
			}
		}
		if written {
			o.ManagedFields, o.Annotations = nil, nil // they may be large
			samples[o.Namespace] = o
		}
		return nil
	})
	if denial, ok := errors.AsType[*apierrors.StatusError](err); ok && migrates && apierrors.IsForbidden(denial) {
		return "", objects.Forbidden("list", denial)
	}
	// The inspection judges a list that is forbidden.
	if err != nil && !errors.Is(err, ErrUninspectable) && (!u.opts.Force || !errors.Is(err, cluster.ErrWebhook)) {
		return "", err
	}
	if disowned.Len() > 0 {
		note = fmt.Sprintf("%s lacks fields that these managers own, so their values have no owner until they are written again: %s",
			target.Storage(), crd.Sample(sets.List(disowned)[:min(disowned.Len(), maxFields)], disowned.Len()))
	}
	if !migrates && u.opts.Force {
		return note, nil
	}
	return note, objects.MayRewrite(ctx, samples)
}
