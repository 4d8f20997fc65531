package source_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/reconcilekit/reconcilekit/source"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func run(t *testing.T, informer toolscache.SharedIndexInformer) toolscache.SharedIndexInformer {
	testenv.Run(t, func(ctx context.Context) error {
		informer.RunWithContext(ctx)
		return nil
	})
	return informer
}

func factoryInformer(cfg *rest.Config, namespace string) toolscache.SharedIndexInformer {
	factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(cfg), 0, informers.WithNamespace(namespace))
	return factory.Core().V1().Secrets().Informer()
}

func TestAnyInformerDrivesAController(t *testing.T) {
	ns := srv.Namespace(t)
	require.NoError(t, srv.Client().Create(t.Context(), secret(ns, "before")))
	opts := managerOptions()
	opts.Cache.DefaultNamespaces = map[string]cache.Config{ns: {}, srv.Namespace(t): {}}
	mgr, err := manager.New(srv.Config(), opts)
	require.NoError(t, err)

	managed, err := mgr.GetCache().GetInformer(t.Context(), &corev1.Secret{})
	require.NoError(t, err)
	metadataOnly := metadatainformer.NewFilteredSharedInformerFactory(metadata.NewForConfigOrDie(srv.Config()), 0, ns, nil).
		ForResource(corev1.SchemeGroupVersion.WithResource("secrets")).Informer()

	a, b, c := &recorder[*corev1.Secret]{}, &recorder[*metav1.PartialObjectMetadata]{}, &recorder[*corev1.Secret]{}
	controllers := []*lines{
		addController(t, mgr, newSource(t, run(t, factoryInformer(srv.Config(), ns)), a)),
		addController(t, mgr, newSource(t, run(t, metadataOnly), b)),
		addController(t, mgr, newSource(t, managed, c)),
	}
	testenv.Run(t, mgr.Start)
	for _, reconciled := range controllers {
		reconciled.await(t, "before")
	}

	after := secret(ns, "after")
	require.NoError(t, srv.Client().Create(t.Context(), after))
	after.Labels = map[string]string{"changed": "true"}
	require.NoError(t, srv.Client().Update(t.Context(), after))
	require.NoError(t, srv.Client().Delete(t.Context(), after))
	for i, events := range []*lines{&a.lines, &b.lines, &c.lines} {
		events.await(t, "delete after")
		assert.Equal(t, []string{"initial before", "create after", "update after", "delete after"}, events.all())
		controllers[i].await(t, "after")
	}
}

func TestWrongTypeStopsTheStartAndNamesBothTypes(t *testing.T) {
	ns := srv.Namespace(t)
	require.NoError(t, srv.Client().Create(t.Context(), secret(ns, "a")))
	mgr := newManager(t, srv.Config())
	addController(t, mgr, newSource(t, run(t, factoryInformer(srv.Config(), ns)), &recorder[*corev1.ConfigMap]{}))

	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	err := mgr.Start(ctx)
	require.ErrorIs(t, err, source.ErrWrongType)
	assert.Regexp(t, `under-test.*holds \*v1\.Secret.*takes \*v1\.ConfigMap`, err.Error())
}

// gap cuts watches, and refuses to resume them, as a server does whose history
// has moved on.
type gap struct {
	next   http.RoundTripper
	closed sync.RWMutex // held for writing while the gap lasts
	mu     sync.Mutex
	bodies []io.Closer
	cut    bool
}

func (g *gap) RoundTrip(req *http.Request) (*http.Response, error) {
	g.closed.RLock()
	defer g.closed.RUnlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	query := req.URL.Query()
	if g.cut && query.Has("watch") && !query.Has("sendInitialEvents") {
		g.cut = false
		return &http.Response{StatusCode: http.StatusGone, Request: req, Body: io.NopCloser(strings.NewReader(""))}, nil
	}
	resp, err := g.next.RoundTrip(req)
	if err == nil && query.Has("watch") {
		g.bodies = append(g.bodies, resp.Body)
	}
	return resp, err
}

func (g *gap) during(f func()) {
	g.closed.Lock()
	defer g.closed.Unlock()
	for _, body := range g.bodies {
		_ = body.Close()
	}
	g.cut = true
	f()
}

func TestDeleteDuringAWatchGapArrivesFlagged(t *testing.T) {
	t.Parallel()
	ns, cfg, g := srv.Namespace(t), srv.Config(), &gap{}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		if g.next == nil {
			g.next = next
		}
		return g
	})
	events := &recorder[*corev1.Secret]{}
	src := newSource(t, run(t, factoryInformer(cfg, ns)), events)
	require.NoError(t, src.Start(t.Context(), nil))
	require.NoError(t, src.WaitForSync(t.Context()))
	require.NoError(t, srv.Client().Create(t.Context(), secret(ns, "lost")))
	events.await(t, "create lost")

	g.during(func() { require.NoError(t, srv.Client().Delete(t.Context(), secret(ns, "lost"))) })
	events.await(t, "tombstone lost")
}

func TestSetUpMistakesAreErrors(t *testing.T) {
	informer, h := factoryInformer(srv.Config(), ""), &recorder[*corev1.Secret]{}
	type options = source.Options[*corev1.Secret]

	_, err := source.New("", informer, h, options{})
	assert.ErrorContains(t, err, "no name")
	_, err = source.New("s", nil, h, options{})
	assert.ErrorContains(t, err, "informer is nil")
	_, err = source.New("s", informer, (*recorder[*corev1.Secret])(nil), options{})
	assert.ErrorContains(t, err, "handler is nil")
	_, err = source.New("s", informer, h, options{Predicates: []predicate.TypedPredicate[*corev1.Secret]{nil}})
	assert.ErrorContains(t, err, "predicate is nil")

	src := newSource(t, informer, h)
	assert.ErrorContains(t, src.WaitForSync(t.Context()), "not started")
	require.NoError(t, src.Start(t.Context(), nil))
	assert.ErrorContains(t, src.Start(t.Context(), nil), "started twice")
}
