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

	"github.com/reconcilekit/reconcilekit/app/internal/inbox"
)

func newSchedule() (*Schedule, time.Time) {
	now := time.Unix(1e9, 0)
	policy := &Policy{Clock: clocktesting.NewFakePassiveClock(now), Backoff: DefaultBackoff()}
	return new(policy.For(reconcile.Request{})), now
}

func failed(retryAfter, period time.Duration) Run {
	return Run{Object: Object{Period: period}, End: Unfinished, Failed: true, RetryAfter: retryAfter}
}

func hourly(requeueAfter time.Duration) Run {
	return Run{Object: Object{Period: time.Hour}, End: Succeeded, RequeueAfter: requeueAfter}
}

func TestDelaysStayWithinTheirBounds(t *testing.T) {
	s, _ := newSchedule()
	for range 2000 {
		s.Next(failed(0, 0))
	}
	require.Equal(t, 10*time.Minute, s.Next(failed(0, 0)).RequeueAfter)
	require.Equal(t, 10*time.Minute, s.Next(failed(0, 24*time.Hour)).RequeueAfter)
	require.EqualValues(t, int64(math.MaxInt64), s.Next(failed(math.MaxInt64, 0)).RequeueAfter)

	other := s.policy.For(reconcile.Request{NamespacedName: types.NamespacedName{Name: "other"}})
	other.Next(failed(0, 0))
	healthy, _ := newSchedule()
	periods, retries := map[time.Duration]bool{}, map[time.Duration]bool{}
	for range 100 {
		d := healthy.Next(hourly(0)).RequeueAfter
		require.True(t, time.Hour <= d && d <= 66*time.Minute, d)
		periods[d] = true
		d = s.Next(failed(0, time.Minute)).RequeueAfter
		require.True(t, 40*time.Second <= d && d <= time.Minute, "the period caps the jitter too: %s", d)
		retries[d] = true
	}
	require.Greater(t, min(len(periods), len(retries)), 1)

	other.Reset()
	s.Next(Run{})
	require.Equal(t, 50*time.Millisecond, s.Next(failed(0, 0)).RequeueAfter)
}

func TestAnAskedRunHasTheNormalPriorityAndRetriesGiveWay(t *testing.T) {
	s, now := newSchedule()
	require.Equal(t, routinePriority, *s.Next(hourly(0)).Priority)
	require.Equal(t, after(time.Minute, normalPriority), s.Next(hourly(time.Minute)))
	later := Object{Due: now.Add(time.Hour)}
	due, _ := s.Check(later, nil)
	require.False(t, due)
	next := s.Next(Run{Object: later, End: Postponed})
	require.Equal(t, after(time.Minute, normalPriority), next, "a reconcile in between keeps the hook's request")
	for range promptRetries {
		require.Equal(t, retryPriority, *s.Next(failed(0, 0)).Priority)
	}
	require.Equal(t, routinePriority, *s.Next(failed(0, 0)).Priority)
}

func TestWhatForcesARunThatIsNotDue(t *testing.T) {
	s, now := newSchedule()
	mustRun := func(generation int64, request string, h History) bool {
		due, _ := s.Check(Object{Generation: generation, RunRequest: request, Due: now.Add(time.Hour)}, func() History { return h })
		return due
	}
	require.False(t, mustRun(0, "", History{}))
	require.True(t, mustRun(0, "", History{NewGeneration: true}))
	require.True(t, mustRun(0, "", History{Unfinished: true}))

	s.Begin(inbox.SpecChanged)
	s.Next(Run{Object: Object{RunRequest: "a"}, End: Succeeded}) // as for a kind without generations
	require.False(t, mustRun(0, "a", History{NewGeneration: true, Unfinished: true}))
	require.True(t, mustRun(1, "a", History{}))
	require.True(t, mustRun(0, "b", History{}))
	s.Next(Run{End: Waiting})
	require.True(t, mustRun(0, "", History{}))

	s.Next(Run{End: Succeeded})
	s.Begin(inbox.Startup | inbox.Resync | inbox.Timer)
	require.False(t, mustRun(0, "", History{}))
	s.Begin(inbox.Watch)
	s.Next(Run{End: NotApplied})
	require.True(t, mustRun(0, "", History{}), "only Apply uses up a change")
}

func TestAPostponedRunWhoseTimeHasJustComeIsNotLost(t *testing.T) {
	s, now := newSchedule()
	require.Positive(t, s.Next(Run{Object: Object{Due: now}, End: Postponed}).RequeueAfter)
}

func TestALoopGetsABurstThenOneRunASecondAndOneReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSchedule()
		for range 2 {
			runs, reports := 0, 0
			for end := time.Now().Add(time.Minute); time.Now().Before(end); {
				next, first := s.Begin(inbox.ReferenceChanged)
				if next.IsZero() {
					s.Next(Run{End: Succeeded, MayLoop: true})
					runs++
				}
				time.Sleep(next.RequeueAfter)
				if first {
					reports++
				}
			}
			require.InDelta(t, loopBurst+60, runs, 1)
			require.Equal(t, 1, reports)
			time.Sleep(time.Minute)
		}
	})
}
