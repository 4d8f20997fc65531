package handler_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/handler"
)

func TestStockMappingsGiveTheOwnersOwnQueueKey(t *testing.T) {
	const key = "example.com/owner"
	must := func(fn handler.MapFunc[client.Object], err error) handler.MapFunc[client.Object] {
		require.NoError(t, err)
		return fn
	}
	label := func(s handler.Scope) handler.MapFunc[client.Object] {
		return must(handler.ByLabel[client.Object](key, s))
	}
	annotation := func(s handler.Scope) handler.MapFunc[client.Object] {
		return must(handler.ByAnnotation[client.Object](key, s))
	}
	byNamespace := handler.ByNamespace[client.Object]

	for name, tc := range map[string]struct {
		fn                           handler.MapFunc[client.Object]
		namespace, label, annotation string
		want                         string
		terminal                     bool
	}{
		"namespace names a cluster-scoped owner": {fn: byNamespace(handler.ClusterScoped), namespace: "ns", want: "/ns"},
		"namespace names an owner inside it":     {fn: byNamespace(handler.Namespaced), namespace: "ns", want: "ns/ns"},
		"no namespace names nobody":              {fn: byNamespace(handler.ClusterScoped)},
		"label names a neighbour":                {fn: label(handler.Namespaced), namespace: "ns", label: "a", want: "ns/a"},
		"label names a cluster-scoped owner":     {fn: label(handler.ClusterScoped), namespace: "ns", label: "a", want: "/a"},
		"an annotation is not a label":           {fn: label(handler.Namespaced), namespace: "ns", annotation: "a"},
		"label cannot supply a namespace":        {fn: label(handler.Namespaced), label: "a", terminal: true},
		"annotation names a neighbour":           {fn: annotation(handler.Namespaced), namespace: "ns", annotation: "a", want: "ns/a"},
		"annotation names an owner elsewhere":    {fn: annotation(handler.Namespaced), namespace: "ns", annotation: "other/a", want: "other/a"},
		"cluster-scoped owner has one key":       {fn: annotation(handler.ClusterScoped), namespace: "ns", annotation: "other/a", want: "/a"},
		"printed cluster-scoped key":             {fn: annotation(handler.ClusterScoped), annotation: "/a", want: "/a"},
		"annotation without a name":              {fn: annotation(handler.Namespaced), namespace: "ns", annotation: "other/", terminal: true},
		"annotation with too many parts":         {fn: annotation(handler.Namespaced), namespace: "ns", annotation: "a/b/c", terminal: true},
	} {
		t.Run(name, func(t *testing.T) {
			requests, err := tc.fn(t.Context(), &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
				Namespace: tc.namespace, Name: "child",
				Labels: map[string]string{key: tc.label}, Annotations: map[string]string{key: tc.annotation},
			}})
			if tc.terminal {
				assert.ErrorIs(t, err, reconcile.TerminalError(nil))
			} else {
				assert.NoError(t, err)
			}
			if tc.want == "" {
				assert.Empty(t, requests)
				return
			}
			require.Len(t, requests, 1)
			assert.Equal(t, tc.want, requests[0].String())
		})
	}
}
