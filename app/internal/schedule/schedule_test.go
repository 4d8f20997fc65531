package schedule

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func newSchedule() (*Schedule, time.Time) {
	now := time.Unix(1e9, 0)
	return new(NewPolicy(clocktesting.NewFakePassiveClock(now), nil).For(reconcile.Request{})), now
}

func TestDelaysStayWithinTheirBounds(t *testing.T) {
	s, _ := newSchedule()
	for range 2000 {
		s.Failed(0, 0)
	}
	require.Equal(t, 10*time.Minute, s.Failed(0, 0).RequeueAfter)
	require.Equal(t, 10*time.Minute, s.Failed(0, 24*time.Hour).RequeueAfter)
	require.EqualValues(t, int64(math.MaxInt64), s.Failed(math.MaxInt64, 0).RequeueAfter)

	other := s.policy.For(reconcile.Request{NamespacedName: types.NamespacedName{Name: "other"}})
	other.Failed(0, 0)
	periods, retries := map[time.Duration]bool{}, map[time.Duration]bool{}
	for range 100 {
		d := s.AfterApply(Run{Period: time.Hour}).RequeueAfter
		require.True(t, time.Hour <= d && d <= 66*time.Minute, d)
		periods[d] = true
		d = s.Failed(0, time.Minute).RequeueAfter
		require.True(t, 40*time.Second <= d && d <= time.Minute, "the period caps the jitter too: %s", d)
		retries[d] = true
	}
	require.Greater(t, min(len(periods), len(retries)), 1)

	other.Reset()
	s.Recovered()
	require.Equal(t, 50*time.Millisecond, s.Failed(0, 0).RequeueAfter)
}

func TestAnAskedRunHasTheNormalPriorityAndRetriesGiveWay(t *testing.T) {
	s, now := newSchedule()
	require.Equal(t, routinePriority, *s.AfterApply(Run{Period: time.Hour}).Priority)
	require.Equal(t, after(time.Minute, normalPriority), s.AfterApply(Run{Period: time.Hour, Asked: time.Minute}))
	next, later := s.Until(now.Add(time.Hour))
	require.True(t, later)
	require.Equal(t, after(time.Minute, normalPriority), next, "a reconcile in between keeps the hook's request")
	for range promptRetries {
		require.Equal(t, retryPriority, *s.Failed(0, 0).Priority)
	}
	require.Equal(t, routinePriority, *s.Failed(0, 0).Priority)
}

func TestWhatForcesARunThatIsNotDue(t *testing.T) {
	s, _ := newSchedule()
	require.False(t, s.MustRun(0, "", History{}))
	require.True(t, s.MustRun(0, "", History{NewGeneration: true}))
	require.True(t, s.MustRun(0, "", History{Unfinished: true}))

	s.Changed()
	s.Applying(0) // as for a kind without generations
	s.Concluded(true, "a")
	require.False(t, s.MustRun(0, "a", History{NewGeneration: true, Unfinished: true}))
	require.True(t, s.MustRun(1, "a", History{}))
	require.True(t, s.MustRun(0, "b", History{}))
	s.Concluded(false, "")
	require.True(t, s.MustRun(0, "", History{}))
	s.Changed()
	s.Concluded(true, "")
	require.True(t, s.MustRun(0, "", History{}), "only Apply uses up a change")
}

func TestACacheThatStaysBehindIsOverdueEachHalfMinute(t *testing.T) {
	s, _ := newSchedule()
	for range 2 {
		waited := s.WaitForCache().RequeueAfter
		for !s.CacheOverdue() {
			waited += s.WaitForCache().RequeueAfter
		}
		require.InDelta(t, 33, waited.Seconds(), 4)
	}
	s.CacheCaughtUp()
	require.False(t, s.CacheOverdue())
	require.Equal(t, 5*time.Millisecond, s.WaitForCache().RequeueAfter)
}

func TestALoopGetsABurstThenOneRunASecondAndOneReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSchedule()
		for range 2 {
			runs, reports := 0, 0
			for end := time.Now().Add(time.Minute); time.Now().Before(end); {
				if !s.Looping() {
					s.CountLoop()
					runs++
					continue
				}
				next, first := s.SlowDown()
				if time.Sleep(next.RequeueAfter); first {
					reports++
				}
			}
			require.InDelta(t, loopBurst+60, runs, 1)
			require.Equal(t, 1, reports)
			time.Sleep(time.Minute)
		}
	})
}
