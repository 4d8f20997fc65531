package watches

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// fixture is a set with one watch, on a server that has only the Secret ns/a.
type fixture struct {
	*Set
	t        *testing.T
	revision atomic.Uint64
	body     io.ReadCloser
	toSet    io.Writer
	fromSet  *json.Decoder
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	f.Set = &Set{
		Server: f, Activity: activity.NewMonitor(0, func() bool { return false }), Trace: &trace.Log{},
		OnChange: func(apirequest.Request, wire.Object) {}, Abort: func(err error) { t.Error(err) },
	}
	f.body, f.toSet = io.Pipe()
	resp, err := f.Open(f, httptest.NewRequest(http.MethodGet, "/api/v1/namespaces/ns/secrets?watch=true", nil), func() { _ = f.body.Close() })
	require.NoError(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	f.fromSet = json.NewDecoder(resp.Body)
	f.change()
	require.Equal(t, "MODIFIED 1", f.next())
	return f
}

func (f *fixture) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: f.body}, nil
}

func (f *fixture) List(context.Context, string) (map[string]uint64, error) {
	return map[string]uint64{"ns/a": f.revision.Load()}, nil
}

func (f *fixture) Get(context.Context, string, string) ([]byte, error) {
	return fmt.Appendf(nil, `{"metadata":{"namespace":"ns","name":"a","resourceVersion":"%d"}}`, f.revision.Load()), nil
}

// change returns once the set has the event.
func (f *fixture) change() {
	f.revision.Add(1)
	obj, _ := f.Get(f.t.Context(), "", "")
	_, err := fmt.Fprintf(f.toSet, `{"type":"MODIFIED","object":%s}`, obj)
	require.NoError(f.t, err)
	require.NoError(f.t, f.AwaitCurrent(f.t.Context()))
}

// next returns the type and revision of the operator's next event.
func (f *fixture) next() string {
	var e metav1.WatchEvent
	if err := f.fromSet.Decode(&e); err != nil {
		return err.Error()
	}
	return fmt.Sprint(e.Type, " ", wire.Decode(e.Object.Raw).Revision())
}

func TestAHeldWatchRepeatsTheOldStateAndThenCatchesUpInOrder(t *testing.T) {
	f, write := newFixture(t), apirequest.Request{Verb: "patch", Resource: "secrets", Namespace: "ns", Name: "a"}
	f.Hold(write)
	resync := f.PrepareResync(t.Context(), write)
	f.change()
	f.change()
	resync()
	f.Release()
	require.Equal(t, []string{"MODIFIED 1", "MODIFIED 2", "MODIFIED 3"}, []string{f.next(), f.next(), f.next()})
}

func TestOnlyAWatchThatMissedAChangeExpires(t *testing.T) {
	f := newFixture(t)
	var expired *trace.Entry
	note := func(e *trace.Entry) {
		expired = e
		require.False(t, f.mu.TryLock(), "the operator could read the error first")
	}
	f.HoldAll()
	require.NoError(t, f.Expire(t.Context(), note))
	require.Nil(t, expired)

	f.HoldAll()
	f.change()
	require.NoError(t, f.Expire(t.Context(), note))
	require.Equal(t, "watch secrets ns", expired.Text)
	require.Equal(t, []string{"ERROR 0", "EOF"}, []string{f.next(), f.next()})
}

func TestAWatchIsNotCurrentWhileAnEventIsOnItsWay(t *testing.T) {
	f := newFixture(t)
	f.revision.Add(1)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, f.AwaitCurrent(ctx), context.DeadlineExceeded)
}

func TestAWatchCoversOnlyItsResourceAndNamespace(t *testing.T) {
	f := newFixture(t)
	require.True(t, f.Cover(apirequest.Request{Resource: "secrets", Namespace: "ns"}))
	require.False(t, f.Cover(apirequest.Request{Resource: "secrets", Namespace: "other"}))
	require.False(t, f.Cover(apirequest.Request{Resource: "pods", Namespace: "ns"}))
}

func TestTheTraceSaysWhyTheServerEndedAWatch(t *testing.T) {
	f := newFixture(t)
	_, err := fmt.Fprint(f.toSet, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","message":"Too large resource version"}}`)
	require.NoError(t, err)
	require.Equal(t, []string{"ERROR 0", "EOF"}, []string{f.next(), f.next()})
	require.Contains(t, f.Trace.Around(nil), "the server ends watch secrets ns: Too large resource version")
}
