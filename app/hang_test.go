package app_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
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

func TestAWriteThatHangsEndsBeforeTheLeaseIsReleased(t *testing.T) {
	if !srv.Real() {
		t.Skip("it takes 10 seconds")
	}
	f := newFixture(t)
	var inFlight atomic.Int32
	hanging := make(chan bool, 100)
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !strings.HasSuffix(r.URL.Path, "/status") {
			return next.RoundTrip(r)
		}
		inFlight.Add(1)
		defer inFlight.Add(-1)
		hanging <- true
		<-r.Context().Done()
		return nil, r.Context().Err()
	})
	f.tune = func(o *manager.Options) {
		o.LeaderElection, o.LeaderElectionID, o.LeaderElectionNamespace = true, "widgets", f.Namespace
		o.LeaderElectionReleaseOnCancel, o.GracefulShutdownTimeout = true, new(12*time.Second)
	}
	f.start(hooks{Apply: succeed}, app.Options{})
	f.Create("w")
	receive(t, hanging)
	f.stop() // which fails if the grace period runs out
	require.Zero(t, inFlight.Load())
	require.Contains(t, fmt.Sprint(f.logs.all()), "Status is lost at shutdown")
}
