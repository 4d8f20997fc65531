package app_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestAnObjectGoesThoughAnIgnoredWebhookUsesAllItsTime(t *testing.T) {
	if !srv.Real() {
		t.Skip("it takes over 10 seconds")
	}
	f, ctx := newFixture(t), t.Context()
	f.Create("w", ours)
	f.Delete("w")
	testenv.Admit(t, srv, &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace}}, func(*Widget) error {
		<-ctx.Done()
		return nil
	}, testenv.AdmitOptions{})
	var configs admissionv1.MutatingWebhookConfigurationList
	require.NoError(t, f.Other.List(ctx, &configs))
	for _, config := range configs.Items {
		if hook := &config.Webhooks[0]; strings.Contains(hook.NamespaceSelector.String(), f.Namespace) {
			hook.FailurePolicy, hook.TimeoutSeconds = new(admissionv1.Ignore), new(int32(11))
			require.NoError(t, f.Other.Update(ctx, &config))
		}
	}
	f.start(hooks{Apply: succeed, Cleanup: succeed}, app.Options{})
	f.awaitGone()
}

func TestByDefaultAnObjectThatHangsHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) { o.Controller.MaxConcurrentReconciles = 0 }
	hanging := make(chan bool, 1)
	f.start(hooks{Apply: func(ctx context.Context, w *Widget) (app.Result, error) {
		if w.Name == "hangs" {
			hanging <- true
			<-ctx.Done()
		}
		return app.Result{}, ctx.Err()
	}}, app.Options{})
	f.Create("hangs")
	receive(t, hanging)
	f.Create("w")
	f.await(isReady)
}
