package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
)

// marks are the labels of a copy. Copies are found by these and not through the
// status, which a crash can lose. An owner reference cannot cross namespaces.
func marks(m *v1alpha1.Mirror) map[string]string {
	return map[string]string{v1alpha1.OwnerLabel: string(m.UID)}
}

// findCopies returns the copies that belong in namespaces, by namespace, and
// all the others.
func (r reconciler) findCopies(ctx context.Context, m *v1alpha1.Mirror, namespaces []string) (wanted map[string]*corev1.Secret, unwanted []*corev1.Secret, err error) {
	var all corev1.SecretList
	if err := r.live.List(ctx, &all, client.MatchingLabels(marks(m))); err != nil {
		return nil, nil, err
	}
	wanted = map[string]*corev1.Secret{}
	for _, s := range all.Items {
		if s.Name == m.Spec.SecretName && slices.Contains(namespaces, s.Namespace) {
			wanted[s.Namespace] = &s
		} else {
			unwanted = append(unwanted, &s)
		}
	}
	return wanted, unwanted, nil
}

// write makes the copy in namespace equal to source. Existing is our copy
// there, if any. Somebody else's Secret gives AlreadyExists.
func (r reconciler) write(ctx context.Context, m *v1alpha1.Mirror, source *corev1.Secret, namespace string, existing *corev1.Secret) error {
	switch {
	case existing == nil:
	case existing.Type == source.Type && maps.EqualFunc(existing.Data, source.Data, bytes.Equal):
		return nil
	case existing.Type == source.Type && (existing.Immutable == nil || !*existing.Immutable):
		existing.Data = source.Data
		return r.client.Update(ctx, existing)
	default: // the server refuses to change it in place
		if err := r.delete(ctx, existing); err != nil {
			return err
		}
	}
	return r.client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: source.Name, Labels: marks(m)},
		Type:       source.Type,
		Data:       source.Data,
	})
}

// delete deletes each copy only as it was when we saw that it was ours.
func (r reconciler) delete(ctx context.Context, copies ...*corev1.Secret) error {
	var errs []error
	for _, s := range copies {
		err := r.client.Delete(ctx, s, client.Preconditions{UID: &s.UID, ResourceVersion: &s.ResourceVersion})
		if client.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("delete the copy in %s: %w", s.Namespace, err))
		}
	}
	return errors.Join(errs...)
}
