package controller

import (
	"context"
	"flag"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func runOperator(ctx context.Context, cfg *rest.Config) error { return Run(ctx, cfg, app.Flags{}) }

// Whichever write fails, and wherever the operator crashes, each step must leave
// the cluster as it does without faults.
func TestMirrorSurvivesEveryFault(t *testing.T) {
	if testing.Short() || flag.Lookup("test.run").Value.String() == "" {
		t.Skip("plays the steps once for each fault; ask for it with -run EveryFault")
	}
	from := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "from"}}
	to := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "to", Labels: map[string]string{v1alpha1.AcceptLabel: "true"}}}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "from", Name: "db"}, StringData: map[string]string{"key": "old"}}
	m := &v1alpha1.Mirror{ObjectMeta: secret.ObjectMeta, Spec: v1alpha1.MirrorSpec{SecretName: "db", Namespaces: []string{"to"}}}
	secret.Labels = map[string]string{v1alpha1.ShareLabel: "true"}

	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: runOperator, Steps: []faults.Step{
			{Name: "create", Do: c.Create(from, to, secret, m)},
			{Name: "delete", Do: c.Delete(m)},
			{Name: "create-again", Do: c.Create(m)},
			{Name: "rotate", Do: c.Patch(secret, `{"stringData":{"key":"new"}}`)},
		}}
	}, faults.Options{Server: testenv.Options{Scheme: newScheme(), Controllers: testenv.NoControllers}, FailNoOpWrites: true})
}

// After each change of the spec, the cluster must be as it is for a new object with that spec.
func TestMirrorFollowsEveryChange(t *testing.T) {
	if testing.Short() {
		t.Skip("a sweep takes a while")
	}
	changes.Sweep(t, runOperator, faults.Samples(t, "../config/samples"), changes.Options{})
}
