package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/source"
	"github.com/reconcilekit/reconcilekit/status"
)

// recheckPeriod is the longest time between reconciles. One that finds nothing to do
// makes no request.
const recheckPeriod = 10 * time.Minute

// reconciler reads each kind of object from the cache whose events wake it.
type reconciler struct {
	client      client.Client
	live        client.Reader
	tokens      *source.Filtered[*corev1.Secret]
	authorities *source.Filtered[*corev1.Secret]
	connections *source.Filtered[*corev1.ConfigMap]
}

// The get is for the live reads: after a lost race, and of a cluster that the cache lacks.
// +kubebuilder:rbac:groups=clusterimport.example.com,resources=managedclusters,verbs=get;patch
// +kubebuilder:rbac:groups=clusterimport.example.com,resources=managedclusters/status,verbs=patch

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cluster := &v1alpha1.ManagedCluster{}
	if err := r.client.Get(ctx, req.NamespacedName, cluster); apierrors.IsNotFound(err) {
		return reconcile.Result{}, r.withdrawLeftover(ctx, req.Name)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if cluster.DeletionTimestamp != nil {
		return reconcile.Result{}, r.cleanUp(ctx, cluster)
	}

	// The finalizer comes first: whatever is published after it gets cleaned up.
	if err := finalizer.Add(ctx, r.client, cluster, v1alpha1.Finalizer); err != nil {
		return reconcile.Result{}, ignoreOutdated(err)
	}
	before := cluster.DeepCopy()
	next, err := r.sync(ctx, cluster)
	if err = errors.Join(err, r.saveStatus(ctx, before, cluster)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: next}, nil
}

// sync makes the connection follow the credentials, fills in the status, and
// returns the time until the next reconcile.
func (r *reconciler) sync(ctx context.Context, cluster *v1alpha1.ManagedCluster) (time.Duration, error) {
	tokenSecret, err := r.tokens.Get(ctx, client.ObjectKey{Namespace: cluster.Name, Name: v1alpha1.TokenSecret})
	if client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	caSecrets, err := r.authorities.List(ctx, client.InNamespace(cluster.Name))
	if err != nil {
		return 0, err
	}
	now := time.Now()
	token := checkToken(cluster.Name, tokenSecret)
	bundle, ca := checkAuthorities(cluster.Name, caSecrets, now)
	report(cluster, v1alpha1.TokenValid, token)
	report(cluster, v1alpha1.CAValid, ca)

	published := verdict{reason: "InvalidCredentials", message: "Nothing is published until the credentials are valid."}
	if token.ok && ca.ok {
		published = verdict{ok: true, reason: "Published", message: fmt.Sprintf("See ConfigMap %s.", connectionKey(cluster))}
		err = r.publish(ctx, cluster, bundle.pem)
	} else {
		err = r.withdrawIfSeen(ctx, cluster)
	}
	switch {
	case apierrors.IsConflict(err): // the cache is behind, or a ResourceQuota is busy
		return time.Second, nil
	case errors.Is(err, errNameTaken): // the deletion of that ConfigMap brings another reconcile
		published = verdict{reason: "NameTaken", message: err.Error()}
	case err != nil:
		report(cluster, v1alpha1.Published, verdict{reason: "WriteFailed", message: err.Error()})
		return 0, err
	}
	report(cluster, v1alpha1.Published, published)
	cluster.Status.ObservedGeneration = cluster.Generation

	if !ca.ok {
		return recheckPeriod, nil
	}
	return min(bundle.expires.Sub(now), recheckPeriod), nil
}

// cleanUp lets the cluster go once its connection is withdrawn, and until then
// says in the status what is in the way.
func (r *reconciler) cleanUp(ctx context.Context, cluster *v1alpha1.ManagedCluster) error {
	if !finalizer.Has(cluster, v1alpha1.Finalizer) {
		return r.withdrawIfSeen(ctx, cluster)
	}
	before := cluster.DeepCopy()
	gone, err := r.withdraw(ctx, cluster)
	switch {
	case err != nil:
		report(cluster, status.Ready, verdict{reason: "CleanupFailed", message: err.Error()})
	case !gone: // its deletion brings another reconcile
		report(cluster, status.Ready, verdict{reason: "Withdrawing", message: fmt.Sprintf("ConfigMap %s has a finalizer.", connectionKey(cluster))})
	default:
		return ignoreOutdated(finalizer.Remove(ctx, r.client, cluster, v1alpha1.Finalizer))
	}
	return errors.Join(err, ignoreOutdated(status.Save(ctx, r.client, before, cluster)))
}

func (r *reconciler) saveStatus(ctx context.Context, before, cluster *v1alpha1.ManagedCluster) error {
	status.Summarize(cluster,
		status.Dependent{Type: v1alpha1.TokenValid},
		status.Dependent{Type: v1alpha1.CAValid},
		status.Dependent{Type: v1alpha1.Published},
	)
	return ignoreOutdated(status.Save(ctx, r.client, before, cluster))
}

func report(cluster *v1alpha1.ManagedCluster, conditionType string, v verdict) {
	s := metav1.ConditionFalse
	if v.ok {
		s = metav1.ConditionTrue
	}
	status.Set(cluster, conditionType, s, v.reason, v.message)
}

// ignoreOutdated drops the errors that mean that our copy is out of date. The
// event for the newer state brings another reconcile.
func ignoreOutdated(err error) error {
	if errors.Is(err, finalizer.ErrGone) || errors.Is(err, finalizer.ErrReplaced) || errors.Is(err, finalizer.ErrDeleting) {
		return nil
	}
	return err
}
