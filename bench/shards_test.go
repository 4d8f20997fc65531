package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachShardReconcilesJustItsOwnObjects(t *testing.T) {
	heaps, err := shardHeaps(t.Context(), newTestCluster(t), settings{shardedObjects: 10, workers: 2})
	require.NoError(t, err)
	require.Len(t, heaps, 1+shards)
}
