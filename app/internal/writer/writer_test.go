package writer

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
	"github.com/reconcilekit/reconcilekit/status"
)

func pod(message string) *corev1.Pod { return &corev1.Pod{Status: corev1.PodStatus{Message: message}} }

func TestAChangeStartsFromEachStatusThatTheServerMayHave(t *testing.T) {
	s, lost := stored[*corev1.Pod]{read: pod("read"), saved: pod("read")}, errors.New("lost reply")
	save := func(to string, result error) (writes []string) {
		err := s.save(pod(to), func(c change[*corev1.Pod]) error {
			return c.save(func(before, after *corev1.Pod) error {
				writes = append(writes, before.Status.Message+">"+after.Status.Message)
				return result
			})
		})
		require.Equal(t, result, err)
		require.Equal(t, result == nil, s.has(pod(to)))
		return writes
	}
	require.True(t, s.has(pod("read")))
	require.Equal(t, []string{"read>a"}, save("a", lost))
	require.False(t, s.has(pod("read")))
	require.Equal(t, []*corev1.Pod{pod("read"), pod("a")}, s.changeTo(pod("read")).before)
	require.Equal(t, []string{"read>a"}, save("b", lost), "no second save is put in doubt")
	require.Equal(t, []string{"read>a", "a>c"}, save("c", nil))
	require.Equal(t, []string{"c>d"}, save("d", status.ErrPruned))
	require.Equal(t, []string{"d>e", "read>e"}, save("e", nil))
	require.Equal(t, []string{"e>f"}, save("f", nil))
}

func TestTheRemainderLeavesWhatWasStoredToOthers(t *testing.T) {
	after := pod("stored")
	after.Status.Reason = "pruned"
	later := pod("another writer's")
	require.NoError(t, change[*corev1.Pod]{[]*corev1.Pod{pod("")}, after}.remainder(pod("stored")).replay(later))
	require.Equal(t, corev1.PodStatus{Message: "another writer's", Reason: "pruned"}, later.Status)
}

// server counts live reads. It gives the Pod at a version, or fails if that is empty.
type server struct {
	client.Reader
	version string
	reads   int
}

func (s *server) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	s.reads++
	if s.version == "" {
		return errors.New("unreachable")
	}
	into.SetResourceVersion(s.version)
	return nil
}

type fixture struct {
	Writer[*corev1.Pod]
	server server
}

func newFixture() *fixture {
	f := &fixture{}
	config := &Config[*corev1.Pod]{
		Stopped: context.Background(),
		Live:    &f.server, Empty: &corev1.Pod{}, Finalizer: "ours",
		Observe: func(ctx context.Context, _ string) (context.Context, func(error)) { return ctx, func(error) {} },
	}
	f.Writer = config.For(client.ObjectKey{Name: "p"}, &inbox.Inbox{})
	return f
}

func (f *fixture) wrote(version string, err error) {
	_ = f.write(context.Background(), "", inbox.Version{}, func(context.Context) (uidpatch.Versions, error) {
		return uidpatch.Versions{Newest: version}, err
	})
}

func (f *fixture) wait(version string, finalizers ...string) time.Duration {
	return f.Read(context.Background(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version, Finalizers: finalizers}}, false)
}

func TestACopyIsStaleUntilItShowsWhatTheServerHasShown(t *testing.T) {
	f := newFixture()
	f.wrote("10", nil)
	require.Positive(t, f.wait("9", "ours"))
	require.Zero(t, f.wait("10", "ours"))

	f.released = true
	require.Positive(t, f.wait("10", "ours"))
	require.Zero(t, f.wait("11")+f.wait("12", "ours"))
	require.Zero(t, f.server.reads)

	f.wrote("", errors.New("lost reply"))
	require.Positive(t, f.wait("9", "ours"))
	require.Equal(t, 1, f.server.reads, "only a live read can tell what became of the write")
	f.wrote("", status.ErrGone)
	require.Positive(t, f.wait("99", "ours"))

	f.server = server{version: "5"} // it was restored
	require.Zero(t, f.wait("5", "ours")+f.wait("5", "ours"))
	require.Equal(t, 1, f.server.reads)
}

func TestACacheThatStaysBehindIsCheckedEachHalfMinute(t *testing.T) {
	f := newFixture()
	f.wrote("10", nil)
	for reads := range 2 {
		var waited time.Duration
		for f.server.reads == reads {
			waited += f.wait("9")
		}
		require.InDelta(t, 33, waited.Seconds(), 4)
	}
	require.Zero(t, f.wait("10"))
	require.Equal(t, 5*time.Millisecond, f.wait("9"))
	require.Equal(t, 2, f.server.reads)
}

func TestASaveThatNoRetryCanCompleteIsNotRetried(t *testing.T) {
	for _, err := range []error{status.ErrPruned, status.ErrRejected, status.ErrListChanged, status.ErrNoSubresource, status.ErrGone} {
		require.False(t, worthRetrying(err), err)
	}
	require.True(t, worthRetrying(errors.New("lost reply")))
}

// slowServer answers each patch after a delay.
type slowServer struct {
	client.Client
	delay time.Duration
}

func (s slowServer) Patch(ctx context.Context, _ client.Object, _ client.Patch, _ ...client.PatchOption) error {
	select {
	case <-time.After(s.delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAWriteWaitsAsLongAsTheServerMayTakeAndNotForEver(t *testing.T) {
	const never = 1000 * time.Hour
	for _, tc := range []struct {
		delay, atMost time.Duration
		shutdown      bool
	}{
		{delay: time.Minute, atMost: time.Minute},
		{delay: time.Minute, atMost: time.Minute, shutdown: true},
		{delay: never, atMost: 5 * time.Minute},
		{delay: never, atMost: 2 * time.Minute, shutdown: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, started := newFixture(), time.Now()
			f.config.Client = slowServer{delay: tc.delay}
			f.read = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "1", Finalizers: []string{"ours"}}}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if tc.shutdown {
				cancel()
				stopped, stop := context.WithTimeout(t.Context(), 2*time.Minute)
				defer stop()
				f.config.Stopped = stopped
			}
			require.Equal(t, tc.delay == never, f.RemoveFinalizer(ctx) != nil, "%+v", tc)
			require.LessOrEqual(t, time.Since(started), tc.atMost)
		})
	}
}
