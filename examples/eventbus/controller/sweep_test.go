package controller

import (
	"context"
	"flag"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func runOperator(ctx context.Context, cfg *rest.Config) error { return Run(ctx, cfg, app.Flags{}) }

// Whichever write fails, and wherever the operator crashes, each step must leave
// the cluster as it does without faults.
// Each fault plays its whole scenario, so two short ones cost less than one long one.
func TestBusSurvivesEveryFault(t *testing.T) {
	if testing.Short() || flag.Lookup("test.run").Value.String() == "" {
		t.Skip("plays the steps once for each fault; ask for it with -run EveryFault")
	}
	bus, audit := native("a"), subscriber("audit", "a")
	opts := faults.Options{
		Server:         testenv.Options{Scheme: newScheme(), Controllers: testenv.Rollouts},
		FailNoOpWrites: true,
		Skip:           func(p faults.Point) bool { return p.Step == "prepare" },
	}
	t.Run("life", func(t *testing.T) {
		faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
			return faults.Scenario{Operator: runOperator, Steps: []faults.Step{
				{Name: "create", Do: c.Create(bus, audit)},
				{Name: "delete", Do: c.Delete(bus)},
				{Name: "unsubscribe", Do: c.Delete(audit)},
			}}
		}, opts)
	})
	t.Run("changes", func(t *testing.T) {
		faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
			return faults.Scenario{Operator: runOperator, Steps: []faults.Step{
				{Name: "prepare", Do: c.Create(bus)},
				{Name: "scale", Do: c.Patch(bus, `{"spec":{"native":{"replicas":3}}}`)},
				{Name: "to-external", Do: c.Patch(bus, toExternal)},
			}}
		}, opts)
	})
}

// After each change of the spec, the cluster must be as it is for a new object with that spec.
func TestBusFollowsEveryChange(t *testing.T) {
	if testing.Short() {
		t.Skip("a sweep takes a while")
	}
	disks := class("disk", true)
	disks.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	changes.Sweep(t, runOperator, append(faults.Samples(t, "../config/samples"), disks), changes.Options{
		Values: map[string][]string{"spec.external.url": {externalURL, "nats://other.example.com"}},
		Exempt: []changes.Exemption{
			{Field: "spec.native.storage.size", Kind: changes.Refused, Reason: "a volume cannot shrink, so a bus whose size is lowered is Stalled"},
		},
	})
}
