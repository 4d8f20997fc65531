package main

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// life is what happens to the samples: they are created, perhaps edited, and deleted.
type life struct {
	// namespaces are those among the samples. They come first, and are not deleted.
	namespaces []client.Object
	samples    []client.Object
	// edits are merge patches, each for the object that it names.
	edits []client.Object
}

func readLife(samples, edits []string) (l life, err error) {
	all, err := faults.ReadSamples(samples...)
	for _, obj := range all {
		if obj.GetObjectKind().GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Namespace") {
			l.namespaces = append(l.namespaces, obj)
		} else {
			l.samples = append(l.samples, obj)
		}
	}
	if err == nil && len(edits) > 0 {
		l.edits, err = faults.ReadSamples(edits...)
	}
	return l, err
}

func (l life) steps(c faults.Cluster) []faults.Step {
	// As with kubectl. The server would drop a misspelt field, and the sweep miss what it turns on.
	c.Client = client.WithFieldValidation(c.Client, metav1.FieldValidationStrict)
	steps := []faults.Step{{Name: "create", Do: func(ctx context.Context) error { return l.create(ctx, c) }}}
	if len(l.edits) > 0 {
		steps = append(steps, faults.Step{Name: "edit", Do: func(ctx context.Context) error { return l.edit(ctx, c) }})
	}
	return append(steps, faults.Step{Name: "delete", Do: func(ctx context.Context) error { return l.delete(ctx, c) }})
}

// create also makes the namespaces that the samples only name.
func (l life) create(ctx context.Context, c faults.Cluster) error {
	namespaces := slices.Clone(l.namespaces)
	for _, obj := range l.samples {
		if obj.GetNamespace() != "" {
			namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: obj.GetNamespace()}})
		}
	}
	for _, namespace := range namespaces {
		if err := c.Create(namespace)(ctx); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return c.Create(l.samples...)(ctx)
}

func (l life) edit(ctx context.Context, c faults.Cluster) error {
	for _, edit := range l.edits {
		patch, err := json.Marshal(edit)
		if err != nil {
			return err
		}
		if err := c.Patch(edit, string(patch))(ctx); err != nil {
			return err
		}
	}
	return nil
}

// delete goes backwards, since a sample may need those before it. One may have
// gone with another.
func (l life) delete(ctx context.Context, c faults.Cluster) error {
	for _, obj := range slices.Backward(l.samples) {
		if err := c.Delete(obj)(ctx); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
