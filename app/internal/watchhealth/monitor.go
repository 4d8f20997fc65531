// Package watchhealth notices watches that keep failing, from the requests of a
// client. So it sees every informer, whichever cache or factory runs it.
package watchhealth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A watch keeps failing once its failures span this long. An informer's third
	// attempt comes later than that.
	persistent = 2 * time.Second
	// An informer tries again within a minute, so after this long it has stopped.
	abandoned = 2 * time.Minute
)

type ignoreKey struct{}

// Ignore returns a context whose requests a Monitor does not count.
func Ignore(ctx context.Context) context.Context { return context.WithValue(ctx, ignoreKey{}, true) }

// Monitor holds the watches whose last attempt failed. The zero value is ready
// for use, and safe for concurrent use.
type Monitor struct {
	mu      sync.Mutex
	failing map[collection]failure
}

// collection is what an informer lists and watches.
type collection struct{ path, labels, fields string }

type failure struct {
	first, last time.Time
	cause       string
}

// Wrap returns a transport that reports to m.
func (m *Monitor) Wrap(next http.RoundTripper) http.RoundTripper { return transport{m, next} }

// Check returns an error that names each watch that keeps failing.
func (m *Monitor) Check(*http.Request) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var problems []string
	for c, f := range m.failing {
		if time.Since(f.last) < abandoned && f.last.Sub(f.first) >= persistent {
			problems = append(problems, fmt.Sprintf("the watch of %s keeps failing: %s", c.path, f.cause))
		}
	}
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return errors.New(strings.Join(problems, "; "))
}

// observe notes the end of a GET. cause is empty if it succeeded.
func (m *Monitor) observe(r *http.Request, cause string) {
	query, now := r.URL.Query(), time.Now()
	c, isWatch := collection{r.URL.Path, query.Get("labelSelector"), query.Get("fieldSelector")}, query.Get("watch") == "true"
	m.mu.Lock()
	defer m.mu.Unlock()
	if cause == "" {
		if isWatch {
			delete(m.failing, c)
		}
		return
	}
	maps.DeleteFunc(m.failing, func(_ collection, f failure) bool { return now.Sub(f.last) >= abandoned })
	f, known := m.failing[c]
	if !known && !isWatch {
		return // a list counts only as an informer's way back to its watch
	}
	if !known {
		f.first = now
	}
	if m.failing == nil {
		m.failing = map[collection]failure{}
	}
	m.failing[c] = failure{f.first, now, cause}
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
		t.monitor.observe(r, err.Error())
	case resp.StatusCode >= http.StatusBadRequest:
		t.monitor.observe(r, fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode)))
	default:
		t.monitor.observe(r, "")
	}
	return resp, err
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
