package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestALongerQuietCatchesADuplicateBehindATimer(t *testing.T) {
	t.Parallel()
	s := testSweep(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			return errors.Join(ensure(ctx, own, "a"), sleep(ctx, time.Second), ensure(ctx, own, "duplicate"))
		}, func(ctx context.Context) error {
			if exists(c, "duplicate")(ctx) == nil {
				return errors.New("found the duplicate")
			}
			return exists(c, "a")(ctx)
		})
	}, Options{Quiet: 2 * time.Second})
	require.ErrorContains(t, s.record(t.Context()), "found the duplicate")
}

func TestAMaskedFieldIsNotCompared(t *testing.T) {
	t.Parallel()
	const point = "create/lag/patch_widgets.status_ns_a" // where the token changes
	all := sweepVerdicts(t, widgetScenario(reconciler.trustsItsCache, false, withoutChecks(createOnly)), Options{
		Skip: func(at Point) bool { return at.String() != point },
		Mask: func(u *unstructured.Unstructured) { unstructured.RemoveNestedField(u.Object, "status") },
	})
	require.Equal(t, verdicts{point: nil}, all)
}

func TestWritesToAnIgnoredResourceAreNotPoints(t *testing.T) {
	t.Parallel()
	s := testSweep(t, func(c Cluster) Scenario {
		return job(c, func(ctx context.Context, own client.Client) error {
			return errors.Join(own.Create(ctx, &corev1.Secret{ObjectMeta: named("a")}), ensure(ctx, own, "a"))
		}, exists(c, "a"))
	}, Options{Ignore: []string{"secrets"}})
	require.NoError(t, s.record(t.Context()))
	require.Equal(t, []string{"run/lost-reply/create_configmaps_ns_a"}, pointNames(s.plan.points, LostReply))
}

func TestTimeoutEndsAStepThatHangs(t *testing.T) {
	t.Parallel()
	hang := func(ctx context.Context) error { return sleep(ctx, time.Hour) }
	var s *sweep
	s = testSweep(t, func(Cluster) Scenario {
		// Short only during the run, since it also bounds set-up and shutdown.
		s.runner.Timeout = 100 * time.Millisecond
		return Scenario{
			Operator: func(context.Context, *rest.Config) error { return nil },
			Steps:    []Step{step("hang", hang, hang)},
		}
	}, Options{})
	err := s.record(t.Context())
	s.runner.Timeout = time.Minute
	require.ErrorContains(t, err, "not over within Options.Timeout (100ms)")
}
