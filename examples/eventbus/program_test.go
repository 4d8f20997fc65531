package main_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/eventbus/controller"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// Each point starts a process, so this takes every kind of fault at a few writes
// only. The sweeps in package controller take them all.
func TestTheProgramSurvivesTheSameFaultsAsItsController(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a process for each fault")
	}
	log.SetLogger(logr.Discard())
	binary := filepath.Join(t.TempDir(), "eventbus.exe")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", out)
	scheme := runtime.NewScheme()
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	bus := &v1alpha1.EventBus{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1alpha1.EventBusSpec{Native: &v1alpha1.Native{}}}

	sweep := func(name string, operator func(context.Context, *rest.Config) error) (swept []string) {
		t.Run(name, func(t *testing.T) {
			faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
				return faults.Scenario{Operator: operator, Steps: []faults.Step{
					{Name: "create", Do: c.Create(bus)},
					{Name: "delete", Do: c.Delete(bus)},
				}}
			}, faults.Options{
				Server: testenv.Options{Scheme: scheme, Controllers: testenv.GarbageCollection},
				Skip: func(p faults.Point) bool {
					chosen := p.Verb == "" || p.Step == "create" && (p.Resource == "secrets" || p.Fault == faults.Conflict && p.Subresource == "")
					if chosen {
						swept = append(swept, p.String())
					}
					return !chosen
				},
			})
		})
		return swept
	}
	program := faults.Program(binary, "--health-probe-bind-address=0")
	var asProgram []string
	var wg sync.WaitGroup // Both sweeps mostly wait, so they run side by side.
	wg.Go(func() { asProgram = sweep("program", program) })
	inProcess := sweep("in-process", func(ctx context.Context, cfg *rest.Config) error {
		return controller.Run(ctx, cfg, app.Flags{})
	})
	wg.Wait()
	if asProgram != nil && inProcess != nil { // -run may leave one out
		require.Equal(t, inProcess, asProgram)
	}
}
