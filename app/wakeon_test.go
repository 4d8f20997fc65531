package app_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/reconcilekit/reconcilekit/app"
)

func TestOnlyTheUpdatesThatMatterWakeAReferrer(t *testing.T) {
	for _, place := range []string{"cached", "hidden"} {
		t.Run(place, func(t *testing.T) {
			f, ctx := newFixture(t), t.Context()
			f.tune = func(o *manager.Options) { o.Cache.DefaultLabelSelector, _ = labels.Parse("!hidden") }
			cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "c", Labels: map[string]string{place: ""}}}
			require.NoError(t, f.Other.Create(ctx, cm))
			f.Create("w")
			f.Patch("w", `{"spec":{"secret":"c"}}`)
			asked := make(chan string, 1)
			wakeOn := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
				value := e.ObjectNew.(*corev1.ConfigMap).Data["k"]
				if asked <- value; value == "panic" {
					panic(value)
				}
				return value == "wake"
			}}
			f.start(hooks{Refs: refTo(schema.GroupKind{Kind: "ConfigMap"}), Apply: func(_ context.Context, w *Widget) (app.Result, error) {
				w.Status.ID = fmt.Sprint(f.applies.Load())
				return app.Result{}, nil
			}}, app.Options{RefKinds: []app.RefKind{{Object: &corev1.ConfigMap{}, WakeOn: wakeOn}}})
			f.await(hasID("1"))
			update := func(value string) {
				cm.Data = map[string]string{"k": value}
				require.NoError(t, f.Other.Update(ctx, cm))
				require.Equal(t, value, receive(t, asked))
			}

			update("a")
			update("b")
			f.settle()
			require.EqualValues(t, 1, f.applies.Load())
			update("wake")
			f.await(hasID("2"))
			update("panic")
			f.await(hasID("3"))
			require.NoError(t, f.Other.Delete(ctx, cm))
			f.await(func(w *Widget) bool { return w.Status.ID > "3" })
		})
	}
}
