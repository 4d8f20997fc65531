package faults

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

func TestDenialMisleadsAWriterThatTrustsTheCode(t *testing.T) {
	t.Parallel()
	scenario := func(trusting bool) func(Cluster) Scenario {
		return func(c Cluster) Scenario {
			return job(c, func(ctx context.Context, own client.Client) (err error) {
				for range denials {
					if err = ensure(ctx, own, "a"); err == nil {
						return nil
					}
					assert.ErrorContains(t, err, `admission webhook "deny.faults.reconcilekit.dev" denied the request: `)
					assert.True(t, apierror.Gone(err) || apierrors.IsConflict(err), "%v", err)
					if status, ok := errors.AsType[*apierrors.StatusError](err); assert.True(t, ok) {
						assert.Equal(t, "a", status.ErrStatus.Details.Name)
					}
				}
				if trusting {
					return nil
				}
				return err
			}, exists(c, "a"))
		}
	}
	opts := Options{Skip: only(DeniedNotFound, DeniedConflict)}
	sweepVerdicts(t, scenario(true), opts).requireFailures(t, "run/denied-404/create_configmaps_ns_a", "run/denied-409/create_configmaps_ns_a")
	sweepVerdicts(t, scenario(false), opts).requireFailures(t)
}
