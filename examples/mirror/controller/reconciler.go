package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/handler"
)

// +kubebuilder:rbac:groups=mirror.example.com,resources=mirrors,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=mirror.example.com,resources=mirrors/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

type reconciler struct {
	cache  client.Reader
	live   client.Reader // for Secrets, whose data is not cached
	copies *children.Applier
}

func setUp(mgr ctrl.Manager) error {
	copies, err := children.New(mgr, &v1alpha1.Mirror{}, children.Options{Domain: v1alpha1.Group, Kinds: []client.Object{&corev1.Secret{}}, FieldManager: name})
	if err != nil {
		return err
	}
	r := reconciler{cache: mgr.GetClient(), live: mgr.GetAPIReader(), copies: copies}
	operator, err := app.New(mgr, app.Hooks[*v1alpha1.Mirror]{
		Refs:       refs,
		Apply:      r.apply,
		Cleanup:    r.cleanup,
		Report:     report,
		Paused:     app.AnnotationIsTrue[*v1alpha1.Mirror](v1alpha1.PausedAnnotation),
		Orphan:     app.AnnotationIsTrue[*v1alpha1.Mirror](v1alpha1.OrphanAnnotation),
		RunRequest: app.AnnotationValue[*v1alpha1.Mirror](v1alpha1.ReconcileAnnotation),
		SyncPeriod: func(*v1alpha1.Mirror) time.Duration { return time.Hour },
	}, app.Options{
		Finalizer:    v1alpha1.Finalizer,
		RefKinds:     []app.RefKind{{Object: &corev1.Secret{}, MetadataOnly: true}, {Object: &corev1.Namespace{}}},
		FieldManager: name,
	})
	if err != nil {
		return err
	}
	return operator.Builder().WatchesRawSource(copies.Source()).Complete(operator)
}

// refs names the source, each target with the Secret that may be in the way there,
// and the other namespaces that hold a copy.
func refs(m *v1alpha1.Mirror) []handler.Ref {
	secret, namespace := schema.GroupKind{Kind: "Secret"}, schema.GroupKind{Kind: "Namespace"}
	all := []handler.Ref{{Kind: secret, Namespace: m.Namespace, Name: m.Spec.SecretName}}
	for _, ns := range slices.Concat(m.Spec.Namespaces, m.Status.Namespaces, m.Status.Kept) {
		all = append(all, handler.Ref{Kind: namespace, Name: ns}, handler.Ref{Kind: secret, Namespace: ns, Name: m.Spec.SecretName})
	}
	return all
}

func (r reconciler) apply(ctx context.Context, m *v1alpha1.Mirror) (app.Result, error) {
	t, err := r.findTargets(ctx, m)
	if err != nil {
		return app.Result{}, err
	}
	// An unwanted copy goes whatever is wrong with the spec, the source or the other
	// copies. That is why the spec is not checked in a Validate hook.
	_, pruneErr := r.copies.Prune(ctx, m, t.keep)
	result, err := r.copy(ctx, m, &t)
	if err != nil && pruneErr == nil { // Apply has pruned nothing, though some copies may have a successor
		_, pruneErr = r.copies.Prune(ctx, m, t.notReplaced(m.Spec.SecretName))
	}
	if ctx.Err() == nil { // an interrupted run has not found out which copies are current
		m.Status.Namespaces = t.current
		m.Status.Kept = sets.List(t.holding.Delete(t.current...))
		if len(t.unlisted) == 0 {
			m.Status.Listed = slices.Clone(m.Spec.Namespaces)
		}
	}
	if pruneErr != nil { // another reason would hide it, and a terminal error would end its retries
		return app.Result{}, pruneErr
	}
	return result, err
}

// copy writes the source into the namespaces that accept it.
func (r reconciler) copy(ctx context.Context, m *v1alpha1.Mirror, t *targets) (app.Result, error) {
	if slices.Contains(m.Spec.Namespaces, m.Namespace) {
		return app.Result{Reason: app.ReasonInvalidSpec}, reconcile.TerminalError(fmt.Errorf("remove %s from spec.namespaces: that is where the Secret comes from", m.Namespace))
	}
	var source corev1.Secret
	err := r.live.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: m.Spec.SecretName}, &source)
	switch {
	case apierrors.IsNotFound(err): // its creation will requeue us
		return app.Result{Waiting: true, Reason: "SourceMissing", Message: "waiting for Secret " + m.Spec.SecretName}, nil
	case err != nil:
		return app.Result{}, err
	case source.Labels[v1alpha1.ShareLabel] != "true": // whoever made the Mirror may have no right to read it
		return app.Result{Waiting: true, Reason: "NotShared", Message: fmt.Sprintf("waiting for the label %s=true on Secret %s", v1alpha1.ShareLabel, source.Name)}, nil
	case source.Type == corev1.SecretTypeServiceAccountToken || source.Type == corev1.SecretTypeBootstrapToken:
		// The cluster acts on these: a copy could become a credential of its own.
		return app.Result{Reason: "UnsupportedType"}, reconcile.TerminalError(fmt.Errorf("a Secret of type %s cannot be copied", source.Type))
	}

	var list []children.Child
	for _, ns := range t.open {
		list = append(list, copyOf(&source, client.ObjectKey{Namespace: ns, Name: source.Name}))
	}
	// Apply would prune a copy that is not in the list, so each of these is listed as it is.
	for _, key := range t.unlisted {
		var stored corev1.Secret
		if err := r.live.Get(ctx, key, &stored); err != nil {
			return app.Result{}, err
		}
		list = append(list, copyOf(&stored, key))
	}
	state, err := r.copies.Apply(ctx, m, list)
	for _, child := range state[:min(len(state), len(t.open))] {
		if child.Ready {
			t.current = append(t.current, child.Key.Namespace)
		}
	}
	switch {
	case errors.Is(err, children.ErrNameTaken):
		return app.Result{Reason: "NameTaken"}, err
	case !state.Ready() || err != nil:
		return app.ResultOf(state, err)
	case len(t.closed) > 0:
		message := fmt.Sprintf("waiting for the label %s=true on %s", v1alpha1.AcceptLabel, strings.Join(t.closed, ", "))
		if len(t.unlisted) > 0 {
			message += "; until then, the namespaces in status.kept keep their copies"
		}
		return app.Result{Waiting: true, Reason: "NotAccepted", Message: message}, nil
	}
	return app.Result{Reason: "Copied", Message: fmt.Sprintf("copies are current in %d of %d namespaces", len(t.current), len(m.Spec.Namespaces))}, nil
}

// copyOf shares the source's data, so many copies cost no more memory than one.
// Recreate is for a change of type, which cannot be made in place.
func copyOf(source *corev1.Secret, key client.ObjectKey) children.Child {
	secret := &corev1.Secret{ObjectMeta: ctrl.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Type: source.Type, Data: source.Data}
	return children.Child{Object: secret, Recreate: true}
}

// cleanup is needed because an owner reference cannot cross namespaces. The Mirror
// waits until its copies are gone.
func (r reconciler) cleanup(ctx context.Context, m *v1alpha1.Mirror) (app.Result, error) {
	return app.Result{}, r.copies.Delete(ctx, m)
}

func report(m *v1alpha1.Mirror, o app.Outcome) {
	app.ReportConditions(m, o)
	if o.RunRequest != "" {
		m.Status.LastHandledReconcile = o.RunRequest
	}
}
