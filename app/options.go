package app

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Options configures an [App].
type Options struct {
	// Name names the controller in logs, metrics and Events. The default is the kind,
	// in lower case.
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
	// OnLeave says what happens to an object that still exists but is no longer
	// this controller's, by [Hooks.Manages] or by the cache's selector. The default
	// is [LeaveHandOver].
	OnLeave LeavePolicy

	// RefKinds are the kinds that Refs may name. By default there are none.
	RefKinds []RefKind
	// WakeOn widens what wakes an object, as to another writer's part of the status: it does
	// so when WakeOn's Update returns true, unless the update is our own write. By default
	// nothing is added.
	WakeOn predicate.Predicate

	// Backoff gives the delay after each failure in a row, before jitter. The sync period
	// caps it. The default starts at 50 ms and doubles up to 10 minutes.
	Backoff workqueue.TypedRateLimiter[reconcile.Request]

	// ReportRunning reports and saves [Running] before Apply works on a new
	// generation, for one more write. Off by default.
	ReportRunning bool
	// ProgressInterval is the least time between two writes of [SaveProgress].
	// The default is 1 second.
	ProgressInterval time.Duration

	// Recorder gets an Event when the state or reason of an object changes. The default
	// is the manager's. An empty events.FakeRecorder discards them, which saves their requests.
	Recorder events.EventRecorder
	// FieldManager names the writer in managedFields. The default is the client's.
	FieldManager string
	// Redact rewrites the text of an error before it reaches the status, an Event,
	// a span or the log. By default the text is used as it is.
	Redact func(string) string
	// Registerer receives the metrics. The default is controller-runtime's registry.
	Registerer prometheus.Registerer
	// TracerProvider gets a span for each reconcile, hook and write. By default nothing is traced.
	TracerProvider trace.TracerProvider
	// Clock tells the time for Due and for a hook's RequeueAfter. The default is
	// the real one.
	Clock clock.PassiveClock
}

// LeavePolicy is a value of [Options.OnLeave].
type LeavePolicy int

const (
	// LeaveHandOver leaves the finalizer, and all that Apply made, to the controller
	// that takes the object on. That one must know the finalizer, as shards of one
	// operator do. If none takes it on, the object cannot finish deleting.
	LeaveHandOver LeavePolicy = iota
	// LeaveCleanup runs Cleanup and removes the finalizer, as for a deletion, but does
	// not call Report. No other controller may use the same finalizer.
	//
	// That includes an object that left while the operator was down. One that moves to
	// another [Shard] is handed over.
	LeaveCleanup
)

// RefKind is a kind that Refs may name.
type RefKind struct {
	// Object is an empty object of the kind. Hooks may read it through the
	// manager's client, whose cache is the one that wakes them.
	Object client.Object
	// MetadataOnly watches the kind apart from the manager's cache, and keeps neither
	// its contents nor its annotations, as is right for Secrets. Hooks must then read
	// it through the manager's API reader: one Get through its client would start a
	// full cache, which can be behind.
	MetadataOnly bool
	// Optional is like MetadataOnly, and also lets the kind be absent, at the start or
	// later. It needs list and watch in all namespaces. By default an absent kind
	// stops the controller's start.
	Optional bool
	// WakeOn says which updates of a referenced object wake its referrers: those for which
	// its Update returns true, or panics. It sees objects of the type of Object or, with
	// MetadataOnly or Optional, their metadata without annotations. A creation or a removal
	// always wakes them, and by default so does every update.
	WakeOn predicate.Predicate
	// Hold keeps a referenced object, by a finalizer, until its last referrer has been cleaned
	// up or refers to it no more. So Cleanup has its credentials even if the whole namespace
	// is deleted. A referrer waits, with [ReasonReferenceMissing], until the object can be held.
	// It needs Cleanup, and get and patch on the kind. Off by default.
	Hold bool
}
