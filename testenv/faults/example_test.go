package faults_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func ExampleSweep() {
	var t *testing.T // that of your test

	// The operator can be anything built from cfg. This one runs once, like a Job.
	operator := func(ctx context.Context, cfg *rest.Config) error {
		token := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "token-"}}
		_, err := kubernetes.NewForConfigOrDie(cfg).CoreV1().Secrets("shop").Create(ctx, token, metav1.CreateOptions{})
		return err
	}

	// This fails at crash-after and lost-reply, where a second token is made.
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: operator, Steps: []faults.Step{{
			Name: "install",
			Do:   c.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}),
			Check: func(ctx context.Context) error {
				var tokens corev1.SecretList
				if err := c.Client.List(ctx, &tokens, client.InNamespace("shop")); err != nil || len(tokens.Items) == 1 {
					return err
				}
				return fmt.Errorf("there are %d tokens, want 1", len(tokens.Items))
			},
		}}}
	}, faults.Options{Setup: func(context.Context, *rest.Config) error { return nil }})
}

func ExampleCall() {
	var runOperator func(ctx context.Context, cfg *rest.Config, createBucket func(key string) error) error
	var steps func(c client.Client, buckets *sync.Map) []faults.Step
	var t *testing.T

	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		var buckets sync.Map // outlives a crash, but not the run
		return faults.Scenario{
			Operator: func(ctx context.Context, cfg *rest.Config) error {
				return runOperator(ctx, cfg, func(key string) error {
					return faults.Call(ctx, "create-bucket", func() error {
						buckets.Store(key, true)
						return nil
					})
				})
			},
			Steps: steps(c.Client, &buckets),
		}
	}, faults.Options{})
}

func ExampleTransport() {
	var scheme *runtime.Scheme
	var addControllers func(manager.Manager, *http.Client) error

	operator := faults.Manager(scheme, func(ctx context.Context, mgr manager.Manager) error {
		cloud := &http.Client{Transport: faults.Transport(ctx, nil)}
		return addControllers(mgr, cloud)
	})
	_ = faults.Scenario{Operator: operator}
}
