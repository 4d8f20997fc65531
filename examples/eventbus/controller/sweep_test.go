package controller

import (
	"context"
	"errors"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// Each fault point plays its whole scenario, so three short ones cost less than
// one long one.
func TestBusSurvivesEveryFault(t *testing.T) {
	sweep := func(name string, steps func(admin) []faults.Step) {
		t.Run(name, func(t *testing.T) {
			faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
				return faults.Scenario{
					Operator: func(ctx context.Context, cfg *rest.Config) error { return Run(ctx, cfg, Options{}) },
					Steps:    steps(admin{c.Client}),
				}
			}, faults.Options{Scheme: newScheme(t), Skip: func(p faults.Point) bool { return p.Step == "prepare" }})
		})
	}
	create := func(a admin) func(context.Context) error {
		return all(a.create(teamNamespace()), a.create(native("a")))
	}
	rollingOut := func(a admin) func(context.Context) error { return a.has("a", status.Ready, "False/RollingOut") }

	sweep("life", func(a admin) []faults.Step {
		return []faults.Step{
			{Name: "create", Do: create(a), Check: all(rollingOut(a), a.keepsToken())},
			{Name: "delete", Do: a.delete(native("a")), Check: all(a.isGone(native("a")), a.childrenBelongTo())},
		}
	})
	sweep("changes", func(a admin) []faults.Step {
		keepsToken := a.keepsToken()
		return []faults.Step{
			{Name: "prepare", Do: create(a), Check: all(rollingOut(a), keepsToken)},
			{Name: "roll-out", Do: a.rollOut("a"), Check: all(a.isReady("a"), keepsToken)},
			{Name: "scale", Do: a.patch(native("a"), `{"spec":{"native":{"replicas":3}}}`), Check: all(rollingOut(a), keepsToken)},
			{Name: "to-external", Do: a.patch(native("a"), toExternal), Check: all(a.isReady("a"), a.childrenBelongTo())},
		}
	})
	sweep("in-use", func(a admin) []faults.Step {
		return []faults.Step{
			{Name: "prepare", Do: all(create(a), a.create(subscriber("audit", "a"))), Check: rollingOut(a)},
			{Name: "delete", Do: a.delete(native("a")), Check: all(a.has("a", status.Ready, "False/InUse"), a.childrenBelongTo("a"))},
			{Name: "unsubscribe", Do: a.delete(subscriber("audit", "a")), Check: all(a.isGone(native("a")), a.childrenBelongTo())},
		}
	})
}

// keepsToken checks that bus a has the token that it had at the first check,
// and that its servers use it.
func (a admin) keepsToken() func(context.Context) error {
	secret, servers, token := secretOf("a"), serversOf("a"), ""
	return all(a.childrenBelongTo("a"), a.get(secret), a.get(servers), func(context.Context) error {
		if token == "" {
			token = string(secret.Data[v1alpha1.TokenKey])
		}
		if token != string(secret.Data[v1alpha1.TokenKey]) || servers.Spec.Template.Annotations[secretAnnotation] != string(secret.UID) {
			return errors.New("the token has changed, or the servers have another")
		}
		return nil
	})
}
