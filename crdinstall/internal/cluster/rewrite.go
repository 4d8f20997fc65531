package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// AwaitMark waits until the server's tables have the [crd.MarkColumn] that the
// version of s has, or lack it likewise. Objects that cannot be listed show nothing.
func (s Objects) AwaitMark(ctx context.Context) error {
	_, err := s.client.poll(ctx, time.Second, func(ctx context.Context) (bool, error) {
		p, err := s.page(ctx, asTable, 1, "")
		if errors.Is(err, ErrUninspectable) || errors.Is(err, ErrWebhook) {
			return true, nil
		}
		mark := s.live.Spec.Version(s.version).Mark()
		shown := slices.ContainsFunc(p.Columns, func(c metav1.TableColumnDefinition) bool {
			return c.Name == crd.MarkColumn && (mark == "" || c.Description == mark)
		})
		if err != nil || shown == (mark != "") {
			return true, err
		}
		return false, s.checkCRD(ctx)
	})
	if err != nil {
		return fmt.Errorf("wait for the API server to store objects as %s: %w", s.live.Spec.Storage(), err)
	}
	return nil
}

// Rewrite has the server store every object anew, and says how many were in an
// old version. It also does what [Objects.Relabel] does.
func (s Objects) Rewrite(ctx context.Context, final crd.Spec) (int64, error) {
	var moved atomic.Int64
	err := each(ctx, s.checked(ctx), func(o *metav1.PartialObjectMetadata) error {
		wasOld, err := s.rewrite(ctx, o, final)
		if wasOld {
			moved.Add(1)
		}
		return err
	})
	return moved.Load(), err
}

// Relabel moves the managedFields entries that name a version which final lacks
// to the storage version. One such entry makes every server-side apply to its
// object fail. Other objects are not written.
func (s Objects) Relabel(ctx context.Context, final crd.Spec) error {
	return each(ctx, s.checked(ctx), func(o *metav1.PartialObjectMetadata) (err error) {
		if s.relabeled(o, final) != nil {
			_, err = s.rewrite(ctx, o, final)
		}
		return err
	})
}

// checked lists objects that may be rewritten.
func (s Objects) checked(ctx context.Context) iter.Seq2[*metav1.PartialObjectMetadata, error] {
	return list[metav1.PartialObjectMetadata](ctx, s, asMetadata, s.checkCRD)
}

// checkCRD fails with [ErrChanged] unless the CRD's spec is still that of s. An
// object that was read before this call then holds no field of a later spec, so
// a write that is pinned to its resourceVersion erases none.
func (s Objects) checkCRD(ctx context.Context) error {
	latest, err := get(ctx, s.client, s.client.metadata.Resource(crdResource()), s.live.Name)
	switch {
	case err != nil && !apierror.Gone(err):
		return fmt.Errorf("read the CRD again: %w", err)
	case err != nil || !s.live.HasSpecOf(&crd.Live{ObjectMeta: latest.ObjectMeta}):
		return ErrChanged
	}
	return nil
}

// relabeled returns o's corrected managedFields, or nil if they are correct.
func (s Objects) relabeled(o metav1.Object, final crd.Spec) (entries []metav1.ManagedFieldsEntry) {
	removed := func(entry metav1.ManagedFieldsEntry) bool { return !final.HasAPIVersion(entry.APIVersion) }
	if !slices.ContainsFunc(o.GetManagedFields(), removed) {
		return nil
	}
	for _, entry := range o.GetManagedFields() {
		if removed(entry) {
			entry.APIVersion = final.Group() + "/" + s.live.Spec.Storage()
		}
		// Of two entries that differ only in their fields, the server keeps the last.
		twin := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation && e.Subresource == entry.Subresource && e.APIVersion == entry.APIVersion
		})
		if twin >= 0 {
			both, _ := fieldowner.Parse(entry.FieldsV1).Union(fieldowner.Parse(entries[twin].FieldsV1)).ToJSON() // both came from JSON
			entry.FieldsV1 = metav1.NewFieldsV1(string(both))
			entries = slices.Delete(entries, twin, twin+1)
		}
		entries = append(entries, entry)
	}
	return entries
}

