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
	results, err := alternate(t.Context(), []string{"sweep", "envtest"}, *pointRepeats, func(side string, _ bool) (sweepCost, error) {
		if side == "sweep" {
			return timeSweep(t, 0), nil
		}
		seconds, err := timeEnvtest(t.Context())
		return sweepCost{whole: seconds}, err
	})
	require.NoError(t, err)
	points, whole := func(c sweepCost) float64 { return c.points }, func(c sweepCost) float64 { return c.whole }
	const work, beside = "A fault sweep with no Check", "one start of envtest"
	start := sampleOf(results[1], whole)
	fmt.Print(table([]line{
		{work, "time per point, s", sampleOf(results[0], points), beside, start, atMostTimes(0.05)},
		{work, "with the two runs without faults", sampleOf(results[0], whole), beside, start, target{}},
		{work, "time per point, one at a time", sample{timeSweep(t, 1).points}, beside, start, target{}},
	}))
}

func timeEnvtest(ctx context.Context) (seconds float64, _ error) {
	var printed strings.Builder
	if err := startOnce(ctx, "binaries", &printed); err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSpace(printed.String()), 64)
}

// sweepCost is in seconds per point. Points is the time from the finished plan to
// the end, with every comparison, clean-up and further server. Whole adds what
// comes before, most of which is one Options.Patience for each step.
type sweepCost struct{ points, whole float64 }

func timeSweep(t *testing.T, parallel int) sweepCost {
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

	var points float64
	var planned time.Time
	thing, started := newThing(metav1.NamespaceDefault, 0), time.Now()
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: operator, Steps: []faults.Step{
			{Name: "create", Do: c.Create(thing)},
			{Name: "change", Do: c.Patch(thing, `{"spec":{"index":1}}`)},
			{Name: "delete", Do: c.Delete(thing)},
		}}
	}, faults.Options{
		Server:   testenv.Options{Embedded: true, Scheme: scheme, CRDs: testenv.Paths("crd.yaml"), Controllers: testenv.GarbageCollection},
		Parallel: parallel,
		Skip:     func(faults.Point) bool { points, planned = points+1, time.Now(); return false },
	})
	return sweepCost{time.Since(planned).Seconds() / points, time.Since(started).Seconds() / points}
}
