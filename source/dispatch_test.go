package source_test

import (
	"context"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/source"
)

// tap lets a test send a source the notifications that no server produces on demand.
type tap struct {
	source.Informer
	toolscache.ResourceEventHandler
}

func (p *tap) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, opts toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	p.ResourceEventHandler = h
	return p.Informer.AddEventHandlerWithOptions(h, opts)
}

func startTapped[T client.Object](ctx context.Context, t *testing.T, h handler.TypedEventHandler[T, reconcile.Request], opts source.Options[T]) *tap {
	informer := &tap{Informer: preloaded{}.informer()}
	src, err := source.New("tapped", informer, h, opts)
	require.NoError(t, err)
	require.NoError(t, src.Start(ctx, nil))
	return informer
}

// deleted returns what a handler of T gets for a tombstone, after the given adds.
func deleted[T client.Object](t *testing.T, tombstone toolscache.DeletedFinalStateUnknown, earlier ...client.Object) T {
	var got event.TypedDeleteEvent[T]
	informer := startTapped(t.Context(), t, handler.TypedFuncs[T, reconcile.Request]{
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], _ queue) { got = e },
	}, source.Options[T]{})
	for _, obj := range earlier {
		informer.OnAdd(obj, true)
	}
	informer.OnDelete(tombstone)
	require.True(t, got.DeleteStateUnknown)
	return got.Object
}

func TestTombstoneWithOnlyAKeyIsDelivered(t *testing.T) {
	keyOnly := toolscache.DeletedFinalStateUnknown{Key: "ns/a"}
	assert.Equal(t, secret("ns", "a"), deleted[*corev1.Secret](t, keyOnly))
	assert.Equal(t, secret("", "a"), deleted[*corev1.Secret](t, toolscache.DeletedFinalStateUnknown{Key: "a", Obj: (*corev1.Secret)(nil)}))
	assert.Equal(t, "a", deleted[client.Object](t, keyOnly).GetName())
	assert.Equal(t, secret("ns", "a"), deleted[client.Object](t, keyOnly, secret("ns", "b")), "it has the informer's Go type")

	widget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget"}}
	assert.Equal(t, "Widget", deleted[*unstructured.Unstructured](t, keyOnly, widget).GetKind())
}

func TestLaterBadPayloadIsDroppedLoggedAndCounted(t *testing.T) {
	logged, events, registry := &lines{}, &recorder[*corev1.ConfigMap]{}, prometheus.NewRegistry()
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged.add(line) }, funcr.Options{}))
	informer := startTapped(ctx, t, events, source.Options[*corev1.ConfigMap]{Registerer: registry})

	wrong, right := &corev1.Secret{StringData: map[string]string{"password": "hunter2"}}, &corev1.ConfigMap{}
	right.Name = "right"
	informer.OnAdd(wrong, false)
	informer.OnUpdate(right, wrong)
	informer.OnDelete(wrong)
	informer.OnDelete(toolscache.DeletedFinalStateUnknown{Key: "ns/a", Obj: wrong})
	informer.OnAdd(nil, false)
	informer.OnAdd((*corev1.ConfigMap)(nil), false)
	informer.OnDelete(nil)
	informer.OnDelete(toolscache.DeletedFinalStateUnknown{Key: "not/a/key"})
	informer.OnUpdate(wrong, right)

	assert.Equal(t, []string{"create right"}, events.all())
	require.Len(t, logged.all(), 8)
	for _, line := range logged.all()[:4] {
		assert.Regexp(t, `v1\.Secret.*v1\.ConfigMap.*tapped`, line)
		assert.NotContains(t, line, "hunter2")
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	assert.Equal(t, "reconcilekit_source_dropped_events_total", families[0].GetName())
	assert.Equal(t, 8.0, families[0].Metric[0].GetCounter().GetValue())
}

func TestEveryPredicateMustAcceptAnEvent(t *testing.T) {
	not := func(name string) predicate.TypedPredicate[*corev1.Secret] {
		return predicate.NewTypedPredicateFuncs(func(s *corev1.Secret) bool { return s.Name != name })
	}
	events := &recorder[*corev1.Secret]{}
	informer := startTapped(t.Context(), t, events, source.Options[*corev1.Secret]{
		Predicates: []predicate.TypedPredicate[*corev1.Secret]{not("a"), not("b")},
	})
	for _, name := range []string{"a", "b", "c"} {
		informer.OnAdd(secret("ns", name), false)
		informer.OnUpdate(secret("ns", name), secret("ns", name))
		informer.OnDelete(secret("ns", name))
	}
	assert.Equal(t, []string{"create c", "update c", "delete c"}, events.all())
}
