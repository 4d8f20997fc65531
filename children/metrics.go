package children

import (
	"errors"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reconcilekit/reconcilekit/internal/metrics"
)

type counters struct {
	controller        string
	changes, failures *prometheus.CounterVec
}

func newCounters(reg prometheus.Registerer, controller string) (counters, error) {
	changes, err1 := metrics.Register(reg, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_children_changes_total", Help: "Children that were written, by action.",
	}, []string{"controller", "kind", "action"}))
	failures, err2 := metrics.Register(reg, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_children_failures_total", Help: "Children that could not be applied or deleted, by reason.",
	}, []string{"controller", "kind", "reason"}))
	return counters{controller, changes, failures}, errors.Join(err1, err2)
}

func (c counters) count(state State) {
	for _, r := range state {
		switch r.Action {
		case Unchanged, Waiting, Kept, Skipped:
		case Failed:
			c.failures.WithLabelValues(c.controller, r.Kind.String(), reason(r.Err)).Inc()
		default:
			c.changes.WithLabelValues(c.controller, r.Kind.String(), strings.ToLower(string(r.Action))).Inc()
		}
	}
}

func reason(err error) string {
	_, immutable := errors.AsType[*ImmutableError](err)
	switch {
	case immutable:
		return "immutable"
	case errors.Is(err, ErrNameTaken):
		return "name_taken"
	case errors.Is(err, ErrContested):
		return "contested"
	case errors.Is(err, ErrInvalid):
		return "invalid"
	}
	return "request"
}
