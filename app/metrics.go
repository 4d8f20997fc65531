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
	objects       map[State]prometheus.Gauge
}

// count moves an object from the state in counted to another. The empty state is not counted.
func (m *appMetrics) count(counted *State, now State) {
	if *counted == now {
		return
	}
	if *counted != "" {
		m.objects[*counted].Dec()
	}
	if now != "" {
		m.objects[now].Inc()
	}
	*counted = now
}

// hookMetrics holds the series of one hook, so that a reconcile looks none up.
type hookMetrics struct {
	attempts prometheus.Counter
	outcomes map[State]prometheus.Counter
	duration prometheus.Observer
}

func newMetrics(reg prometheus.Registerer, controller string, inUse bool) (appMetrics, error) {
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
	objects, err5 := metrics.Register(reg, prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "reconcilekit_app_objects", Help: "Objects of a controller, by the state that their last reconcile left.",
	}, []string{"controller", "state"}))
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return appMetrics{}, err
	}
	hooks, names := map[hookName]*hookMetrics{}, []hookName{hookValidate, hookApply, hookCleanup}
	if inUse {
		names = append(names, hookInUse)
	}
	for _, hook := range names {
		name := strings.ToLower(string(hook))
		m := &hookMetrics{attempts.WithLabelValues(controller, name), map[State]prometheus.Counter{}, duration.WithLabelValues(controller, name)}
		for _, s := range []State{Succeeded, Waiting, Failed, Stalled, interrupted} {
			m.outcomes[s] = outcomes.WithLabelValues(controller, name, strings.ToLower(string(s)))
		}
		hooks[hook] = m
	}
	byState := map[State]prometheus.Gauge{}
	for _, s := range []State{Succeeded, Waiting, Failed, Stalled, Paused, Canceled} {
		byState[s] = objects.WithLabelValues(controller, strings.ToLower(string(s)))
	}
	return appMetrics{hooks, failures.WithLabelValues(controller), byState}, nil
}
