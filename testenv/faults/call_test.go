package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

// createDisk knows nothing of sweeps, and passes no context.
func createDisk(c *http.Client, url, key string) error {
	resp, err := c.Post(url+"/disks?key="+key, "text/plain", strings.NewReader("10Gi"))
	if err != nil {
		return err
	}
	if err := resp.Body.Close(); err != nil || resp.StatusCode == http.StatusOK {
		return err
	}
	return errors.New(resp.Status)
}

func TestACloudOverHTTPIsSweptThroughItsTransport(t *testing.T) {
	t.Parallel()
	sweep := func(key func() string) verdicts {
		return sweepVerdicts(t, func(c Cluster) Scenario {
			var disks sync.Map
			cloud := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					disks.Store(r.URL.Query().Get("key"), true)
				}
			}))
			t.Cleanup(cloud.Close)
			return job(c, func(ctx context.Context, _ client.Client) error {
				outside := &http.Client{Transport: Transport(ctx, cloud.Client().Transport)}
				resp, err := outside.Get(cloud.URL + "/health")
				if err != nil {
					return err
				}
				return errors.Join(resp.Body.Close(), createDisk(outside, cloud.URL, key()))
			}, func(context.Context) error {
				n := 0
				for range disks.Range {
					n++
				}
				if n != 1 {
					return fmt.Errorf("%d disks", n)
				}
				return nil
			})
		}, Options{})
	}
	sweep(func() string { return rand.String(8) }).requireFailures(t, "run/crash-after/call_POST_disks", "run/lost-reply/call_POST_disks")
	require.Equal(t, verdicts{
		"run/crash-before/call_POST_disks": nil, "run/crash-after/call_POST_disks": nil, "run/lost-reply/call_POST_disks": nil,
		"run/server-error/call_POST_disks": nil, "run/throttled/call_POST_disks": nil, "run/failed-read/get_outside_health": nil,
	}, sweep(func() string { return "same" }))
}

// No other sweep may run meanwhile, so this test is not parallel.
func TestWrappedCallsWorkOutsideASweepAndFailOneThatTheyCannotFind(t *testing.T) {
	cloud := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer cloud.Close()
	lost := &http.Client{Transport: Transport(t.Context(), cloud.Client().Transport)}
	require.NoError(t, createDisk(lost, cloud.URL, "a"))
	require.ErrorIs(t, Call(t.Context(), "x", func() error { return errLostReply }), errLostReply)

	s := testSweep(t, func(Cluster) Scenario {
		return Scenario{Steps: []Step{{Name: "a"}}, Operator: func(ctx context.Context, _ *rest.Config) error {
			_ = createDisk(lost, cloud.URL, "a") // as if it only logged the error
			<-ctx.Done()
			return nil
		}}
	}, Options{})
	require.ErrorIs(t, s.record(t.Context()), runner.ErrNoOperator)
}
