// Package migration holds the code of docs/migrating.md, and runs each version.
package migration

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

type Widget = testfixture.Widget

const finalizerName = "example.com/widget"

// Cloud stands for an outside service that takes an idempotency key.
type Cloud struct {
	things sync.Map
	fail   func() error // if set, it decides whether Ensure fails
}

func (c *Cloud) Ensure(_ context.Context, key types.UID, size int) (id string, err error) {
	if c.fail != nil {
		if err := c.fail(); err != nil {
			return "", err
		}
	}
	c.things.Store(key, size)
	return fmt.Sprint("id-", key), nil
}

func (c *Cloud) Delete(_ context.Context, key types.UID) error {
	c.things.Delete(key)
	return nil
}

var srv *testenv.Server

func TestMain(m *testing.M) { testfixture.Main(m, &srv) }

func start(e *testfixture.Env, cloud *Cloud, setUp func(ctrl.Manager, *Cloud) error) (stop func()) {
	mgr, err := ctrl.NewManager(e.Config, ctrl.Options{
		Scheme: testfixture.Scheme(), Metrics: server.Options{BindAddress: "0"},
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{e.Namespace: {}}},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	require.NoError(e.T, err)
	require.NoError(e.T, setUp(mgr, cloud))
	return testenv.Run(e.T, mgr.Start)
}

func TestEachVersionTakesOverWhatTheOldOneMade(t *testing.T) {
	for name, setUp := range map[string]func(ctrl.Manager, *Cloud) error{"blocks": setUpBlocks, "app": setUpApp} {
		t.Run(name, func(t *testing.T) {
			e, cloud := testfixture.NewEnv(t, srv), &Cloud{}
			await := func(done func() bool) { require.Eventually(t, done, time.Minute, 10*time.Millisecond) }
			ready := func() bool { return status.IsTrue(e.Get("w"), status.Ready) }

			stop, w := start(e, cloud, setUpBefore), e.Create("w")
			await(ready)
			stop()

			start(e, cloud, setUp)
			e.Patch("w", `{"spec":{"size":2}}`)
			await(ready)
			size, _ := cloud.things.Load(w.UID)
			require.Equal(t, 2, size)
			e.Delete("w")
			await(func() bool { return apierrors.IsNotFound(e.Other.Get(t.Context(), client.ObjectKeyFromObject(w), w)) })
			_, left := cloud.things.Load(w.UID)
			require.False(t, left)
		})
	}
}
