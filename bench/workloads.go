package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	podsPerSet = 3
	// standInWorkers is as many as testenv's controllers have.
	standInWorkers = 16
)

// workloadRun makes StatefulSets on a new kube-apiserver.
type workloadRun struct {
	sets int
	// real runs kube-controller-manager in place of testenv's controllers.
	real bool
}

func measureWorkloads(ctx context.Context, s settings) ([]line, error) {
	sides := []workloadRun{{sets: s.statefulSets}, {sets: s.statefulSets, real: true}, {sets: 10 * s.statefulSets}}
	results, err := alternate(ctx, sides, s.repeats, func(r workloadRun, warmUp bool) (float64, error) {
		if warmUp { // Each run warms up its own server.
			return 0, nil
		}
		return r.run(ctx)
	})
	if err != nil {
		return nil, err
	}
	measure := func(r workloadRun) string {
		return fmt.Sprintf("time until %d StatefulSets of %d Pods are ready, s", r.sets, podsPerSet)
	}
	return []line{
		{"testenv's controllers", measure(sides[0]), results[0], "kube-controller-manager", results[1], atMostTimes(1)},
		{"", measure(sides[2]), results[2], fmt.Sprint(s.statefulSets, " of them"), results[0], atMostTimes(12)},
	}, nil
}

func (r workloadRun) run(ctx context.Context) (seconds float64, err error) {
	var opts testenv.Options
	if r.real {
		opts.Controllers = testenv.NoControllers
	}
	srv, err := testenv.Start(ctx, opts)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, srv.Stop()) }()
	clients, err := kubernetes.NewForConfig(srv.Config())
	if err != nil {
		return 0, err
	}
	ctx, stop := context.WithTimeout(ctx, 30*time.Minute)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	if r.real {
		group.Go(func() error { return runControllerManager(ctx, srv.Kubeconfig()) })
		group.Go(func() error { return runNode(ctx, clients) })
	}
	group.Go(func() error {
		if err := rollOut(ctx, clients, metav1.NamespacePublic, 1); err != nil {
			return err
		}
		started := time.Now()
		if err := rollOut(ctx, clients, metav1.NamespaceDefault, r.sets); err != nil {
			return err
		}
		seconds = time.Since(started).Seconds()
		stop()
		return nil
	})
	if err := group.Wait(); seconds == 0 {
		return 0, err
	}
	return seconds, nil
}

// rollOut creates n StatefulSets, and returns once they are ready.
func rollOut(ctx context.Context, clients kubernetes.Interface, namespace string, n int) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	factory := informers.NewSharedInformerFactoryWithOptions(clients, 0, informers.WithNamespace(namespace))
	ready, done := sets.New[string](), make(chan struct{})
	see := func(item any) {
		if set := item.(*appsv1.StatefulSet); set.Status.ReadyReplicas == podsPerSet && !ready.Has(set.Name) && ready.Insert(set.Name).Len() == n {
			close(done)
		}
	}
	_, err := factory.Apps().V1().StatefulSets().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, item any) { see(item) }})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	for i := range n {
		name := fmt.Sprint("db-", i)
		labels := map[string]string{"app": name}
		_, err := clients.AppsV1().StatefulSets(namespace).Create(ctx, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(podsPerSet)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:1"}}}},
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runControllerManager runs the StatefulSet controller and the garbage collector, with no rate limit to speak of.
func runControllerManager(ctx context.Context, kubeconfig []byte) (err error) {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	file := filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(file, kubeconfig, 0o600); err != nil {
		return err
	}
	err = exec.CommandContext(ctx, filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kube-controller-manager"),
		"--kubeconfig", file, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=10000", "--kube-api-burst=10000",
		fmt.Sprint("--concurrent-statefulset-syncs=", standInWorkers), "--controllers=statefulset-controller,garbage-collector-controller").Run()
	return fmt.Errorf("kube-controller-manager: %w", err)
}

// runNode does the least that a scheduler and a kubelet could: two requests for each Pod.
func runNode(ctx context.Context, clients kubernetes.Interface) error {
	group, ctx := errgroup.WithContext(ctx)
	added := make(chan client.Object)
	factory := informers.NewSharedInformerFactory(clients, 0)
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(item any) {
		select {
		case added <- item.(client.Object):
		case <-ctx.Done():
		}
	}})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	start := func(pod client.Object) error {
		pods := clients.CoreV1().Pods(pod.GetNamespace())
		err := pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.GetName()}, Target: corev1.ObjectReference{Name: "node"}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		const running = `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`
		_, err = pods.Patch(ctx, pod.GetName(), types.MergePatchType, []byte(running), metav1.PatchOptions{}, "status")
		return err
	}
	group.SetLimit(standInWorkers)
	for {
		select {
		case pod := <-added:
			group.Go(func() error { return start(pod) })
		case <-ctx.Done():
			return group.Wait()
		}
	}
}
