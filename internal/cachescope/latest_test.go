package cachescope

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

func TestEachInformerListsTheLatestVersion(t *testing.T) {
	for name, opts := range map[string]cache.Options{"plain": {}, "by namespace": {DefaultNamespaces: map[string]cache.Config{"a": {}}}} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			lists := make(chan *http.Request)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("watch") {
					w.WriteHeader(http.StatusUnprocessableEntity) // It streams no lists.
					return
				}
				lists <- r
				<-ctx.Done()
			}))
			defer server.Close()
			defer cancel()
			opts.Mapper = testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)
			c, err := cache.New(&rest.Config{Host: server.URL}, opts)
			require.NoError(t, err)

			_, err = c.GetInformer(ctx, &corev1.Pod{})
			require.NoError(t, err)
			ListLatest(c)
			_, err = c.GetInformer(ctx, &corev1.Secret{})
			require.NoError(t, err)
			go func() { _ = c.Start(ctx) }()
			for _, list := range []*http.Request{<-lists, <-lists} {
				require.Empty(t, list.URL.Query().Get("resourceVersion"), list.URL.Path)
			}
		})
	}
}
