package children_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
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

// delays records when the Applier asks for its owners, and requeues them at once.
type delays struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	longest atomic.Int64
}

func (d *delays) AddAfter(req reconcile.Request, delay time.Duration) {
	if delay > 0 {
		d.longest.Store(int64(delay))
	}
	d.Add(req)
}

func TestARefusedChildIsTriedAgainAfterTenMinutes(t *testing.T) {
	e := prepare(t)
	crd, child := e.installCRD(server, "Rule", "")
	const sizeType = "/spec/versions/0/schema/openAPIV3Schema/properties"
	e.edit(crd, `[{"op":"add","path":"`+sizeType+`","value":{"size":{"type":"integer"}}}]`)
	var err error
	e.kids, err = children.New(e.cluster(), e.ownerKind, e.opts)
	require.NoError(t, err)
	queue := &delays{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())}
	e.queue = queue
	t.Cleanup(queue.ShutDown)
	require.NoError(t, e.kids.Source().Start(t.Context(), queue))
	require.NoError(t, e.kids.Source().WaitForSync(t.Context()))
	child.Object["size"] = "large"
	require.Eventually(t, func() bool {
		return e.Other.Create(t.Context(), here(e, child), client.DryRunAll) != nil
	}, patience, patience/1000)

	_, err = app.ResultOf(e.try(listOf(child)))
	require.ErrorIs(t, err, reconcile.TerminalError(nil))
	assert.Equal(t, 10*time.Minute, time.Duration(queue.longest.Load()))
	e.edit(crd, `[{"op":"remove","path":"`+sizeType+`"}]`)
	for err != nil { // each refusal asks for another try
		e.awaitRequeue()
		_, err = app.ResultOf(e.try(listOf(child)))
	}
	assert.True(t, e.exists(child))
}

