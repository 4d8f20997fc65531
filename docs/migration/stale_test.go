package migration

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// heldBody delivers nothing while hold is locked.
type heldBody struct {
	io.ReadCloser
	hold *sync.RWMutex
}

func (b heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.hold.RLock()
	defer b.hold.RUnlock()
	return n, err
}

func TestWithoutAGenerationFilterARetryFromAStaleCopyIsCorrected(t *testing.T) {
	var hold sync.RWMutex
	e := testfixture.NewEnv(t, srv, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if err == nil && r.URL.Query().Has("watch") {
			resp.Body = heldBody{resp.Body, &hold}
		}
		return resp, err
	})
	isReady := func(w *Widget) bool { return status.IsTrue(w, status.Ready) }
	stop, w := start(e, &Cloud{}, setUpBlocks), e.Create("w")
	testenv.WaitFor(t, e.Other, w, isReady)
	stop()

	// The first reconcile stores Ready=False. Its retry succeeds on a copy that still says True.
	var calls atomic.Int32
	retried := make(chan struct{})
	start(e, &Cloud{fail: func() error {
		switch calls.Add(1) {
		case 1:
			hold.Lock()
			return errors.New("the cloud is down")
		case 2:
			hold.Unlock()
			close(retried)
		}
		return nil
	}}, setUpBlocks)
	<-retried
	testenv.WaitFor(t, e.Other, w, isReady)
}
