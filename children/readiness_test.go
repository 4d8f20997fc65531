package children_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestReadinessIsNeverThatOfTheVersionBeforeOurWrite(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	e.until(listOf(deployment("a", "shop:1")), children.State.Ready)
	release := e.holdEvents()
	next := listOf(deployment("a", "shop:2"))
	assert.False(t, e.apply(next, updated).Ready())
	state := e.apply(next, unchanged)
	assert.Equal(t, "Deployment "+e.Namespace+"/a: its controller has yet to see generation 2", state.Message())
	release()
	assert.Empty(t, e.until(next, children.State.Ready).Message())
}

func TestAStageWaitsForAJobThatRunsOnce(t *testing.T) {
	e := newEnv(t, &batchv1.Job{}, &corev1.ConfigMap{})
	migration := job("a", "shop:1")
	require.NoError(t, server.SetRollout(t.Context(), here(e, migration), testenv.RolloutHeld))
	e.apply(listOf(configMap("old")))
	l := list{{Object: configMap("later"), Stage: 1}, {Object: migration}, {Object: configMap("beside")}}
	e.apply(l, waiting, created, created)
	e.catchUp()
	assert.Contains(t, e.apply(l, waiting, unchanged, unchanged).Message(), "later: waiting for Job")

	require.NoError(t, server.SetRollout(t.Context(), here(e, migration), testenv.RolloutComplete))
	state := e.until(l, children.State.Ready)
	assert.Equal(t, []children.Action{created, unchanged, unchanged, pruned}, actions(state))
	e.requireRest(l)
}

func TestAFailedJobIsStalled(t *testing.T) {
	e := newEnv(t, &batchv1.Job{})
	require.NoError(t, server.SetRollout(t.Context(), here(e, job("a", "")), testenv.RolloutFailed))
	assert.False(t, e.until(listOf(job("a", "shop:1")), func(s children.State) bool { return s[0].Stalled }).Ready())
}

func TestTheReadinessOfAKindCanBeReplaced(t *testing.T) {
	e := prepare(t, &corev1.Service{})
	e.opts.Readiness = map[client.Object]func(client.Object) children.Readiness{
		&corev1.Service{}: func(obj client.Object) children.Readiness {
			return children.Readiness{Ready: obj.(*corev1.Service).Annotations["dns"] != "", Message: "no DNS name"}
		},
	}
	e.start()
	assert.Contains(t, e.apply(listOf(service("a"))).Message(), "no DNS name")
	e.edit(service("a"), `{"metadata":{"annotations":{"dns":"a.example.com"}}}`)
	e.until(listOf(service("a")), children.State.Ready)
}

func TestAnAppBecomesReadyWithItsChildren(t *testing.T) {
	t.Parallel()
	srv := testenv.NewWith(t, serverOptions()) // the example watches all namespaces
	mgr, err := newManager(srv.Config())
	require.NoError(t, err)
	require.NoError(t, setUpShops(mgr))
	testenv.Run(t, mgr.Start)
	shop := &Shop{ObjectMeta: metav1.ObjectMeta{Namespace: srv.Namespace(t), Name: "a"}}
	require.NoError(t, srv.Client().Create(t.Context(), shop))
	testenv.WaitFor(t, srv.Client(), shop, func(s *Shop) bool {
		return len(s.Status.Conditions) == 1 && s.Status.Conditions[0].Status == metav1.ConditionTrue
	})
}

func TestAnAppIsStalledOnlyByWhatNoRetryFixes(t *testing.T) {
	e := newEnv(t, &batchv1.Job{}, &corev1.ConfigMap{})
	stalled := func(state children.State, err error) bool {
		result, err := app.ResultOf(state, err)
		assert.Equal(t, !state.Ready(), result.Waiting)
		return errors.Is(err, reconcile.TerminalError(nil))
	}
	require.NoError(t, server.SetRollout(t.Context(), here(e, job("held", "")), testenv.RolloutHeld))
	require.NoError(t, server.SetRollout(t.Context(), here(e, job("failed", "")), testenv.RolloutFailed))
	held, failed, taken := job("held", "shop:1"), job("failed", "shop:1"), create(e, configMap("taken"))
	assert.False(t, stalled(e.try(nil)), "no children")
	assert.False(t, stalled(e.try(listOf(held))), "a Job that runs")

	state := e.until(listOf(held, failed), children.State.Stalled)
	assert.True(t, stalled(state, nil), "a Job that has failed")
	assert.True(t, strings.HasPrefix(state.Message(), "Job "+e.Namespace+"/failed"), state.Message())
	assert.False(t, stalled(e.try(listOf(held, failed, taken))), "a name may become free")

	assert.True(t, stalled(e.try(listOf(job("held", "shop:2")))), "an immutable field")
	assert.False(t, stalled(e.try(listOf(job("held", "shop:2"), taken))))
	state, err := e.try(listOf(held, held))
	assert.True(t, stalled(state, err), "a mistake in the list")
	assert.True(t, stalled(state, fmt.Errorf("wrapped: %w", err)))
	assert.False(t, stalled(state, errors.Join(err, errors.New("another, which needs a retry"))))
}

func newManager(cfg *rest.Config) (manager.Manager, error) {
	return manager.New(cfg, manager.Options{
		Scheme: testfixture.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
}
