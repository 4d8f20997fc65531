package faults

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cluster is the test's own access to the API server of one run. Its requests
// meet no faults. What is created through it is removed after the run.
type Cluster struct {
	// Client reads from the server, never from a cache.
	Client client.Client
	// Config is for building other clients.
	Config *rest.Config
}

// Create returns a [Step.Do] that creates objs in order. Like Delete and Patch
// it works on copies, so steps and runs can share their objects.
func (c Cluster) Create(objs ...client.Object) func(context.Context) error {
	return onCopies(objs, func(ctx context.Context, obj client.Object) error { return c.Client.Create(ctx, obj) })
}

// Delete returns a [Step.Do] that deletes objs in order.
func (c Cluster) Delete(objs ...client.Object) func(context.Context) error {
	return onCopies(objs, func(ctx context.Context, obj client.Object) error { return c.Client.Delete(ctx, obj) })
}

// Patch returns a [Step.Do] that sends obj a JSON merge patch.
func (c Cluster) Patch(obj client.Object, mergePatch string) func(context.Context) error {
	return onCopies([]client.Object{obj}, func(ctx context.Context, obj client.Object) error {
		return c.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(mergePatch)))
	})
}

func onCopies(objs []client.Object, do func(context.Context, client.Object) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, obj := range objs {
			if err := do(ctx, obj.DeepCopyObject().(client.Object)); err != nil {
				return err
			}
		}
		return nil
	}
}
