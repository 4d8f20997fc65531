package children_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// databaseOf is a StatefulSet with as many gibibytes as the Shop's size.
func databaseOf(shop *Shop) list {
	return list{{Object: deletingClaims(database(fmt.Sprint(shop.Spec.Size, "Gi"), 2)), HandOver: []string{"spec.replicas"}}}
}

func TestGrowingVolumesSurvivesEveryFault(t *testing.T) {
	onRequest(t)
	opts := serverOptions()
	opts.Controllers = testenv.AllControllers
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		var running types.UID
		edit := c.Patch(database("1Gi", 0), `{"spec":{"replicas":1,"template":{"metadata":{"annotations":{"restartedAt":"noon"}}}}}`)
		grow := func(ctx context.Context) error {
			first := &corev1.Pod{}
			err := errors.Join(edit(ctx), c.Server.Settle(ctx), c.Client.Get(ctx, inDefault("db-0"), first))
			running = first.UID
			return errors.Join(err, c.Patch(newShop(), `{"spec":{"size":2}}`)(ctx))
		}
		return faults.Scenario{Operator: faults.Manager(opts.Scheme, shopOperator([]client.Object{&appsv1.StatefulSet{}}, databaseOf)), Steps: []faults.Step{
			{
				Name: "create",
				Do: func(ctx context.Context) error {
					return errors.Join(expandable(ctx, c.Client), c.Create(newShop())(ctx))
				},
				Check: func(ctx context.Context) error { return c.Client.Get(ctx, inDefault("db-1"), &corev1.Pod{}) },
			},
			{Name: "grow", Do: grow, Check: func(ctx context.Context) error { return hasGrown(ctx, c.Client, running) }},
		}}
	}, faults.Options{
		Server: opts, FailNoOpWrites: true, Parallel: 4,
		Timeout: 10 * time.Minute, // a growth backs off by its age, so a busy machine slows it twice over
		// A write that is not stored leaves what a crash after the one before it does.
		Skip: func(p faults.Point) bool {
			return p.Step == "create" || p.Fault == faults.CrashBefore || p.Fault == faults.ServerError || p.Fault == faults.Throttled
		},
	})
}

func hasGrown(ctx context.Context, c client.Client, running types.UID) error {
	var sets appsv1.StatefulSetList
	var claims corev1.PersistentVolumeClaimList
	first := &corev1.Pod{}
	if err := errors.Join(c.List(ctx, &sets), c.List(ctx, &claims), c.Get(ctx, inDefault("db-0"), first)); err != nil {
		return err
	}
	if len(sets.Items) != 1 || len(claims.Items) != 2 {
		return fmt.Errorf("there are %d sets and %d claims", len(sets.Items), len(claims.Items))
	}
	set := &sets.Items[0]
	switch {
	case first.UID != running || !metav1.IsControlledBy(first, set) || len(first.OwnerReferences) != 1:
		return errors.New("the Pod was restarted, or has the wrong owners")
	case *set.Spec.Replicas != 1 || set.Spec.Template.Annotations["restartedAt"] == "":
		return errors.New("another writer's fields are lost")
	case set.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String() != "2Gi" || set.Annotations[domain+"/growing"] != "":
		return errors.New("the growth is unfinished")
	case slices.ContainsFunc(set.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == domain && e.Operation == "Update" }):
		return errors.New("the copy's fields belong to its creation")
	}
	for _, claim := range claims.Items {
		if claim.Status.Capacity.Storage().String() != "2Gi" || !metav1.IsControlledBy(&claim, set) {
			return fmt.Errorf("%s has %s and the owners %v", claim.Name, claim.Status.Capacity.Storage(), claim.OwnerReferences)
		}
	}
	return nil
}