// rewrite sends a patch that changes nothing. The server stores the object
// only if its encoding differs, so a new resourceVersion means that it was in
// an old version. The precondition keeps another's write from looking like that.
//
// Correcting managedFields does change the object, but is not reported: it is
// stored anew either way, and a client that still writes a dropped version
// would keep the passes from ending.
func (s Objects) rewrite(ctx context.Context, o metav1.Object, final crd.Spec) (wasOld bool, err error) {
	for attempt := 1; ; attempt++ {
		entries := s.relabeled(o, final)
		unsure := false // whether an attempt failed that the server may have carried out
		got, writeErr := send(ctx, s.client, func() (*metav1.PartialObjectMetadata, error) {
			got, err := s.metadata(o.GetNamespace()).Patch(ctx, o.GetName(), types.MergePatchType, touch(o, entries), s.client.patchOptions())
			unsure = unsure || apierror.Transient(err)
			return got, err
		})
		if writeErr == nil {
			return wasOld || entries == nil && got.ResourceVersion != o.GetResourceVersion(), nil
		}
		wasOld = wasOld || unsure
		latest, err := s.explain(ctx, o, writeErr)
		switch {
		case errors.Is(err, apierror.ErrGone):
			return wasOld, nil
		case !overtaken(err):
			return wasOld, err
		case attempt >= 3 && s.relabeled(latest, final) == nil:
			return wasOld, nil // each of the others' writes stored it anew
		case attempt == 10:
			return wasOld, fmt.Errorf("rewrite %s: %w; pause its writer", NameOf(o), err)
		}
		if err := s.checkCRD(ctx); err != nil {
			return wasOld, err
		}
		o = latest
	}
}

// RoundTrip returns what o would read as once it is stored in the storage
// version, by a dry run. It returns nil if another writer has come first.
func (s Objects) RoundTrip(ctx context.Context, o metav1.Object) (*unstructured.Unstructured, error) {
	got, err := s.tryRewrite(ctx, o)
	if err == nil {
		return got, nil
	}
	if _, err = s.explain(ctx, o, err); overtaken(err) {
		return nil, nil
	}
	return nil, err
}

func (s Objects) tryRewrite(ctx context.Context, o metav1.Object) (*unstructured.Unstructured, error) {
	return send(ctx, s.client, func() (*unstructured.Unstructured, error) {
		return s.whole(o.GetNamespace()).Patch(ctx, o.GetName(), types.MergePatchType, touch(o, nil), s.client.patchOptions(metav1.DryRunAll))
	})
}

// touch is a patch of nothing but entries, if there are any.
func touch(o metav1.Object, entries []metav1.ManagedFieldsEntry) []byte {
	patch, _ := json.Marshal(metav1.PartialObjectMetadata{ // all of it came from the server
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: o.GetResourceVersion(), ManagedFields: entries},
	})
	return patch
}

// explain is [apierror.Explain], with the object's name and a remedy.
func (s Objects) explain(ctx context.Context, o metav1.Object, writeErr error) (*metav1.PartialObjectMetadata, error) {
	latest, err := apierror.Explain(writeErr, o, func() (*metav1.PartialObjectMetadata, error) {
		return get(ctx, s.client, s.metadata(o.GetNamespace()), o.GetName())
	})
	status, _ := errors.AsType[*apierrors.StatusError](writeErr)
	remedy := "let the write through, or delete the object"
	switch {
	case overtaken(err):
		return latest, err
	case status == nil || apierror.Transient(err) || errors.Is(err, ErrNotServed):
		return nil, fmt.Errorf("rewrite %s: %w", NameOf(o), err)
	case status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces":
		remedy = "create its namespace again, or delete the object"
	case apierrors.IsForbidden(err):
		remedy = "let the write through"
	case len(apierror.Causes(err)) > 0:
		remedy = "correct the object, or delete it"
	}
	return nil, fmt.Errorf("rewrite %s: %w; %s", NameOf(o), err, remedy)
}
