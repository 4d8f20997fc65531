package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestAFolderComesAndGoesInThreeWrites(t *testing.T) {
	server, ctx := testenv.New(t), t.Context()
	cfg, counter := testenv.Count(server.Config())
	testenv.Run(t, func(ctx context.Context) error { return run(ctx, cfg) })

	c, err := client.New(server.Config(), client.Options{Scheme: newScheme()})
	require.NoError(t, err)
	await := func(done func() bool) { require.Eventually(t, done, time.Minute, 20*time.Millisecond) }
	f := &Folder{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}}
	key := client.ObjectKeyFromObject(f)

	await(func() bool { return c.Create(ctx, f) == nil }) // once the CRD is there
	await(func() bool { return c.Get(ctx, key, f) == nil && status.IsTrue(f, status.Ready) })
	require.DirExists(t, f.Status.Path)

	require.NoError(t, c.Delete(ctx, f))
	await(func() bool { return apierrors.IsNotFound(c.Get(ctx, key, f)) })
	require.NoDirExists(t, f.Status.Path)
	require.Len(t, counter.Requests().For("folders").Writes(), 3)
}
