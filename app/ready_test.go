package app_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func check(c healthz.Checker) error { return c(httptest.NewRequest(http.MethodGet, "/readyz", nil)) }

func TestReadinessFailsWhileAnOwnedKindCannotBeWatched(t *testing.T) {
	f := newFixture(t)
	var allowed atomic.Bool
	testfixture.Intercept(f.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/configmaps") && !allowed.Load() {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
		}
		return next.RoundTrip(r)
	})
	var watches healthz.Checker
	f.Config, watches = app.MonitorWatches(f.Config)
	f.build(hooks{Apply: succeed}, app.Options{})
	require.NoError(t, f.app.Builder().Owns(&corev1.ConfigMap{}).Complete(f.app))
	require.ErrorContains(t, check(f.app.Synced), "cache has not synced")

	testenv.Run(t, f.mgr.Start)
	f.eventually(func(t *assert.CollectT) {
		require.ErrorContains(t, check(watches), "/configmaps keeps failing: 403 Forbidden")
	})
	require.ErrorContains(t, check(f.app.Synced), "watches of controller widget have not synced")

	allowed.Store(true)
	f.eventually(func(t *assert.CollectT) {
		require.NoError(t, check(watches))
		require.NoError(t, check(f.app.Synced), "though there is no object")
	})
	require.Zero(t, app.Records(f.app))
}

func TestAStandbyReplicaIsReady(t *testing.T) {
	f := newFixture(t)
	f.tune = func(o *manager.Options) {
		o.LeaderElection, o.LeaderElectionID, o.LeaderElectionNamespace = true, "widgets", f.Namespace
	}
	f.start(hooks{Apply: succeed}, app.Options{})
	<-f.mgr.Elected()
	f.start(hooks{Apply: succeed}, app.Options{})
	f.eventually(func(t *assert.CollectT) { require.NoError(t, check(f.app.Synced)) })
	select {
	case <-f.mgr.Elected():
		t.Fatal("it is no standby")
	default:
	}
}

// checkedManager notes the readiness checks that it gets.
type checkedManager struct {
	manager.Manager
	checks map[string]healthz.Checker
}

func (m checkedManager) AddReadyzCheck(name string, c healthz.Checker) error {
	m.checks[name] = c
	return m.Manager.AddReadyzCheck(name, c)
}

func TestAnAppAddsItsReadinessCheckWhereItCan(t *testing.T) {
	f := newFixture(t)
	complete := func(mgr manager.Manager) map[string]healthz.Checker {
		checked := checkedManager{mgr, map[string]healthz.Checker{}}
		a, err := app.New(checked, hooks{Apply: succeed}, app.Options{})
		require.NoError(t, err)
		require.NoError(t, a.Builder().Complete(a))
		return checked.checks
	}
	mgr := f.newManager()
	synced := complete(mgr)["widget-synced"]
	require.Error(t, check(synced))
	require.NoError(t, mgr.AddReadyzCheck("synced", synced), "a program may add it too")
	testenv.Run(t, mgr.Start)
	<-mgr.Elected()
	f.eventually(func(t *assert.CollectT) { require.NoError(t, check(synced)) })
	complete(mgr) // a manager that runs takes no check, and that is no error

	f.tune = func(o *manager.Options) {
		o.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: testfixture.GroupVersion().Group, Version: "v2", Kind: "Widget"}, &SweptDisk{})
	}
	require.Empty(t, complete(f.newManager()), "an unready Pod could not serve the kind's conversion webhook")

	f.tune = func(o *manager.Options) {
		o.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Disk"}, &SweptDisk{})
		o.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v2", Kind: "Disk"}, &SweptDisk{})
	}
	require.Empty(t, complete(f.newManager()), "a watch waits for the whole cache, and so for another kind's conversion webhook")
}
