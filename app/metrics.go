package app

import (
	"errors"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reconcilekit/reconcilekit/internal/metrics"
)

type appMetrics struct {
	hooks         map[hookName]*hookMetrics
	writeFailures prometheus.Counter
}

// hookMetrics holds the series of one hook, so that a reconcile looks none up.
type hookMetrics struct {
	attempts prometheus.Counter
	outcomes map[State]prometheus.Counter
	duration prometheus.Observer
}

func newMetrics(reg prometheus.Registerer, controller string) (appMetrics, error) {
	attempts, err1 := metrics.Register(reg, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_app_hook_attempts_total", Help: "Runs of a hook that have started.",
	}, []string{"controller", "hook"}))
	outcomes, err2 := metrics.Register(reg, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_app_hook_outcomes_total", Help: "Runs of a hook that have ended, by outcome.",
	}, []string{"controller", "hook", "outcome"}))
	duration, err3 := metrics.Register(reg, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "reconcilekit_app_hook_duration_seconds", Help: "How long a hook ran.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 11),
	}, []string{"controller", "hook"}))
	failures, err4 := metrics.Register(reg, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_app_write_failures_total", Help: "Writes of a finalizer or a status that failed after their retries.",
	}, []string{"controller"}))
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return appMetrics{}, err
	}
	hooks := map[hookName]*hookMetrics{}
	for _, hook := range []hookName{hookValidate, hookApply, hookCleanup, hookInUse} {
		name := strings.ToLower(string(hook))
		m := &hookMetrics{attempts.WithLabelValues(controller, name), map[State]prometheus.Counter{}, duration.WithLabelValues(controller, name)}
		for _, s := range []State{Succeeded, Waiting, Failed, Stalled, interrupted} {
			m.outcomes[s] = outcomes.WithLabelValues(controller, name, strings.ToLower(string(s)))
		}
		hooks[hook] = m
	}
	return appMetrics{hooks, failures.WithLabelValues(controller)}, nil
}
