package controller

import (
	"context"
	"flag"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/clusterimport/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func runOperator(ctx context.Context, cfg *rest.Config) error { return Run(ctx, cfg, app.Flags{}) }

// Whichever write fails, and wherever the operator crashes, each step must leave
// the cluster as it does without faults.
func TestImportSurvivesEveryFault(t *testing.T) {
	if testing.Short() || flag.Lookup("test.run").Value.String() == "" {
		t.Skip("plays the steps once for each fault; ask for it with -run EveryFault")
	}
	cluster := &v1alpha1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "east"}, Spec: v1alpha1.ManagedClusterSpec{Server: "https://one"}}
	token, authority := tokenSecret("east", "example"), caSecret("east", "ca", certificate(t, time.Now().Add(time.Hour)))

	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: runOperator, Steps: []faults.Step{
			{Name: "import", Do: c.Create(namespace("east"), token, authority, cluster)},
			{Name: "delete", Do: c.Delete(cluster)},
			{Name: "import-again", Do: c.Create(cluster)},
			{Name: "move", Do: c.Patch(cluster, `{"spec":{"server":"https://two"}}`)},
			{Name: "revoke", Do: c.Delete(token)},
		}}
	}, faults.Options{Server: testenv.Options{Scheme: newScheme(), Controllers: testenv.NoControllers}, FailNoOpWrites: true})
}

// After each change of the spec, the cluster must be as it is for a new object with that spec.
func TestImportFollowsEveryChange(t *testing.T) {
	if testing.Short() {
		t.Skip("a sweep takes a while")
	}
	changes.Sweep(t, runOperator, []client.Object{
		&v1alpha1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "east"}, Spec: v1alpha1.ManagedClusterSpec{Server: "https://cluster-1"}},
		tokenSecret("east", "example"), caSecret("east", "ca", certificate(t, time.Now().Add(time.Hour))),
	}, changes.Options{Server: testenv.Options{Scheme: newScheme()}})
}
