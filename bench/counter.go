package main

import (
	"net/http"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// counter is a testenv.Counter that is replaced on a Reset. That one keeps the
// rights that were needed for each object, which would count as the operator's heap.
type counter struct{ current atomic.Pointer[counting] }

type counting struct {
	*testenv.Counter
	wrap transport.WrapperFunc
}

// counted returns a copy of cfg, and the counter of its requests.
func counted(cfg *rest.Config) (*rest.Config, *counter) {
	c := &counter{}
	c.Reset()
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingTransport{c, next} })
	return cfg, c
}

func (c *counter) Requests() testenv.Requests { return c.current.Load().Requests() }

func (c *counter) Reset() {
	cfg, fresh := testenv.Count(&rest.Config{})
	c.current.Store(&counting{fresh, cfg.WrapTransport})
}

type countingTransport struct {
	counter *counter
	next    http.RoundTripper
}

func (t countingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.counter.current.Load().wrap(t.next).RoundTrip(req)
}
