package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// style is the body of a reconciler.
type style func(context.Context, ctrl.Manager, *Widget) (ctrl.Result, error)

func (s style) operator(_ context.Context, mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&Widget{}).Owns(&appsv1.Deployment{}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			w := &Widget{}
			if err := mgr.GetClient().Get(ctx, req.NamespacedName, w); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			return s(ctx, mgr, w)
		}))
}

func createsOrUpdates(ctx context.Context, mgr ctrl.Manager, w *Widget) (ctrl.Result, error) {
	d, labels := &appsv1.Deployment{ObjectMeta: named(w.Name)}, map[string]string{"widget": w.Name}
	_, err := ctrl.CreateOrUpdate(ctx, mgr.GetClient(), d, func() error {
		d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
		d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "a", Image: "widget" + w.Labels["tier"]}} // without the defaults
		return ctrl.SetControllerReference(w, d, mgr.GetScheme())
	})
	return ctrl.Result{}, err
}

func alwaysApplies(ctx context.Context, mgr ctrl.Manager, w *Widget) (ctrl.Result, error) {
	labels := map[string]string{"widget": w.Name}
	owner := metaapply.OwnerReference().WithAPIVersion("faults.example.com/v1").WithKind("Widget").WithName(w.Name).WithUID(w.UID).WithController(true)
	pod := coreapply.PodSpec().WithContainers(coreapply.Container().WithName("a").WithImage("widget" + w.Labels["tier"]))
	d := appsapply.Deployment(w.Name, w.Namespace).WithOwnerReferences(owner).WithSpec(appsapply.DeploymentSpec().
		WithSelector(metaapply.LabelSelector().WithMatchLabels(labels)).WithTemplate(coreapply.PodTemplateSpec().WithLabels(labels).WithSpec(pod)))
	return ctrl.Result{}, mgr.GetClient().Apply(ctx, d, client.FieldOwner("widgets"), client.ForceOwnership)
}

func alwaysUpdatesStatus(ctx context.Context, mgr ctrl.Manager, w *Widget) (ctrl.Result, error) {
	w.Status.ID = "tier " + w.Labels["tier"]
	return ctrl.Result{}, mgr.GetClient().Status().Update(ctx, w)
}

func recordsAnnotations(ctx context.Context, mgr ctrl.Manager, w *Widget) (ctrl.Result, error) {
	seen := fmt.Sprint(w.Annotations, w.Labels)
	if w.Status.ID == seen {
		return ctrl.Result{}, nil
	}
	w.Status.ID = seen
	return ctrl.Result{}, mgr.GetClient().Status().Update(ctx, w)
}

// polls comes back again and again, each time with a read and a write.
func polls(ctx context.Context, mgr ctrl.Manager, w *Widget) (ctrl.Result, error) {
	if err := mgr.GetAPIReader().Get(ctx, client.ObjectKey{Name: w.Namespace}, namespace()); err != nil {
		return ctrl.Result{}, err
	}
	if _, err := alwaysUpdatesStatus(ctx, mgr, w); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: 250 * time.Millisecond}, nil
}

// Only the servers are given: all else is as by default.
func TestCorrectOperatorsInCommonStylesPassTheSameFaults(t *testing.T) {
	t.Parallel()
	const noOps = "after a restart at rest, the operator sends writes that change nothing: "
	for name, c := range map[string]struct {
		style       style
		controllers testenv.Controllers
		note        string
	}{
		"CreateOrUpdate":              {createsOrUpdates, testenv.AllControllers, noOps + "update deployments ns/a"},
		"apply on every reconcile":    {alwaysApplies, testenv.AllControllers, noOps + "patch deployments ns/a"},
		"unconditional status update": {alwaysUpdatesStatus, testenv.NoControllers, noOps + "update widgets/status ns/a"},
		"records its annotations":     {recordsAnnotations, testenv.NoControllers, ""},
		"polls":                       {polls, testenv.NoControllers, noOps + "update widgets/status ns/a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			results := Run(t.Context(), func(cluster Cluster) Scenario {
				w := world{Client: cluster.Client}
				return Scenario{Operator: Manager(testScheme(), c.style.operator), Steps: append(createAndRelabel(w), Step{Name: "delete", Do: w.delete})}
			}, Options{Server: testenv.Options{Scheme: testScheme(), CRDs: testenv.Paths("testdata/config/crd"), Controllers: c.controllers}}, nil)
			t.Log(results)
			notes := map[string]string{}
			for _, r := range results {
				assert.Equal(t, Passed, r.Verdict, "%s: %v", r.Point, r.Err)
				notes[r.Point.String()] = strings.Join(r.Notes, "\n")
			}
			require.Contains(t, notes, "relabel/old-view")
			require.Equal(t, c.note, notes["create/restart"])
		})
	}
}
