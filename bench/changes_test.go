package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

var changeRepeats = flag.Int("change-repeats", 0, "measure the cost of a change so many times")

// Like the cost of a fault point, this is a row of the table.
func TestCostOfAChange(t *testing.T) {
	if *changeRepeats < 1 {
		t.Skip("run it with -change-repeats 3, and with KUBEBUILDER_ASSETS set")
	}
	klog.SetLogger(logr.Discard())
	const envtest, few, many, changesPerField = 0, 8, 80, 4
	results, err := alternate(t.Context(), []int{envtest, few, many}, *changeRepeats, func(fields int, warmUp bool) (float64, error) {
		if fields == envtest {
			return timeEnvtest(t.Context())
		}
		if warmUp {
			fields = few
		}
		started := time.Now()
		report, err := changes.Run(t.Context(), faults.Manager(clientgoscheme.Scheme, runServers), []client.Object{newServer()}, changes.Options{
			Server: testenv.Options{Embedded: true, CRDs: serverCRD(fields)},
		})
		require.Equal(t, changes.Report{Planned: fields * changesPerField, Played: fields * changesPerField}, report, "%v", err)
		return time.Since(started).Seconds(), err
	})
	require.NoError(t, err)
	const work = "A change sweep"
	perChange := sampleOf(results[2], func(whole float64) float64 { return whole / (many * changesPerField) })
	fmt.Print(table([]line{
		{work, "whole time per change among 320, s", perChange, "one start of envtest", results[envtest], atMostTimes(0.1)},
		{work, "time for 320 changes, s", results[2], "for 32", results[1], atMostTimes(12)},
	}))
}

func newServer() *unstructured.Unstructured {
	server := &unstructured.Unstructured{}
	server.SetAPIVersion("bench.example.com/v1")
	server.SetKind("Server")
	server.SetName("a")
	return server
}

func serverCRD(fields int) *testenv.Manifests {
	var properties []string
	for i := range fields {
		properties = append(properties, fmt.Sprintf("setting%02d: {type: string}", i))
	}
	return testenv.FS(fstest.MapFS{"crd.yaml": {Data: fmt.Appendf(nil, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servers.bench.example.com}
spec:
  group: bench.example.com
  scope: Namespaced
  names: {kind: Server, plural: servers}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}
`, strings.Join(properties, ", "))}})
}

// runServers keeps a Service and a Deployment, whose one Pod has each setting as a variable.
func runServers(_ context.Context, mgr ctrl.Manager) error {
	kids, err := children.New(mgr, newServer(), children.Options{Domain: "bench.example.com", Kinds: []client.Object{&appsv1.Deployment{}, &corev1.Service{}}})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(newServer()).WatchesRawSource(kids.Source()).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		server := newServer()
		if err := mgr.GetCache().Get(ctx, req.NamespacedName, server); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		settings, _, _ := unstructured.NestedStringMap(server.Object, "spec")
		container := corev1.Container{Name: "server", Image: "server:1"}
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: settings[name]})
		}
		named, labels := metav1.ObjectMeta{Name: req.Name}, map[string]string{"server": req.Name}
		_, err := kids.Apply(ctx, server, []children.Child{
			{Object: &corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80}}}}},
			{Object: &appsv1.Deployment{ObjectMeta: named, Spec: appsv1.DeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{container}}},
			}}},
		})
		return ctrl.Result{}, err
	}))
}
