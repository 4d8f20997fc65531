package crdguard_test

import (
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/crdguard"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

func TestFourWebhooksThatHangCostOneTimeOutAndHoldUpNoOtherCRD(t *testing.T) {
	fifth := newCluster(t)
	hang := testfixture.Conversion(t, func(*unstructured.Unstructured) { <-t.Context().Done() })
	sets := []*crdinstall.Set{fifth.install("", fifth.ship("", "size"))}
	var hung []*cluster
	for range 4 {
		c := newGroup(t)
		hung, sets = append(hung, c), append(sets, c.storedTwice())
		c.edit(func(live *crd) { live.Spec.Conversion = hang })
	}
	all, err := crdinstall.Merge(sets...)
	require.NoError(t, err)

	// Until the fifth is repaired, no read of the objects ends.
	var reads, failed atomic.Int64
	cfg, repaired := server.Config(), make(chan struct{})
	testfixture.Intercept(cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if apirequest.Parse(r).Resource != "widgets" {
			return next.RoundTrip(r)
		}
		reads.Add(1)
		resp, err := next.RoundTrip(r)
		if err == nil && resp.StatusCode != http.StatusOK {
			failed.Add(1)
		}
		select {
		case <-repaired:
		case <-r.Context().Done():
		}
		return resp, err
	})
	g := fifth.guardIn(cfg, manager.Options{}, all, crdinstall.Options{}, crdguard.Options{})
	require.Eventually(t, func() bool { return reads.Load() == 4 }, deadline, tick)
	fifth.delete()
	g.awaitEvent("Recreated")
	close(repaired)

	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		return // the rest takes the server's 30 s
	}
	for i, c := range hung {
		require.Eventually(t, func() bool { return c.state("", sets[i+1]) == crdinstall.InSync }, 2*deadline, time.Second)
		require.Eventually(t, func() bool {
			_, err := c.widgets.Get(t.Context(), "a", metav1.GetOptions{})
			return err == nil
		}, deadline, tick)
	}
	assert.LessOrEqual(t, failed.Load(), int64(8), "one each, and one more if the server is slow to drop the webhook")
}
