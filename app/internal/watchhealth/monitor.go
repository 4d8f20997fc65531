// Package watchhealth notices watches that keep failing, from the requests of a
// client. So it sees every informer, whichever cache or factory runs it.
package watchhealth

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// A watch keeps failing once its failures span this long. An informer's third
	// attempt comes later than that.
	persistent = 2 * time.Second
	// An informer tries again within a minute, and the server answers within another.
	// So after this long it has stopped.
	abandoned = 3 * time.Minute
)

type ignoreKey struct{}

// Ignore returns a context whose requests a Monitor does not count.
func Ignore(ctx context.Context) context.Context { return context.WithValue(ctx, ignoreKey{}, true) }

// Monitor holds what became of the last attempts of each watch. It is safe for concurrent use.
type Monitor struct {
	mayConvert func() bool
	mu         sync.Mutex
	watches    map[collection]*watch
}

// New returns a Monitor, and a copy of cfg whose clients report to it. mayConvert says whether
// this Pod may serve a conversion webhook. A failure for the lack of one then does not
// count, since an unready Pod would never be called again.
func New(cfg *rest.Config, mayConvert func() bool) (*rest.Config, *Monitor) {
	m, cfg := &Monitor{mayConvert: mayConvert, watches: map[collection]*watch{}}, rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{m, next} })
	return cfg, m
}

// collection is what an informer lists and watches.
type collection struct{ path, labels, fields string }

// watch is one that is failing.
type watch struct {
	first, last time.Time // of its failures in a row
	cause       string
}

// Check returns an error that names each watch that keeps failing.
func (m *Monitor) Check(*http.Request) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var problems []string
	for c, w := range m.watches {
		if w.last.Sub(w.first) >= persistent && time.Since(w.last) < abandoned {
			problems = append(problems, fmt.Sprintf("the watch of %s keeps failing: %s", c.path, w.cause))
		}
	}
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return errors.New(strings.Join(problems, "; "))
}

// observe notes the end of a GET. cause is empty if it succeeded.
func (m *Monitor) observe(r *http.Request, cause string, excused bool) {
	query, now := r.URL.Query(), time.Now()
	c, isWatch := collection{r.URL.Path, query.Get("labelSelector"), query.Get("fieldSelector")}, query.Get("watch") == "true"
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.watches[c]
	if w == nil && isWatch && cause != "" {
		maps.DeleteFunc(m.watches, func(_ collection, w *watch) bool { return time.Since(w.last) >= abandoned })
		w = &watch{}
		m.watches[c] = w
	}
	switch {
	case w == nil: // a list counts only as an informer's way back to its watch
	case excused, isWatch && cause == "":
		delete(m.watches, c)
	case cause != "":
		if now.Sub(w.last) >= abandoned {
			w.first = now
		}
		w.last, w.cause = now, cause
	}
}

// awaitsConversion reports whether a refusal may be for the lack of a conversion webhook.
// The server's cache, which cannot be filled then, answers 429 or times out.
func awaitsConversion(resp *http.Response) bool {
	if resp.StatusCode < http.StatusInternalServerError || resp.StatusCode == http.StatusGatewayTimeout {
		return resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusGatewayTimeout
	}
	body := bufio.NewReader(resp.Body)
	start, _ := body.Peek(body.Size()) // a shorter one gives an error too
	resp.Body = struct {
		io.Reader
		io.Closer
	}{body, resp.Body}
	return bytes.Contains(start, []byte("conversion webhook"))
}

type transport struct {
	monitor *Monitor
	next    http.RoundTripper
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(r)
	switch ctx := r.Context(); {
	case r.Method != http.MethodGet || ctx.Err() != nil || ctx.Value(ignoreKey{}) != nil:
	case err != nil:
		t.monitor.observe(r, err.Error(), false)
	case resp.StatusCode >= http.StatusBadRequest:
		t.monitor.observe(r, fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode)), awaitsConversion(resp) && t.monitor.mayConvert())
	default:
		t.monitor.observe(r, "", false)
	}
	return resp, err
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
