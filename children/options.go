package children

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/internal/cachescope"
)

// Options configures an [Applier].
type Options struct {
	// Domain is the prefix of the label and annotations on each child, such as
	// your API group. It is required, and must not change between releases. Two
	// appliers for one kind of owner need different domains.
	Domain string
	// Kinds has an empty object of each kind that a child may have. It is
	// required. Keep a kind here for as long as children of it may exist, or they
	// are not pruned. Only the metadata is cached of Secrets, of ConfigMaps, and
	// of a kind that is given as a PartialObjectMetadata. Such a child is ready
	// once it exists.
	Kinds []client.Object
	// OptionalKinds are further kinds, whose CRDs may be absent, arrive or go while the
	// operator runs. Their children are [Skipped] while a CRD is absent, and the owners
	// are requeued when it arrives. By default there are none.
	OptionalKinds []client.Object
	// WatchStatus has those of the kinds whose every change of status requeues the owner,
	// which finds it in [Result.Object]. By default only a change of readiness does.
	WatchStatus []client.Object
	// Readiness replaces the default check of a kind; see docs/children.md. A check
	// gets what [Result.Object] holds, so only the metadata of a Secret or ConfigMap,
	// and must not modify it. It is not asked about a status that describes an
	// earlier generation. If it panics, that child fails.
	Readiness map[client.Object]func(client.Object) Readiness
	// Namespaces limits the watches, and so the children, to these namespaces. The
	// default is the DefaultNamespaces of the manager's cache. An empty name, which is
	// metav1.NamespaceAll, stands for all.
	Namespaces []string

	// FieldManager names the writer in managedFields. The default is Domain.
	FieldManager string
	// FormerFieldManagers are the names under which earlier releases wrote the
	// children with Create and Update. Their fields, and those written in that way
	// under FieldManager, are taken over once, by the first apply of each child. By
	// default there are none.
	FormerFieldManagers []string
	// MatchLabels mark the children and select them for the watches, in place of
	// the label that holds the owner's UID. Give those that an earlier release put on
	// all children, so that they are found. They must not change between releases,
	// or older children are not pruned. [Applier.Delete] must then list the children
	// of all owners.
	MatchLabels map[string]string

	// Recorder gets an Event about the owner when a child is re-created, pruned, repaired
	// or stalled. The default is the manager's. An empty events.FakeRecorder discards
	// them, which saves their requests.
	Recorder events.EventRecorder
	// Registerer receives the metrics. The default is controller-runtime's registry.
	Registerer prometheus.Registerer
}

func (o Options) validate() error {
	switch {
	case len(validation.IsDNS1123Subdomain(o.Domain)) > 0:
		return fmt.Errorf("Options.Domain is %q; it must be a DNS name, such as your API group", o.Domain)
	case len(o.Kinds)+len(o.OptionalKinds) == 0:
		return errors.New("Options.Kinds is empty")
	case len(o.Namespaces) > 1 && slices.Contains(o.Namespaces, metav1.NamespaceAll):
		return errors.New("Options.Namespaces has an empty name, which stands for all, beside others")
	}
	if problems := metavalidation.ValidateFieldManager(o.fieldManager(), field.NewPath("Options.FieldManager")); len(problems) > 0 {
		return problems[0]
	}
	return nil
}

func (o Options) fieldManager() string { return cmp.Or(o.FieldManager, o.Domain) }

// namespaces returns nil for all.
func (o Options) namespaces(mgr cluster.Cluster) []string {
	names := slices.Clone(o.Namespaces)
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(cachescope.Of(mgr.GetCache(), schema.GroupVersionKind{}, true)))
	}
	if slices.Contains(names, metav1.NamespaceAll) {
		return nil
	}
	return names
}
