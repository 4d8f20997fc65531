package testenv_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func Example() {
	ctx := context.Background()
	server, err := testenv.Start(ctx, testenv.Options{}) // in a test: testenv.New(t)
	if err != nil {
		panic(err)
	}
	defer func() { _ = server.Stop() }()

	cfg, counter := testenv.Count(server.Config())
	c, err := client.New(cfg, client.Options{})
	if err != nil {
		panic(err)
	}
	if err := c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}}); err != nil {
		panic(err)
	}
	fmt.Println(counter.Requests().Writes())
	// Output: [create configmaps default: 201]
}
