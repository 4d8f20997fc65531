package activity

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func newMonitor() *Monitor { return NewMonitor(time.Millisecond, func() bool { return false }) }

// restsOnlyAfter requires that m is not at rest for some spans, and is once release is called.
func restsOnlyAfter(t *testing.T, m *Monitor, release func()) {
	t.Helper()
	const held = 5
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	spans := 0
	mark, err := m.AwaitRest(ctx, func(context.Context) error {
		spans++
		if spans == held {
			release()
		}
		return nil
	})
	require.NoError(t, err)
	require.GreaterOrEqual(t, spans, held)
	require.False(t, m.WorkedSince(mark))
	m.Observe(0)
	require.True(t, m.WorkedSince(mark))
}

func TestThereIsNoRestWhileARequestIsInFlight(t *testing.T) {
	m := newMonitor()
	restsOnlyAfter(t, m, m.Begin())
}

func TestThereIsNoRestUntilAnExpectedRequestHasCome(t *testing.T) {
	m := newMonitor()
	m.Expect("a", time.Hour)
	m.Meet("b")
	restsOnlyAfter(t, m, func() { m.Meet("a") })
}

func TestTheTimersOfAnOperatorEndWithIt(t *testing.T) {
	m := newMonitor()
	m.Observe(time.Hour)
	m.Expect("a", time.Hour)
	restsOnlyAfter(t, m, m.Reset)
}

func TestAStalledMachineCountsAsOneSpanOfSilence(t *testing.T) {
	m, spans := newMonitor(), 0
	m.Observe(4 * maxSpan)
	_, err := m.AwaitRest(t.Context(), func(context.Context) error {
		spans++
		time.Sleep(5 * maxSpan) // the stall
		return nil
	})
	require.NoError(t, err)
	require.Greater(t, spans, 4)
}

func TestOnABusyMachineOnlyTheEndOfALongWaitIsCountedInSpans(t *testing.T) {
	m := newMonitor()
	m.Observe(time.Minute)
	m.Expect("a", time.Hour)
	m.silence += m.worth(time.Second)
	require.Equal(t, time.Second, m.silence)
	m.silence += m.worth(2 * time.Hour)
	require.Equal(t, time.Hour-StartUp, m.silence)
	require.Equal(t, maxSpan, m.worth(time.Hour))
}

func TestAPollInFlightIsNoWorkUntilSomethingHappens(t *testing.T) {
	m := NewMonitor(time.Millisecond, func() bool { return false })
	for range pollAfter {
		m.ObserveIdle("get a")
	}
	defer m.Begin()()
	defer m.ExcusePoll("get a")()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	mark, err := m.AwaitRest(ctx, func(context.Context) error { return nil })
	require.NoError(t, err)
	require.False(t, m.WorkedSince(mark))
	m.Observe(0)
	require.True(t, m.WorkedSince(mark+1), "the operator's next step may be waiting for that reply")
}
