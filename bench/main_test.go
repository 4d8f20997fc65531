package main

import (
	"os"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// newTestCluster gives a test its own server, since an operator sees all namespaces.
func newTestCluster(t *testing.T) *cluster {
	c, err := newCluster(t.Context(), testenv.NewWith(t, testenv.Options{Controllers: testenv.NoControllers}))
	require.NoError(t, err)
	return c
}
