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

func TestBusSurvivesEveryFault(t *testing.T) {
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		a := admin{c.Client}
		secret, servers, token := secretOf("a"), serversOf("a"), ""
		keepsToken := all(a.childrenBelongTo("a"), a.get(secret), a.get(servers), func(context.Context) error {
			if token == "" {
				token = string(secret.Data[v1alpha1.TokenKey])
			}
			if token != string(secret.Data[v1alpha1.TokenKey]) || servers.Spec.Template.Annotations[secretAnnotation] != string(secret.UID) {
				return errors.New("the token has changed, or the servers have another")
			}
			return nil
		})
		rollingOut := a.has("a", status.Ready, "False/RollingOut")
		return faults.Scenario{
			Operator: func(ctx context.Context, cfg *rest.Config) error { return Run(ctx, cfg, Options{}) },
			Steps: []faults.Step{
				{Name: "create", Do: all(a.create(teamNamespace()), a.create(native("a"))), Check: all(rollingOut, keepsToken)},
				{Name: "roll-out", Do: a.rollOut("a"), Check: all(a.isReady("a"), keepsToken)},
				{Name: "scale", Do: a.patch(native("a"), `{"spec":{"native":{"replicas":3}}}`), Check: all(rollingOut, keepsToken)},
				{Name: "to-external", Do: a.patch(native("a"), toExternal), Check: all(a.isReady("a"), a.childrenBelongTo())},
				{Name: "to-native", Do: all(a.patch(native("a"), toNative), a.create(subscriber("audit", "a"))), Check: all(rollingOut, a.childrenBelongTo("a"))},
				{Name: "delete", Do: a.delete(native("a")), Check: all(a.has("a", status.Ready, "False/InUse"), a.childrenBelongTo("a"))},
				{Name: "unsubscribe", Do: a.delete(subscriber("audit", "a")), Check: all(a.isGone(native("a")), a.childrenBelongTo())},
			},
		}
	}, faults.Options{Scheme: newScheme(t)})
}
