package app_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

func (f *fixture) roundTrip(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	if suffix := f.refused.Load(); suffix != nil && r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, *suffix) {
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody, Request: r}, nil
	}
	if deny := f.denial.Load(); deny != nil && r.Method == http.MethodPatch {
		return (*deny)(r, next)
	}
	resp, err := next.RoundTrip(r)
	if err == nil && f.loseReplies.Load() {
		return nil, errors.Join(io.ErrUnexpectedEOF, resp.Body.Close())
	}
	if err == nil && r.URL.Query().Get("watch") == "true" {
		resp.Body = gatedBody{resp.Body, &f.watches}
	}
	return resp, err
}

type gatedBody struct {
	io.ReadCloser
	gate *sync.RWMutex
}

func (b gatedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.gate.RLock()
	defer b.gate.RUnlock()
	return n, err
}

// holdWatches keeps the cache as it is until release is called.
func (f *fixture) holdWatches() (release func()) {
	f.watches.Lock()
	release = sync.OnceFunc(f.watches.Unlock)
	f.T.Cleanup(release)
	return release
}

// refusePatches fails every patch to a path with the suffix until allow is called.
func (f *fixture) refusePatches(suffix string) (allow func()) {
	f.refused.Store(&suffix)
	allow = func() { f.refused.Store(nil) }
	f.T.Cleanup(allow)
	return allow
}
