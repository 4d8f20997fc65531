package main

import (
	"testing"

	"github.com/stretchr/testify/require"
	ctrl "sigs.k8s.io/controller-runtime"
)

func TestWithoutAManagerNoCRDIsInstalled(t *testing.T) {
	_, want := ctrl.NewManager(nil, ctrl.Options{})
	require.Error(t, want)
	// The installer refuses a nil config too, so its error would show if it had run.
	require.EqualError(t, run(t.Context(), nil), want.Error())
}
