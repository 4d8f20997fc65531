package children_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	goruntime "runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// This is not parallel, since the heap is that of the whole process. The copies
// never reach the server, whose memory would count too if it is embedded.
func TestALargeSecretInManyNamespacesIsHeldOnlyOnce(t *testing.T) {
	const copies, size = 40, 1_000_000
	liveHeap := func() int64 {
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	cfg := server.Config()
	var writes, peak int64
	testfixture.Intercept(cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodPatch {
			return next.RoundTrip(r)
		}
		if writes++; writes == 1 || writes == copies {
			peak = max(peak, liveHeap())
		}
		reply := httptest.NewRecorder()
		reply.Header().Set("Content-Type", "application/json")
		_, err := io.Copy(reply, r.Body)
		return reply.Result(), err
	})
	mgr, err := newManager(cfg)
	require.NoError(t, err)
	e := &env{t: t}
	e.kids, err = children.New(mgr, &Shop{}, children.Options{Domain: domain, Kinds: []client.Object{&corev1.Secret{}}})
	require.NoError(t, err)
	e.watch()

	data := map[string][]byte{"k": make([]byte, size)}
	var l list
	for i := range copies {
		l = append(l, children.Child{Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("n", i), Name: "a"}, Data: data}, Prune: children.PruneNever})
	}
	before := liveHeap()
	_, err = e.kids.Apply(t.Context(), &Shop{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a", UID: "a"}}, l)
	require.NoError(t, err)
	require.EqualValues(t, copies, writes)
	assert.Less(t, peak-before, int64(copies*size/2))
}
