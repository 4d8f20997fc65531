package children_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// applyRelease runs the migration of a release once, and then rolls that release out.
func applyRelease(ctx context.Context, kids *children.Applier, shop *Shop, release string) (app.Result, error) {
	server := children.Child{Object: deployment(shop.Name, "shop:"+release), Stage: 1, Rollout: children.RolloutStaged}
	if shop.Status.Notes["migrated"] != release {
		state, err := kids.Apply(ctx, shop, []children.Child{{Object: job(shop.Name+"-migrate-"+release, "shop:"+release)}, server})
		if err != nil || !state[0].Ready {
			return app.ResultOf(state, err)
		}
		shop.Status.Notes = map[string]string{"migrated": release}
	}
	if err := app.Checkpoint(ctx, shop); err != nil { // before the Job is pruned
		return app.Result{}, err
	}
	return app.ResultOf(kids.Apply(ctx, shop, []children.Child{server}))
}

func TestAMigrationRunsOnceUnderEveryFault(t *testing.T) {
	onRequest(t)
	opts := serverOptions()
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		ran := sets.New[types.UID]()
		atMostOnce := func(ctx context.Context) error {
			var jobs batchv1.JobList
			err := c.Client.List(ctx, &jobs)
			for _, job := range jobs.Items {
				ran.Insert(job.UID)
			}
			if len(ran) > 1 {
				return fmt.Errorf("%d Jobs have run", len(ran))
			}
			return err
		}
		migrated := func(ctx context.Context) error {
			var jobs batchv1.JobList
			shop := &Shop{}
			err := errors.Join(c.Client.List(ctx, &jobs), c.Client.Get(ctx, inDefault("shop"), shop), c.Client.Get(ctx, inDefault("shop"), &appsv1.Deployment{}))
			if err == nil && (len(jobs.Items) != 0 || shop.Status.Notes["migrated"] != "1") {
				err = fmt.Errorf("%d Jobs are left, and the notes are %v", len(jobs.Items), shop.Status.Notes)
			}
			return err
		}
		operator := faults.Manager(opts.Scheme, func(_ context.Context, mgr manager.Manager) error {
			quiet := &events.FakeRecorder{}
			kids, err := children.New(mgr, &Shop{}, children.Options{Domain: domain, Kinds: []client.Object{&batchv1.Job{}, &appsv1.Deployment{}}, Recorder: quiet})
			if err != nil {
				return err
			}
			shops, err := app.New(mgr, app.Hooks[*Shop]{Apply: func(ctx context.Context, shop *Shop) (app.Result, error) {
				return applyRelease(ctx, kids, shop, "1")
			}}, app.Options{Recorder: quiet})
			if err != nil {
				return err
			}
			return shops.Builder().WatchesRawSource(kids.Source()).Complete(shops)
		})
		return faults.Scenario{Operator: operator, Always: atMostOnce, Steps: []faults.Step{
			{Name: "migrate", Do: c.Create(newShop()), Check: migrated},
			{Name: "reconcile-again", Do: c.Patch(newShop(), `{"spec":{"size":2}}`), Check: migrated},
		}}
	}, faults.Options{Server: opts, Skip: func(p faults.Point) bool {
		return p.Fault == faults.DeniedNotFound || p.Fault == faults.DeniedConflict // other sweeps have these
	}})
}
