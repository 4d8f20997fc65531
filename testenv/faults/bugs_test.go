package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type reconcileFunc func(reconciler, context.Context, client.ObjectKey) error

// world is the test's view of one run.
type world struct {
	client.Client
	cloud *cloud
}

func widgetScenario(fn reconcileFunc, fixed bool, steps func(world) []Step) func(Cluster) Scenario {
	return func(c Cluster) Scenario {
		w := world{c.Client, &cloud{tags: map[string]string{}}}
		return Scenario{Steps: steps(w), Operator: func(ctx context.Context, cfg *rest.Config) error {
			mgr, err := ctrl.NewManager(cfg, managerOptions())
			if err != nil {
				return err
			}
			r := reconciler{mgr.GetClient(), mgr.GetAPIReader(), fixed, w.cloud, ctx}
			err = ctrl.NewControllerManagedBy(mgr).For(&Widget{}).Owns(&corev1.ConfigMap{}).
				Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
					return ctrl.Result{}, fn(r, ctx, req.NamespacedName)
				}))
			if err != nil {
				return err
			}
			return mgr.Start(ctx)
		}}
	}
}

func (w world) create(ctx context.Context) error {
	return errors.Join(client.IgnoreAlreadyExists(w.Create(ctx, namespace())), w.Create(ctx, &Widget{ObjectMeta: named("a")}))
}

func (w world) delete(ctx context.Context) error {
	return w.Delete(ctx, &Widget{ObjectMeta: named("a")})
}

// expect checks that there are n widgets, and that each has one of the things
// and there are no others.
func (w world) expect(n int, nameOf func(*Widget) string, things func(context.Context) ([]string, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		var widgets WidgetList
		if err := w.List(ctx, &widgets); err != nil {
			return err
		}
		var want []string
		for _, widget := range widgets.Items {
			want = append(want, nameOf(&widget))
		}
		got, err := things(ctx)
		if err == nil && (len(want) != n || !slices.Equal(want, got)) {
			err = fmt.Errorf("%d widgets account for %q, but there are %q", len(want), want, got)
		}
		return err
	}
}

func (w world) buckets(context.Context) ([]string, error) { return w.cloud.ids(), nil }

func (w world) children(ctx context.Context) (names []string, err error) {
	var list corev1.ConfigMapList
	err = w.List(ctx, &list, client.InNamespace("ns"))
	for _, child := range list.Items {
		names = append(names, child.Name)
	}
	return names, err
}

func createOnly(w world) []Step {
	return []Step{step("create", w.create, w.expect(1, func(w *Widget) string { return w.Status.ID }, w.buckets))}
}

func createAndDelete(w world) []Step {
	uid := func(w *Widget) string { return string(w.UID) }
	return []Step{step("create", w.create, w.expect(1, uid, w.buckets)), step("delete", w.delete, w.expect(0, uid, w.buckets))}
}

func createTwice(w world) []Step {
	return []Step{
		step("create", w.create, w.expect(1, childName, w.children)),
		step("delete", w.delete, w.expect(0, childName, w.children)),
		step("again", w.create, w.expect(1, childName, w.children)),
	}
}

func TestEachBugIsCaughtAtItsPointsAndItsTwinPasses(t *testing.T) {
	t.Parallel()
	for _, bug := range []struct {
		name      string
		reconcile reconcileFunc
		steps     func(world) []Step
		caughtAt  []string
		says      string // beside what the Check says
	}{
		{"finalizer saved after the side effect", reconciler.savesFinalizerLate, createAndDelete, []string{
			"create/outage/update_widgets_ns_a",
		}, ""},
		{"finalizer removed before cleanup", reconciler.removesFinalizerEarly, createAndDelete, []string{
			"delete/crash-after/update_widgets_ns_a",
			"delete/lost-reply/update_widgets_ns_a",
			"delete/crash-before/call_delete-bucket",
			"delete/server-error/call_delete-bucket",
		}, ""},
		{"create repeated after a lost reply", reconciler.retriesBlindly, createOnly, []string{
			"create/lost-reply/call_create-bucket",
		}, ""},
		{"create repeated after a stale read", reconciler.trustsItsCache, createOnly, []string{
			"create/lag/patch_widgets.status_ns_a",
		}, "widgets ns/a: .status.token changed its random value"},
		{"create repeated after a status conflict", reconciler.losesItsID, createOnly, []string{
			"create/conflict/update_widgets.status_ns_a",
			// Whatever else keeps the ID from the next pass has the same effect.
			"create/crash-after/call_create-bucket",
			"create/lost-reply/call_create-bucket",
			"create/crash-before/update_widgets.status_ns_a",
			"create/server-error/update_widgets.status_ns_a",
			"create/throttled/update_widgets.status_ns_a",
			"create/lag/update_widgets.status_ns_a",
		}, ""},
		{"children leaked after a missed delete", reconciler.waitsToSeeTheDelete, createTwice, []string{
			"delete/gap",
		}, "configmaps ns/a-<UID of a deleted object>: should not exist"},
	} {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			t.Run("buggy", func(t *testing.T) {
				t.Parallel()
				all := sweepVerdicts(t, widgetScenario(bug.reconcile, false, bug.steps), Options{Skip: isDenial})
				all.requireFailures(t, bug.caughtAt...)
				require.ErrorContains(t, all[bug.caughtAt[0]], "widgets account for")
				require.ErrorContains(t, all[bug.caughtAt[0]], bug.says)
			})
			t.Run("fixed", func(t *testing.T) {
				t.Parallel()
				sweepVerdicts(t, widgetScenario(bug.reconcile, true, bug.steps), Options{Skip: isDenial}).requireFailures(t)
			})
		})
	}
}
