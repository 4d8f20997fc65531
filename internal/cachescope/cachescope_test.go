package cachescope

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestEachWayToSelectIsRead(t *testing.T) {
	x, y := labels.SelectorFromSet(labels.Set{"k": "x"}), labels.SelectorFromSet(labels.Set{"k": "y"})
	namespaces := map[string]cache.Config{"a": {LabelSelector: y}, "b": {}}
	pods := map[client.Object]cache.ByObject{&corev1.Pod{}: {Field: fields.OneTermEqualSelector("f", "1")}}
	for _, tc := range []struct {
		opts       cache.Options
		kind, want string
	}{
		{cache.Options{}, "Pod", "map[:{<nil> <nil>}]"},
		{cache.Options{DefaultLabelSelector: x, DefaultNamespaces: namespaces}, "Pod", "map[a:{k=y <nil>} b:{k=x <nil>}]"},
		{cache.Options{DefaultLabelSelector: x, DefaultNamespaces: namespaces}, "Node", "map[:{k=x <nil>}]"},
		{cache.Options{DefaultNamespaces: namespaces, ByObject: pods}, "Pod", "map[a:{k=y f=1} b:{<nil> f=1}]"},
		{cache.Options{DefaultNamespaces: namespaces, ByObject: pods}, "Secret", "map[a:{k=y <nil>} b:{<nil> <nil>}]"},
	} {
		tc.opts.Mapper = testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)
		c, err := cache.New(&rest.Config{Host: "https://127.0.0.1:1"}, tc.opts) // it is never started
		require.NoError(t, err)
		type wrapper struct{ cache.Cache }
		for _, c := range []cache.Cache{c, wrapper{c}, &wrapper{c}} {
			require.Equal(t, tc.want, fmt.Sprint(Of(c, corev1.SchemeGroupVersion.WithKind(tc.kind), tc.kind != "Node")))
		}
	}
	require.Empty(t, Of(nil, corev1.SchemeGroupVersion.WithKind("Pod"), true))
}
