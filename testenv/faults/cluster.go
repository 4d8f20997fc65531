package faults

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// Cluster is the test's own access to the API server of one run. Its requests
// meet no faults. What is created through it is removed after the run.
type Cluster struct {
	// Client reads from the server, never from a cache.
	Client client.Client
	// Config is for building other clients.
	Config *rest.Config
	// Server is for what only it can do, such as SetRollout. What is created
	// through its own client is neither compared nor removed.
	Server *testenv.Server
}

// Create returns a [Step.Do] that creates objs in order. Like Delete and Patch
// it works on copies, so steps and runs can share their objects. An object that
// needs a namespace and has none gets "default", as with kubectl.
func (c Cluster) Create(objs ...client.Object) func(context.Context) error {
	return c.onCopies(objs, func(ctx context.Context, obj client.Object) error { return c.Client.Create(ctx, obj) })
}

// Delete returns a [Step.Do] that deletes objs in order.
func (c Cluster) Delete(objs ...client.Object) func(context.Context) error {
	return c.onCopies(objs, func(ctx context.Context, obj client.Object) error { return c.Client.Delete(ctx, obj) })
}

// Patch returns a [Step.Do] that sends obj a JSON merge patch.
func (c Cluster) Patch(obj client.Object, mergePatch string) func(context.Context) error {
	return c.onCopies([]client.Object{obj}, func(ctx context.Context, obj client.Object) error {
		return c.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(mergePatch)))
	})
}

func (c Cluster) onCopies(objs []client.Object, do func(context.Context, client.Object) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, obj := range objs {
			obj = obj.DeepCopyObject().(client.Object)
			// An error here is the request's too.
			if namespaced, _ := c.Client.IsObjectNamespaced(obj); namespaced && obj.GetNamespace() == "" {
				obj.SetNamespace(metav1.NamespaceDefault)
			}
			if err := do(ctx, obj); err != nil {
				return err
			}
		}
		return nil
	}
}
