package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

const maxPasses = 10

// migrate empties the dropped versions, and takes them off storedVersions. It
// keeps no record of its progress: each step is harmless when done again.
func (r *run) migrate(ctx context.Context, p *plan, write func(*request) (*liveCRD, error)) error {
	live, bridge := p.live, p.bridge()
	if !equal(outline(live.Labels, live.Annotations, live.Finalizers, live.Spec), outline(p.labels, p.annotations, p.finalizers, bridge)) {
		var err error
		if live, err = write(p.write(bridge)); err != nil {
			return err
		}
	}
	if err := r.awaitServed(ctx, live); err != nil {
		return err
	}
	// A server goes on writing the old version for a while after its discovery
	// shows the new one.
	if err := sleep(ctx, r.opts.SettleTime); err != nil {
		return fmt.Errorf("migration interrupted; apply again to finish it: %w", err)
	}
	// A field may have come into use between the first look and the move.
	moved := newPlan(p.manifest, live, r.opts)
	if err := r.inspect(ctx, moved); err != nil {
		return err
	}
	if len(moved.serveFirst) > 0 {
		return errStale
	}
	if err := r.rewriteAll(ctx, live, p.spec); err != nil {
		return fmt.Errorf("migration stopped with %s still in status.storedVersions; apply again to finish it: %w", p.dropped[0], err)
	}

	latest, err := r.client.getCRD(ctx, live.Name)
	if err != nil {
		return err
	}
	// If the spec changed, storage may have moved back and forth meanwhile.
	if latest == nil || latest.UID != live.UID || latest.Generation != live.Generation {
		return errStale
	}
	_, err = write(&request{method: http.MethodPatch, path: crdPath + "/" + live.Name + "/status", body: object{
		"metadata": object{"resourceVersion": latest.ResourceVersion},
		"status":   object{"storedVersions": []string{live.Spec.storage()}},
	}})
	return err
}

// rewriteAll rewrites every object until a whole pass changes none. The first
// pass does not count as that one: a lagging server changes none either.
func (r *run) rewriteAll(ctx context.Context, live *liveCRD, final spec) error {
	for pass := 1; pass <= maxPasses; pass++ {
		var changed atomic.Int64
		err := eachPage(ctx, r.client, live.Spec, live.Spec.storage(), acceptMetadataList, func(objects []metav1.PartialObjectMetadata) error {
			errs := make([]error, len(objects))
			var failed atomic.Bool
			inParallel(len(objects), maxInFlight, func(i int) {
				if failed.Load() {
					return
				}
				wrote, err := r.rewrite(ctx, final, &objects[i])
				if wrote {
					changed.Add(1)
				}
				if err != nil {
					errs[i] = fmt.Errorf("rewrite %s: %w", objectName(objects[i].Namespace, objects[i].Name), err)
					failed.Store(true)
				}
			})
			return errors.Join(errs...)
		})
		if err != nil {
			return err
		}
		logr.FromContextOrDiscard(ctx).Info("Migration pass done", "crd", live.Name, "pass", pass, "rewritten", changed.Load())
		if pass > 1 && changed.Load() == 0 {
			return nil
		}
	}
	return fmt.Errorf("objects still change after %d passes; look for an admission webhook that alters them on every write", maxPasses)
}

// rewrite sends a patch that changes nothing. The server stores the object
// only if its encoding differs, so a new resourceVersion means that it was in
// an old version. The precondition keeps another's write from looking like that.
//
// Correcting managedFields does change the object, but is not reported: it is
// stored anew either way, and a client that still writes a dropped version
// would keep the passes from ending.
func (r *run) rewrite(ctx context.Context, s spec, o *metav1.PartialObjectMetadata) (changed bool, err error) {
	path := objectPath(s, s.storage(), o.Namespace, o.Name)
	for range 3 {
		meta := object{"resourceVersion": o.ResourceVersion}
		relabeled := relabel(o.ManagedFields, s)
		if relabeled {
			meta["managedFields"] = o.ManagedFields
		}
		req := &request{method: http.MethodPatch, path: path, accept: acceptMetadata, body: object{"metadata": meta}}
		var got *metav1.PartialObjectMetadata
		got, err = send[metav1.PartialObjectMetadata](ctx, r.client, req)
		if err == nil {
			return changed || !relabeled && got.ResourceVersion != o.ResourceVersion, nil
		}
		if !apierrors.IsConflict(err) {
			break
		}
		changed = changed || req.unsure
		if o, err = send[metav1.PartialObjectMetadata](ctx, r.client, &request{path: path, accept: acceptMetadata}); err != nil {
			break
		}
	}
	// No error is left if others wrote the object three times, which stored it anew.
	if apirequest.ObjectGone(err) {
		return changed, nil
	}
	return changed, staleIfRaced(err)
}

// relabel moves the entries that name a version which s lacks to its storage
// version. One such entry makes every server-side apply to the object fail.
func relabel(entries []metav1.ManagedFieldsEntry, s spec) (moved bool) {
	for i, entry := range entries {
		if s.version(strings.TrimPrefix(entry.APIVersion, s.group()+"/")) == nil {
			entries[i].APIVersion, moved = s.group()+"/"+s.storage(), true
		}
	}
	return moved
}