// setStatus is the merge patch of a controller that the server lacks.
func (e *env) setStatus(obj client.Object, status string) {
	e.t.Helper()
	require.NoError(e.t, e.Other.Status().Patch(e.t.Context(), here(e, obj), client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

// installCRD adds a kind without a schema, in a group of the test's own. Its version has the extra fields.
func (e *env) installCRD(srv *testenv.Server, kind, extra string) (crd, child *unstructured.Unstructured) {
	crd, child = &unstructured.Unstructured{}, &unstructured.Unstructured{}
	require.NoError(e.t, yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]ss.%[1]s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: %[3]s, plural: %[2]ss}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}, %[4]s}]}}`, e.opts.Domain, strings.ToLower(kind), kind, extra), &crd.Object))
	text, err := crd.MarshalJSON()
	require.NoError(e.t, err)
	require.NoError(e.t, testfixture.Install(e.t.Context(), srv.Config(), fstest.MapFS{"crd.yaml": {Data: text}}))
	child.SetGroupVersionKind(schema.GroupVersionKind{Group: e.opts.Domain, Version: "v1", Kind: kind})
	child.SetName("a")
	e.opts.Kinds = append(e.opts.Kinds, child)
	return crd, child
}

// TestStatusesByHand shares a server on which nothing but the tests writes a status.
func TestStatusesByHand(t *testing.T) {
	t.Parallel()
	opts := serverOptions()
	opts.Controllers = testenv.GarbageCollection
	srv := testenv.NewWith(t, opts)
	run := func(name string, test func(*testing.T, *env), kinds ...client.Object) {
		t.Run(name, func(t *testing.T) {
			e := prepareOn(t, srv, append(kinds, &corev1.ConfigMap{})...)
			e.start()
			test(t, e)
		})
	}
	later := func(stage int) children.Child { return children.Child{Object: configMap("later"), Stage: stage} }
	becomesReady := func(e *env, l list, status string) {
		e.apply(l, created, waiting)
		e.requireRest(l)
		e.setStatus(l[0].Object, status)
		e.awaitRequeue()
		assert.True(e.t, e.apply(l, unchanged, created).Ready())
	}

	run("a LoadBalancer waits for its address", func(_ *testing.T, e *env) {
		s := service("a")
		s.Spec.Type = corev1.ServiceTypeLoadBalancer
		becomesReady(e, list{{Object: s}, later(1)}, `{"loadBalancer":{"ingress":[{"ip":"127.0.0.1"}]}}`)
	}, &corev1.Service{})

	run("an OnDelete StatefulSet waits for its Pods", func(_ *testing.T, e *env) {
		set := statefulSet("a", "shop:1")
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		becomesReady(e, list{{Object: set}, later(1)}, `{"observedGeneration":1,"replicas":1,"readyReplicas":1}`)
	}, &appsv1.StatefulSet{})

	run("a kind with a Ready column waits for its controller", func(t *testing.T, e *env) {
		_, db := e.installCRD(srv, "Database", `additionalPrinterColumns: [{name: Up, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}]`)
		_, rule := e.installCRD(srv, "Rule", "")
		var failed atomic.Bool
		testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if strings.Contains(r.Header.Get("Accept"), "as=Table") && !failed.Swap(true) {
				return nil, errors.New("the first list of the columns fails")
			}
			return next.RoundTrip(r)
		})
		e.start()
		becomesReady(e, list{{Object: db}, later(1)}, `{"observedGeneration":"1","conditions":[{"type":"Ready","status":"True"}]}`)
		assert.True(t, e.apply(listOf(rule)).Ready(), "a kind that never gets a status")
		e.Counter.Reset()
		e.start()
		assert.Empty(t, e.Counter.Requests().For("customresourcedefinitions"), "that would take another right")
	})

	run("a failed Pod is stalled", func(_ *testing.T, e *env) {
		l := list{{Object: &corev1.Pod{ObjectMeta: named("a"), Spec: job("a", "shop:1").Spec.Template.Spec}}, later(1)}
		e.apply(l, created, waiting)
		e.setStatus(l[0].Object, `{"phase":"Failed"}`)
		e.until(l, children.State.Stalled)
		e.apply(l, unchanged, waiting)
	}, &corev1.Pod{})

	run("a claim of a class that does not exist is not ready, though its consumer is applied", func(t *testing.T, e *env) {
		c, user := claim("a", "1Gi"), custom("Plain", "user", map[string]any{"claim": "a"})
		c.Spec.StorageClassName = new("none")
		state := e.apply(list{{Object: c}, {Object: user, Stage: 1}}, created, created)
		assert.True(t, state[1].Ready)
		assert.Equal(t, "PersistentVolumeClaim "+e.Namespace+"/a: it is not bound to a volume", state.Message())
		assert.False(t, state.Ready())
	}, &corev1.PersistentVolumeClaim{}, custom("Plain", "", nil))

	run("a claim waits for its capacity", func(t *testing.T, e *env) {
		l := list{{Object: claim("a", "2Gi")}, later(1)}
		e.apply(l, created, waiting)
		e.setStatus(l[0].Object, `{"phase":"Bound","capacity":{"storage":"1Gi"}}`)
		e.awaitRequeue()
		assert.Contains(t, e.apply(l, unchanged, waiting).Message(), "it has 1Gi of 2Gi")
		e.setStatus(l[0].Object, `{"capacity":{"storage":"2Gi"}}`)
		e.until(l, children.State.Ready)
	}, &corev1.PersistentVolumeClaim{})

	mounts, claims := deployment("user", "shop:1"), statefulSet("user", "shop:1")
	mounts.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-user-0"},
	}}}
	claims.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*claim("data", "1Gi")}
	for _, user := range []client.Object{mounts, claims, custom("Plain", "user", map[string]any{"existingClaim": "data-user-0"})} {
		run(fmt.Sprintf("a pending claim holds back all but its consumer, a %T", user), func(t *testing.T, e *env) {
			l := list{{Object: claim("data-user-0", "1Gi")}, {Object: configMap("between"), Stage: 1}, {Object: user, Stage: 2}, later(3)}
			assert.False(t, e.apply(l, created, created, created, waiting).Ready())
			assert.Len(t, e.requests().Writes(), 3)
			e.requireRest(l)
		}, &corev1.PersistentVolumeClaim{}, user)
	}

	run("a pending claim holds back no consumer for one that has no Pod", func(_ *testing.T, e *env) {
		backup := &batchv1.CronJob{ObjectMeta: named("backup"), Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: job("a", "shop:1").Spec}}}
		backup.Spec.JobTemplate.Spec.Template.Spec.Volumes = mounts.Spec.Template.Spec.Volumes
		e.apply(list{{Object: claim("data-user-0", "1Gi")}, {Object: backup}, {Object: mounts, Stage: 1}}, created, created, created)
	}, &corev1.PersistentVolumeClaim{}, &batchv1.CronJob{}, mounts)

	partitioned := statefulSet("a", "shop:1")
	partitioned.Spec.Replicas, partitioned.Spec.UpdateStrategy.RollingUpdate = new(int32(2)), &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	partitioned.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
	cron := &batchv1.CronJob{ObjectMeta: named("a"), Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: job("a", "shop:1").Spec}}}
	for workload, statuses := range map[client.Object][2]string{
		partitioned: {`{"observedGeneration":1,"replicas":2,"readyReplicas":2,"updatedReplicas":1}`, `{"updatedReplicas":2}`},
		cron:        {`{"active":[{"name":"a-1"}]}`, `{"active":null}`},
	} {
		run(fmt.Sprintf("configuration stays for the old Pods of a ready %T", workload), func(t *testing.T, e *env) {
			e.apply(listOf(workload, configMap("config-1")))
			e.setStatus(workload, statuses[0])
			e.start()
			l := listOf(workload, configMap("config-2"))
			assert.True(t, e.apply(l, unchanged, created, kept).Ready())
			e.setStatus(workload, statuses[1])
			e.awaitRequeue()
			e.apply(l, unchanged, unchanged, pruned)
		}, workload)
	}
}

func TestAPanicInAReadinessFunctionFailsThatChild(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.opts.Readiness = map[client.Object]func(client.Object) children.Readiness{&corev1.ConfigMap{}: func(obj client.Object) children.Readiness {
		return []children.Readiness{{Ready: true}}[len(obj.GetName())-1]
	}}
	for range 2 { // for the reply to a write, and then for an event
		e.start()
		state, err := e.try(listOf(configMap("bad"), configMap("a")))
		require.ErrorContains(t, err, "Options.Readiness panicked")
		assert.Equal(t, children.Failed, state[0].Action)
		assert.True(t, state[1].Ready)
	}
}

func newManager(cfg *rest.Config) (manager.Manager, error) {
	return manager.New(cfg, manager.Options{
		Scheme: testfixture.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
}
