package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHeldSecretCostsEachShardAtMostTwoWrites(t *testing.T) {
	cost, err := holdOneSecret(t.Context(), newTestCluster(t), settings{objects: 20, workers: 4}, 2)
	require.NoError(t, err)
	require.Equal(t, 2, cost.mostWrites)
}
