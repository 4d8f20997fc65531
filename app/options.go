package app

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// Options configures an [App].
type Options struct {
	// Name names the controller in logs and metrics. The default is the kind, in
	// lower case.
	Name string
	// For is an empty object of the reconciled kind. It is needed only for an
	// unstructured T, and then carries the group, version and kind.
	For client.Object

	// Finalizer is required with Cleanup. If it is set without Cleanup it is only
	// removed, which frees the objects that an earlier release marked.
	Finalizer string
	// FormerFinalizers are earlier names of Finalizer. They are honoured, and
	// replaced before the next Apply. By default there are none.
	FormerFinalizers []string

	// RefKinds are the kinds that Refs may name. By default there are none.
	RefKinds []RefKind
	// WakeOn widens what wakes an object: it does so when WakeOn's Update returns
	// true, unless the update is our own write. By default nothing is added.
	WakeOn predicate.Predicate

	// ReportRunning reports and saves [Running] before Apply works on a new
	// generation, for one more write. Off by default.
	ReportRunning bool
	// ProgressInterval is the least time between two writes of [SaveProgress].
	// The default is 1 second.
	ProgressInterval time.Duration

	// Recorder gets an Event when the state or reason of an object changes. By
	// default there are no Events.
	Recorder events.EventRecorder
	// FieldManager names the writer in managedFields. The default is the client's.
	FieldManager string
	// Redact rewrites the text of an error before it reaches the status, an Event
	// or the log. By default the text is used as it is.
	Redact func(string) string
	// Registerer receives the metrics. The default is controller-runtime's registry.
	Registerer prometheus.Registerer
	// Clock tells the time for Due and for a hook's RequeueAfter. The default is
	// the real one.
	Clock clock.PassiveClock
}

// RefKind is a kind that Refs may name.
type RefKind struct {
	// Object is an empty object of the kind. Hooks may read it through the
	// manager's client, whose cache is the one that wakes them.
	Object client.Object
	// MetadataOnly caches no more than the metadata, as is right for Secrets.
	// Hooks must then read the kind through the manager's API reader: one Get
	// through its client would start a second, full cache, which can be behind.
	MetadataOnly bool
}
