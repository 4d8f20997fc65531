package children

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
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
	// Readiness replaces the check of a kind, for which the default is kstatus. A
	// check gets what [Result.Object] holds, so only the metadata of a Secret or
	// ConfigMap, and must not modify it. It is not asked about a status that
	// describes an earlier generation.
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

	// Registerer receives the metrics. The default is controller-runtime's registry.
	Registerer prometheus.Registerer
}

// Applier manages the children of one kind of owner. It is safe for concurrent
// use with different owners.
type Applier struct {
	client     client.Client // it has no cache
	kinds      []*kind
	namespaces []string
	manager    string
	marks      marks.Scheme
	selector   labels.Selector
	seed       maphash.Seed
	dryRun     bool // that of the manager's client

	store    *store.Store
	watches  *watches
	repeats  repeats
	awaited  awaited
	counters counters
}

// New returns an Applier for owners of the kind of owner, which is an empty
// object. Mgr is usually a manager. Its server must already serve all the kinds.
// Pass [Applier.Source] to the owner's controller.
func New(mgr cluster.Cluster, owner client.Object, opts Options) (*Applier, error) {
	a := &Applier{seed: maphash.MakeSeed(), repeats: repeats{writes: map[repeatKey]repeat{}}, awaited: awaited{versions: map[types.UID]string{}}}
	if err := a.setUp(mgr, owner, opts); err != nil {
		return nil, fmt.Errorf("children of %T: %w", owner, err)
	}
	return a, nil
}

func (a *Applier) setUp(mgr cluster.Cluster, owner client.Object, opts Options) (err error) {
	a.manager, a.namespaces = cmp.Or(opts.FieldManager, opts.Domain), slices.Clone(opts.Namespaces)
	switch {
	case mgr == nil:
		return errors.New("the manager is nil")
	case len(validation.IsDNS1123Subdomain(opts.Domain)) > 0:
		return fmt.Errorf("Options.Domain is %q; it must be a DNS name, such as your API group", opts.Domain)
	case len(opts.Kinds) == 0:
		return errors.New("Options.Kinds is empty")
	case len(opts.Namespaces) > 1 && slices.Contains(opts.Namespaces, metav1.NamespaceAll):
		return errors.New("Options.Namespaces has an empty name, which stands for all, beside others")
	case len(opts.Namespaces) == 0:
		a.namespaces = defaultNamespaces(mgr.GetCache())
	}
	if slices.Contains(a.namespaces, metav1.NamespaceAll) {
		a.namespaces = nil
	}
	if problems := metavalidation.ValidateFieldManager(a.manager, field.NewPath("Options.FieldManager")); len(problems) > 0 {
		return problems[0]
	}
	// The manager's own client may start an informer for each kind that it writes.
	a.client, err = client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: a.manager,
	})
	if err != nil {
		return err
	}
	ownerKind, err := newKind(a.client, owner)
	if err != nil {
		return fmt.Errorf("the owner: %w", err)
	}
	a.dryRun = isDryRun(mgr.GetClient(), ownerKind.gvk)
	a.marks = marks.Scheme{
		Domain: opts.Domain, Labels: maps.Clone(opts.MatchLabels), OwnerKind: ownerKind.gvk, OwnerNamespaced: ownerKind.namespaced,
		Managers: append([]string{a.manager}, opts.FormerFieldManagers...),
	}
	if a.selector, err = a.marks.Selector(); err != nil {
		return fmt.Errorf("Options.MatchLabels: %w", err)
	}
	if err := a.setUpKinds(opts); err != nil {
		return err
	}
	if a.counters, err = newCounters(opts.Registerer, strings.ToLower(ownerKind.gvk.Kind)); err != nil {
		return err
	}
	return a.setUpWatches(mgr)
}

func (a *Applier) setUpKinds(opts Options) error {
	for i, obj := range opts.Kinds {
		k, err := newKind(a.client, obj)
		if err != nil {
			return fmt.Errorf("Options.Kinds[%d]: %w", i, err)
		}
		if a.findKind(k.gvk.GroupKind()) != nil {
			return fmt.Errorf("Options.Kinds has %s twice", k.gvk.GroupKind())
		}
		a.kinds = append(a.kinds, k)
	}
	for obj, check := range opts.Readiness {
		k, err := a.kindOf(obj)
		if err != nil {
			return fmt.Errorf("Options.Readiness: %w", err)
		}
		if k.check != nil {
			return fmt.Errorf("Options.Readiness has %s twice", k.gvk.GroupKind())
		}
		if check != nil {
			k.check = func(obj client.Object) readiness.Result {
				r := check(obj)
				return readiness.Result{Ready: r.Ready, Stalled: r.Stalled, Message: r.Message}
			}
		}
	}
	return nil
}

func (a *Applier) findKind(gk schema.GroupKind) *kind {
	for _, k := range a.kinds {
		if k.gvk.GroupKind() == gk {
			return k
		}
	}
	return nil
}

func (a *Applier) kindOf(obj client.Object) (*kind, error) {
	gvk, err := gvkOf(a.client, obj)
	if err != nil {
		return nil, err
	}
	k := a.findKind(gvk.GroupKind())
	if k == nil || k.gvk != gvk {
		return nil, fmt.Errorf("%s of %s is not in Options.Kinds", gvk.Kind, gvk.GroupVersion())
	}
	return k, nil
}
