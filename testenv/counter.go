package testenv

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/rbac"
)

// Request is one call to the API server. For discovery only Verb and Code are set.
type Request struct {
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb        string
	Group       string
	Resource    string
	Subresource string
	Namespace   string
	// Name is empty for a collection, and so for a create.
	Name   string
	DryRun bool
	// Code is the HTTP status, or 0 while no reply has come.
	Code int
}

// String reads like "patch mirrors/status default/a: 200".
func (r Request) String() string {
	return fmt.Sprintf("%s %s %s: %d", r.Verb, path.Join(r.Resource, r.Subresource), path.Join(r.Namespace, r.Name), r.Code)
}

// Requests is a list of requests in the order in which they were sent.
type Requests []Request

// For keeps the requests on a resource, such as "secrets", and its subresources.
func (rs Requests) For(resource string) Requests {
	return rs.keep(func(r Request) bool { return r.Resource == resource })
}

// Writes keeps the attempts to change something, refused ones too. A dry run
// is not one.
func (rs Requests) Writes() Requests {
	return rs.keep(func(r Request) bool {
		return r.Resource != "" && !r.DryRun && r.Verb != "get" && r.Verb != "list" && r.Verb != "watch"
	})
}

// Reads keeps the gets and lists of resources. A watch is not one.
func (rs Requests) Reads() Requests {
	return rs.keep(func(r Request) bool { return r.Resource != "" && (r.Verb == "get" || r.Verb == "list") })
}

func (rs Requests) keep(want func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !want(r) })
}

// Counter records requests. It is safe for concurrent use.
type Counter struct {
	mu       sync.Mutex
	requests []*Request
	// usage outlives a Reset.
	usage *rbac.Usage
}

// Count returns a copy of cfg, and a counter of every request that is made
// through the copy. Give the copy to the code under test, and keep cfg for the
// test's own requests.
func Count(cfg *rest.Config) (*rest.Config, *Counter) {
	c := &Counter{usage: rbac.NewUsage()}
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingTransport{c, next} })
	return cfg, c
}

// Requests returns the requests that were sent since the last Reset.
func (c *Counter) Requests() Requests {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := make(Requests, len(c.requests))
	for i, r := range c.requests {
		out[i] = *r
	}
	return out
}

// Reset forgets the requests sent so far.
func (c *Counter) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = nil
}

func (c *Counter) addUsageTo(total *rbac.Usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	total.Merge(c.usage)
}

type countingTransport struct {
	counter *Counter
	next    http.RoundTripper
}

// RoundTrip records a request before sending it, so that a test that has seen
// its effect finds it in the count.
func (t countingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	p := apirequest.Parse(req)
	r := &Request{
		Verb: p.Verb, Group: p.Group, Resource: p.Resource, Subresource: p.Subresource,
		Namespace: p.Namespace, Name: p.Name, DryRun: p.DryRun,
	}
	use := rbac.UseOf(req)
	t.counter.mu.Lock()
	t.counter.requests = append(t.counter.requests, r)
	t.counter.usage.Add(use)
	t.counter.mu.Unlock()

	resp, err := t.next.RoundTrip(req)
	if err == nil {
		use = use.Answered(resp)
		t.counter.mu.Lock()
		r.Code = resp.StatusCode
		t.counter.usage.Add(use)
		t.counter.mu.Unlock()
	}
	return resp, err
}

// WrappedRoundTripper lets client-go reach the underlying transport.
func (t countingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
