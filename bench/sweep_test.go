package main

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

var pointRepeats = flag.Int("point-repeats", 0, "measure the cost of a fault point so many times")

// This is a row of the table, and lives in a test because a sweep needs a
// *testing.T. As in the other rows, a missed target is a result, not a failure.
func TestCostOfAFaultPoint(t *testing.T) {
	if *pointRepeats < 1 {
		t.Skip("run it with -point-repeats 3, and with KUBEBUILDER_ASSETS set")
	}
	klog.SetLogger(logr.Discard())
	results, err := alternate(t.Context(), []string{"sweep", "envtest"}, *pointRepeats, func(side string, _ bool) (float64, error) {
		if side == "sweep" {
			return secondsPerPoint(t, 0), nil
		}
		var seconds strings.Builder
		if err := startOnce(t.Context(), "binaries", &seconds); err != nil {
			return 0, err
		}
		return strconv.ParseFloat(strings.TrimSpace(seconds.String()), 64)
	})
	require.NoError(t, err)
	const work, beside = "A fault sweep with no Check", "one start of envtest"
	fmt.Print(table([]line{
		{work, "time per point, s", results[0], beside, results[1], atMostTimes(0.1)},
		{work, "the same with Parallel: 1", sample{secondsPerPoint(t, 1)}, beside, results[1], target{}},
	}))
}

// secondsPerPoint divides the time of a whole sweep by its points. That includes
// the starts of its servers, the runs without faults, and every comparison.
func secondsPerPoint(t *testing.T, parallel int) float64 {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(thingKind().GroupVersion(), &Thing{}, &ThingList{})
	metav1.AddToGroupVersion(scheme, thingKind().GroupVersion())
	operator := faults.Manager(scheme, func(_ context.Context, mgr manager.Manager) error {
		things, err := app.New(mgr, app.Hooks[*Thing]{
			Apply: func(ctx context.Context, thing *Thing) (app.Result, error) {
				return app.Result{}, faults.Call(ctx, "put", func() error {
					thing.Status.ID = fmt.Sprint(thing.UID, "-", thing.Spec.Index)
					return nil
				})
			},
			Cleanup: func(ctx context.Context, _ *Thing) (app.Result, error) {
				return app.Result{}, faults.Call(ctx, "delete", func() error { return nil })
			},
		}, app.Options{Finalizer: finalizerName})
		if err != nil {
			return err
		}
		return things.Builder().Complete(things)
	})

	thing, points, started := newThing(metav1.NamespaceDefault, 0), 0, time.Now()
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: operator, Steps: []faults.Step{
			{Name: "create", Do: c.Create(thing)},
			{Name: "change", Do: c.Patch(thing, `{"spec":{"index":1}}`)},
			{Name: "delete", Do: c.Delete(thing)},
		}}
	}, faults.Options{
		Server:   testenv.Options{Embedded: true, Scheme: scheme, CRDs: testenv.Paths("crd.yaml"), Controllers: testenv.GarbageCollection},
		Parallel: parallel,
		Skip:     func(faults.Point) bool { points++; return false },
	})
	return time.Since(started).Seconds() / float64(points)
}
