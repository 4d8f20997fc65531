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
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/handler"
)

// +kubebuilder:rbac:groups=mirror.example.com,resources=mirrors,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=mirror.example.com,resources=mirrors/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

type reconciler struct {
	client client.Client // reads from the cache
	live   client.Reader // for Secrets, whose data is not cached
}

func setUp(mgr manager.Manager) error {
	r := reconciler{client: client.WithFieldOwner(mgr.GetClient(), name), live: mgr.GetAPIReader()}
	mirrors, err := app.New(mgr, app.Hooks[*v1alpha1.Mirror]{
		Validate:   validate,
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
		Recorder:     mgr.GetEventRecorder(name),
		FieldManager: name,
	})
	if err != nil {
		return err
	}
	return mirrors.Builder().Complete(mirrors)
}

func validate(m *v1alpha1.Mirror) error {
	if slices.Contains(m.Spec.Namespaces, m.Namespace) {
		return fmt.Errorf("remove %s from spec.namespaces: that is where the Secret comes from", m.Namespace)
	}
	return nil
}

// refs names the source, and each target namespace with the Secret in it.
func refs(m *v1alpha1.Mirror) []handler.Ref {
	secret, namespace := schema.GroupKind{Kind: "Secret"}, schema.GroupKind{Kind: "Namespace"}
	all := []handler.Ref{{Kind: secret, Namespace: m.Namespace, Name: m.Spec.SecretName}}
	for _, ns := range m.Spec.Namespaces {
		all = append(all, handler.Ref{Kind: namespace, Name: ns}, handler.Ref{Kind: secret, Namespace: ns, Name: m.Spec.SecretName})
	}
	return all
}

func report(m *v1alpha1.Mirror, o app.Outcome) {
	app.ReportConditions(m, o)
	if o.RunRequest != "" {
		m.Status.LastHandledReconcile = o.RunRequest
	}
}

func (r reconciler) apply(ctx context.Context, m *v1alpha1.Mirror) (app.Result, error) {
	open, closed, err := r.sortNamespaces(ctx, m.Spec.Namespaces)
	if err != nil {
		return app.Result{}, err
	}
	copies, unwanted, err := r.findCopies(ctx, m, open)
	if err != nil {
		return app.Result{}, err
	}
	// One namespace's trouble does not hold up the others.
	errs := []error{r.delete(ctx, unwanted...)}

	var source corev1.Secret
	err = r.live.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: m.Spec.SecretName}, &source)
	if client.IgnoreNotFound(err) != nil {
		return app.Result{}, err
	}
	m.Status.Namespaces = nil
	if apierrors.IsNotFound(err) { // its creation will wake us
		return app.Result{Waiting: true, Reason: "SourceMissing", Message: "waiting for Secret " + m.Spec.SecretName}, errors.Join(errs...)
	}
	if source.Type == corev1.SecretTypeServiceAccountToken {
		if err := errors.Join(errs...); err != nil { // a terminal error would end its retries
			return app.Result{}, err
		}
		return app.Result{Reason: "UnsupportedType"}, reconcile.TerminalError(errors.New("a ServiceAccount's token cannot be copied"))
	}

	var taken []string
	for _, ns := range open {
		switch err := r.write(ctx, m, &source, ns, copies[ns]); {
		case apierrors.IsAlreadyExists(err):
			taken = append(taken, ns)
		case err != nil:
			errs = append(errs, fmt.Errorf("copy to %s: %w", ns, err))
		default:
			m.Status.Namespaces = append(m.Status.Namespaces, ns)
		}
	}
	switch err := errors.Join(errs...); {
	case err != nil:
		return app.Result{}, err
	case len(taken) > 0:
		return app.Result{Waiting: true, Reason: "NameTaken", Message: "a Secret that this Mirror did not make is in the way in " + strings.Join(taken, ", ")}, nil
	case len(closed) > 0:
		return app.Result{Waiting: true, Reason: "NotAccepted", Message: fmt.Sprintf("waiting for the label %s=true on %s", v1alpha1.AcceptLabel, strings.Join(closed, ", "))}, nil
	}
	return app.Result{Reason: "Copied", Message: fmt.Sprintf("copies are current in %d of %d namespaces", len(m.Status.Namespaces), len(m.Spec.Namespaces))}, nil
}

func (r reconciler) cleanup(ctx context.Context, m *v1alpha1.Mirror) (app.Result, error) {
	_, all, err := r.findCopies(ctx, m, nil)
	if err != nil {
		return app.Result{}, err
	}
	return app.Result{}, r.delete(ctx, all...)
}

// sortNamespaces tells those that accept copies from the rest.
func (r reconciler) sortNamespaces(ctx context.Context, names []string) (open, closed []string, err error) {
	for _, name := range names {
		var ns corev1.Namespace
		if err := r.client.Get(ctx, client.ObjectKey{Name: name}, &ns); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
		if ns.Labels[v1alpha1.AcceptLabel] == "true" && ns.DeletionTimestamp == nil {
			open = append(open, name)
		} else {
			closed = append(closed, name)
		}
	}
	return open, closed, nil
}
