package faults

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func setData(ctx context.Context, c client.Client, value string) error {
	return c.Patch(ctx, configMap("a"), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"k":%q}}`, value)))
}

// repeats makes a ConfigMap, and writes a value to it at its start and after each pause.
func repeats(pause time.Duration, value func() string, waive ...Rule) func(Cluster) Scenario {
	return func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			err := ensure(ctx, own, "a")
			for err == nil {
				err = errors.Join(setData(ctx, own, value()), sleep(ctx, pause))
			}
			return err
		}, exists(c, "a"), waive...)
	}
}

func same() string   { return "same" }
func random() string { return rand.String(8) }

func TestOnlyAWriteThatChangesSomethingFailsARestartByDefault(t *testing.T) {
	t.Parallel()
	restart := func(scenario func(Cluster) Scenario, strict bool) Result {
		results := sweepResults(t, scenario, Options{Skip: only(Restart), FailNoOpWrites: strict})
		require.Len(t, results, 1)
		return results[0]
	}
	const note = "after a restart at rest, the operator sends writes that change nothing: patch configmaps ns/a"
	require.Equal(t, Result{Point{Step: "run", Fault: Restart}, Passed, nil, []string{note}}, restart(repeats(time.Hour, same), false))
	require.ErrorContains(t, restart(repeats(time.Hour, same), true).Err, note)
	require.ErrorContains(t, restart(repeats(time.Hour, random, SameEnd), false).Err, "changes the cluster when it is restarted at rest: patch configmaps ns/a")
	require.Equal(t, Passed, restart(repeats(time.Hour, random, SameEnd, IdleRestart), false).Verdict)
}

func TestAnOperatorMustComeToRestBesideACheckUnlessThatIsWaived(t *testing.T) {
	t.Parallel()
	record := func(scenario func(Cluster) Scenario, strict bool) Result {
		return resultOf(Point{}, testSweep(t, scenario, Options{Quiet: time.Millisecond, FailNoOpWrites: strict}).record(t.Context()))
	}
	const pause = 200 * time.Millisecond
	restless := record(repeats(pause, random), false)
	require.Equal(t, Failed, restless.Verdict)
	require.ErrorContains(t, restless.Err, "never comes to rest")
	require.NoError(t, record(repeats(pause, random, ComesToRest), false).Err)
	require.NoError(t, record(repeats(pause, same), false).Err)
	require.ErrorContains(t, record(repeats(pause, same), true).Err, "never comes to rest")
}

func TestAReplacedObjectWithoutDataIsANote(t *testing.T) {
	t.Parallel()
	results := sweepResults(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			if err := ensure(ctx, own, "a"); err != nil {
				return errors.Join(err, own.Delete(ctx, configMap("a")))
			}
			return nil
		}, nil)
	}, Options{Skip: only(LostReply)})
	require.NoError(t, results[0].Err)
	require.Equal(t, []string{"configmaps ns/a was deleted and made again, which it is not without faults"}, results[0].Notes)
}

func TestAFailureOfAnOperatorThatPollsComesAfterPatienceAndNamesIt(t *testing.T) {
	t.Parallel()
	all := sweepVerdicts(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			_ = ensure(ctx, own, "a") // as if it tried again in a minute
			for sleep(ctx, 20*time.Millisecond) == nil {
				_ = own.Get(ctx, client.ObjectKey{Name: "ns"}, namespace())
			}
			return nil
		}, nil)
	}, Options{Skip: only(ServerError)})
	all.requireFailures(t, "run/server-error/create_configmaps_ns_a")
	require.ErrorContains(t, all["run/server-error/create_configmaps_ns_a"], "after 300ms of silence from the operator (raise Patience if it retries later than that)")
}
