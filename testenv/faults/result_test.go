package faults

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func requireCouldNotTell(t *testing.T, s *sweep, cause string) {
	t.Helper()
	r := resultOf(Point{}, s.record(t.Context()))
	require.Equal(t, CouldNotTell, r.Verdict, "%v", r.Err)
	require.Regexp(t, "^could not tell: ", r.Err.Error())
	require.ErrorContains(t, r.Err, cause)
}

func TestASampleThatTheServerRefusesIsCouldNotTell(t *testing.T) {
	t.Parallel()
	requireCouldNotTell(t, testSweep(t, edited(repeats(0, same), func(c Cluster, s *Scenario) {
		s.Steps[0].Do = c.Create(namespace(), configMap("No Name"))
	}), Options{}), `"No Name" is invalid`)
}

// differing is a correct operator, but what it makes in its second step, and in
// some cases its first, depends on the number of the run, as it might on the clock.
func differing(odd func(run int32) bool, inFirstStep bool) func(Cluster) Scenario {
	var runs atomic.Int32
	return func(c Cluster) Scenario {
		isOdd := odd(runs.Add(1))
		return Scenario{
			Operator: widgetScenario(func(r reconciler, ctx context.Context, key client.ObjectKey) error {
				w := &Widget{}
				if err := r.Get(ctx, key, w); err != nil {
					return err
				}
				if isOdd && (inFirstStep || w.Labels != nil) {
					if err := ensure(ctx, r, "odd"); err != nil {
						return err
					}
				}
				return ensure(ctx, r, "tier"+w.Labels["tier"]+"-a")
			}, true, createAndRelabel)(c).Operator,
			Steps: createAndRelabel(world{Client: c.Client}),
		}
	}
}

func TestAScenarioThatDiffersFromRunToRunIsCouldNotTell(t *testing.T) {
	t.Parallel()
	requireCouldNotTell(t, testSweep(t, differing(func(run int32) bool { return run == 2 }, false), Options{}), "configmaps ns/odd: only in the second")
	later := func(run int32) bool { return run > 2 }
	for cause, scenario := range map[string]func(Cluster) Scenario{
		"this run differed before its fault": differing(later, true),
		"but so did a run with no fault":     differing(later, false),
		"but not when it was played again":   differing(func(run int32) bool { return run == 3 }, false),
	} {
		results := sweepResults(t, scenario, Options{Skip: func(at Point) bool { return at.Step != "relabel" || at.Fault != ServerError }})
		require.Equal(t, CouldNotTell, results.Verdict(), cause)
		require.ErrorContains(t, results[0].Err, cause)
		require.ErrorContains(t, results[0].Err, "configmaps ns/odd: should not exist")
	}
}

func TestAReadThatDoesNotComeAgainIsNotReached(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	results := sweepResults(t, func(c Cluster) Scenario {
		recording := runs.Add(1) <= 2
		return job(c, func(ctx context.Context, own client.Client) error {
			if recording {
				_ = own.Get(ctx, client.ObjectKey{Name: "ns"}, namespace())
			}
			return ensure(ctx, own, "a")
		}, nil)
	}, Options{Skip: only(FailedRead)})
	require.Equal(t, "1 points: 0 passed, 0 failed, 0 could not tell, 1 not reached", results.String())
}

func TestAReadIsAPointAgainOnceItsAnswerHasChanged(t *testing.T) {
	t.Parallel()
	s := testSweep(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			look := func() error {
				return errors.Join(own.List(ctx, &corev1.ConfigMapList{}, client.InNamespace("ns")),
					client.IgnoreNotFound(own.Get(ctx, client.ObjectKey{Namespace: "ns", Name: "a"}, configMap("a"))))
			}
			return errors.Join(look(), look(), ensure(ctx, own, "a"), look(), look())
		}, nil)
	}, Options{})
	require.NoError(t, s.record(t.Context()))
	require.Equal(t, []string{
		"run/failed-read/get_configmaps_ns_a", "run/failed-read/get_configmaps_ns_a#2",
		"run/failed-read/list_configmaps_ns", "run/failed-read/list_configmaps_ns#2",
	}, pointNames(s.plan.points, FailedRead))
}

func TestNoReportShowsASecretsValue(t *testing.T) {
	t.Parallel()
	const password = "hunter2-hunter2"
	err := testSweep(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			err := own.Create(ctx, &corev1.Secret{ObjectMeta: named("a"), StringData: map[string]string{"k": password}})
			return errors.Join(err, fmt.Errorf("cannot log in with %s", password))
		}, nil)
	}, Options{}).record(t.Context())
	require.ErrorContains(t, err, "cannot log in with (a Secret's value)")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestNoReportShowsALineOfASecretOrAValueThatWasRefused(t *testing.T) {
	t.Parallel()
	err := testSweep(t, edited(repeats(0, same), func(c Cluster, s *Scenario) {
		secret := &corev1.Secret{ObjectMeta: named("a"), StringData: map[string]string{"k": "first-hunter2\nsecond-hunter2\n"}}
		s.Steps[0].Do = func(ctx context.Context) error {
			return errors.Join(c.Create(namespace(), secret)(ctx), errors.New("  first-hunter2\n  second-hunter2"),
				c.Patch(secret, `{"stringData": {"k": "new&hunter2", "port": 1}}`)(ctx))
		}
	}), Options{}).record(t.Context())
	require.ErrorContains(t, err, "cannot unmarshal number")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestAPollThatComesLaterInTheSecondRunIsWaitedFor(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	require.NoError(t, testSweep(t, func(c Cluster) Scenario {
		untilPoll := time.Duration(runs.Add(1)-1) * time.Second
		return job(c, func(ctx context.Context, own client.Client) error {
			return errors.Join(sleep(ctx, untilPoll), ensure(ctx, own, "a"))
		}, nil)
	}, Options{Patience: time.Minute}).record(t.Context()))
}
