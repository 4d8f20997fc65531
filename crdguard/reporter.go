package crdguard

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"

	"github.com/reconcilekit/reconcilekit/internal/metrics"
	"github.com/reconcilekit/reconcilekit/internal/valid"
)

// reporter holds the guard's metrics and sends its Events.
type reporter struct {
	recorder          events.EventRecorder
	repairs, failures *prometheus.CounterVec
	drifted           *prometheus.GaugeVec
}

func newReporter(recorder events.EventRecorder, reg prometheus.Registerer, names []string) (*reporter, error) {
	labels := []string{"crd"}
	repairs, repairsErr := metrics.Register(reg, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_crdguard_repairs_total", Help: "Repairs of a CRD that succeeded.",
	}, labels))
	failures, failuresErr := metrics.Register(reg, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "reconcilekit_crdguard_failures_total", Help: "Reconciles of a CRD that failed, or whose repair was refused.",
	}, labels))
	drifted, driftedErr := metrics.Register(reg, prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "reconcilekit_crdguard_drifted", Help: "1 while a CRD is neither as shipped nor of a newer release.",
	}, labels))
	if err := errors.Join(repairsErr, failuresErr, driftedErr); err != nil {
		return nil, err
	}
	// A rate shows the first repair only if the series was there before it.
	for _, name := range names {
		repairs.WithLabelValues(name)
		failures.WithLabelValues(name)
	}
	return &reporter{recorder, repairs, failures, drifted}, nil
}

func (r *reporter) setDrifted(name string, drifted bool) {
	value := 0.0
	if drifted {
		value = 1
	}
	r.drifted.WithLabelValues(name).Set(value)
}

func (r *reporter) event(ctx context.Context, name string, current *metav1.ObjectMeta, eventType, reason, message string) {
	logr.FromContextOrDiscard(ctx).Info(message, "reason", reason)
	crd := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: crdResource().GroupVersion().String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	if current != nil {
		// The recorder folds Events that differ in nothing but their note.
		crd.UID, crd.ResourceVersion = current.UID, current.ResourceVersion
	}
	const maxNote = 1024 // the server rejects a longer one
	r.recorder.Eventf(crd, nil, eventType, reason, "Guard", "%s", valid.Cut(message, maxNote))
}
