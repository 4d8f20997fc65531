package testenv

import (
	"context"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// WaitFor reads the object with the namespace and name of obj into obj, until
// it exists and meets the condition. After a minute it fails the test, and shows
// the object as it last was, without a Secret's values.
func WaitFor[T client.Object](tb testing.TB, c client.Client, obj T, condition func(T) bool) {
	tb.Helper()
	await(tb, c, obj, "meet the condition", func(err error) bool { return err == nil && condition(obj) })
}

// WaitGone waits until no object has the namespace and name of obj. It fails
// like [WaitFor].
func WaitGone(tb testing.TB, c client.Client, obj client.Object) {
	tb.Helper()
	await(tb, c, obj, "go away", apierrors.IsNotFound)
}

func await(tb testing.TB, c client.Client, obj client.Object, goal string, reached func(readErr error) bool) {
	tb.Helper()
	key := client.ObjectKeyFromObject(obj)
	gvk, err := c.GroupVersionKindFor(obj)
	if err != nil {
		tb.Fatalf("wait for %s: %v", key, err)
	}
	if key.Name == "" {
		tb.Fatalf("wait for a %s: it has no name", gvk.Kind)
	}
	ctx := tb.Context()
	if ctx.Err() != nil { // in a clean-up
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	var last error
	delays := wait.Backoff{Duration: 2 * time.Millisecond, Factor: 1.5, Cap: 100 * time.Millisecond, Steps: 20}.DelayFunc()
	err = delays.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, key, obj)
		if ctx.Err() == nil {
			last = err
		}
		if reached(err) {
			return true, nil
		}
		return false, runFailure(tb)
	})
	switch {
	case err == nil:
	case runFailure(tb) != nil:
		tb.Fatalf("%s %s cannot %s: testenv.Run: %v", gvk.Kind, key, goal, runFailure(tb))
	case last != nil:
		tb.Fatalf("%s %s did not %s in time: %v", gvk.Kind, key, goal, last)
	default:
		tb.Fatalf("%s %s did not %s in time. It is:\n%s", gvk.Kind, key, goal, show(obj, gvk.GroupKind().String() == "Secret"))
	}
}

// show returns obj as YAML, without managedFields or a Secret's values.
func show(obj client.Object, secret bool) string {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	if err != nil {
		return err.Error()
	}
	unstructured.RemoveNestedField(fields, "metadata", "managedFields")
	if data, ok := fields["data"].(map[string]any); ok && secret {
		for key := range data {
			data[key] = "(hidden)"
		}
	}
	text, err := yaml.Marshal(fields)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
