package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/internal/decoding"
	"github.com/reconcilekit/reconcilekit/internal/pagedlist"
	"github.com/reconcilekit/reconcilekit/internal/served"
)

// FilteredOptions configures [NewFiltered]. The server applies the filters, so
// other objects cost the operator nothing.
type FilteredOptions[T client.Object] struct {
	// Namespace limits the informer to one namespace. The default is all of them,
	// whatever the manager's own cache is limited to.
	Namespace string

	// Labels selects objects by label. The default is everything.
	Labels labels.Selector

	// Fields selects objects by the fields that the server supports for the kind,
	// such as metadata.name. The default is everything.
	Fields fields.Selector

	// Indexes are what [Filtered.List] can look up with [client.MatchingFields].
	// The default is none.
	Indexes map[string]func(T) []string

	// Trim removes from each object, before it is cached, what is not needed. It
	// must leave the name, namespace and resourceVersion, and may see an object
	// twice. By default objects are cached whole.
	Trim func(T)

	// Optional lets the kind be absent, at the start or later. While it is, the
	// informer is synced and empty. By default an absent kind is an error.
	Optional bool

	// PollInterval is how often discovery is asked for an Optional kind while it
	// is absent. The default is 10 seconds.
	PollInterval time.Duration
}

// Filtered is an informer over some of the objects of one kind, with a reader of
// the same cache. An object that stops matching the filter is seen as deleted.
// It is safe for concurrent use.
type Filtered[T client.Object] struct {
	name     string
	kind     schema.GroupVersionKind
	indexes  map[string]func(T) []string
	informer *filteredInformer
}

// NewFiltered adds an informer for the kind of obj to mgr, which runs it on
// standby replicas too. It is apart from the manager's cache and from every other
// Filtered, so one kind can be watched under several filters. The name identifies
// it in errors and logs.
//
// The type of obj decides what is cached: a typed object, an Unstructured, or for
// metadata only a PartialObjectMetadata. The last two need their kind set.
// The metadata of a Secret lacks the annotation in which kubectl apply repeats its data.
func NewFiltered[T client.Object](mgr manager.Manager, name string, obj T, opts FilteredOptions[T]) (*Filtered[T], error) {
	if name == "" {
		return nil, errors.New("informer has no name: give it one for errors and logs")
	}
	f, err := newFiltered(mgr, name, obj, opts)
	if err != nil {
		return nil, fmt.Errorf("informer %q: %w", name, err)
	}
	return f, nil
}

// Informer returns the informer, for [New].
func (f *Filtered[T]) Informer() Informer { return f.informer }

func newFiltered[T client.Object](mgr manager.Manager, name string, obj T, opts FilteredOptions[T]) (*Filtered[T], error) {
	if isNil(mgr) || isNil(obj) {
		return nil, errors.New("the manager and the object must not be nil")
	}
	if err := opts.validate(); err != nil {
		return nil, err
	}
	kind, err := apiutil.GVKForObject(obj, mgr.GetScheme())
	if err != nil {
		return nil, err
	}
	obj = obj.DeepCopyObject().(T)
	sel := selection{cluster: mgr, obj: obj, kind: kind, namespace: opts.Namespace, labels: opts.Labels, fields: opts.Fields}

	var lw toolscache.ListerWatcher
	if opts.Optional {
		lw, err = newOptionalListWatch(sel, cmp.Or(opts.PollInterval, served.PollInterval))
	} else if lw, err = sel.listWatch(context.Background(), mgr.GetRESTMapper()); meta.IsNoMatchError(err) {
		err = fmt.Errorf("%w: install its CRD first, or set Optional", err)
	}
	if err != nil {
		return nil, err
	}

	f := &Filtered[T]{name: name, kind: kind, indexes: map[string]func(T) []string{}}
	indexers := toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}
	for index, values := range opts.Indexes {
		f.indexes[index] = values
		indexers[fieldIndex(index)] = func(cached any) ([]string, error) { return values(cached.(T)), nil }
	}
	secrets := kind.GroupKind() == schema.GroupKind{Kind: "Secret"}
	trim := trimming(secrets, opts.Trim)
	if whole := toolscache.ToListerWatcherWithContext(lw); secrets || opts.Trim != nil {
		lw = &toolscache.ListWatch{ListWithContextFunc: pagedlist.Trimming(whole.ListWithContext, trim), WatchFuncWithContext: whole.WatchWithContext}
	}
	f.informer = &filteredInformer{
		SharedIndexInformer: toolscache.NewSharedIndexInformer(lw, obj, 0, indexers),
		logger:              mgr.GetLogger().WithValues("informer", name),
	}
	f.informer.decoding, _ = decoding.AddCheck(mgr, "decoding-"+name)
	err = errors.Join(
		f.informer.SetTransform(func(obj any) (any, error) {
			if o, ok := obj.(runtime.Object); ok {
				trim(o)
			}
			return obj, nil
		}),
		f.informer.SetWatchErrorHandlerWithContext(f.informer.watchFailed),
	)
	if err != nil {
		return nil, err
	}
	return f, mgr.Add(f.informer)
}

func (o FilteredOptions[T]) validate() error {
	if o.Namespace != "" {
		if problems := validation.IsDNS1123Label(o.Namespace); len(problems) > 0 {
			return fmt.Errorf("namespace %q: %s", o.Namespace, strings.Join(problems, "; "))
		}
	}
	// A selector of nothing is sent as an empty string, which selects everything.
	if o.Labels != nil && !o.Labels.Empty() && o.Labels.String() == "" ||
		o.Fields != nil && !o.Fields.Empty() && o.Fields.String() == "" {
		return errors.New("a selector matches nothing, which cannot be sent to the server")
	}
	if o.Labels != nil {
		if _, err := labels.Parse(o.Labels.String()); err != nil {
			return fmt.Errorf("label selector: %w", err)
		}
	}
	for index, values := range o.Indexes {
		if index == "" || values == nil {
			return fmt.Errorf("index %q needs a name and a function", index)
		}
	}
	if o.PollInterval < 0 {
		return errors.New("the PollInterval must not be negative")
	}
	return nil
}

// trimming cannot fail: an informer leaves out an object whose transform fails,
// and still reports that it has synced.
func trimming[T client.Object](secrets bool, trim func(T)) func(runtime.Object) {
	return func(in runtime.Object) {
		if metadata, ok := in.(*metav1.PartialObjectMetadata); ok && secrets {
			delete(metadata.Annotations, corev1.LastAppliedConfigAnnotation)
		}
		if obj, ok := in.(T); ok && trim != nil {
			trim(obj)
		}
	}
}

// filteredInformer is a manager's Runnable. It does not pose as a cache: a
// manager waits for those without a time-out, and so would hang on missing RBAC.
type filteredInformer struct {
	toolscache.SharedIndexInformer
	logger    logr.Logger
	decoding  *decoding.Check
	started   atomic.Bool
	lastError atomic.Pointer[error]
}

func (i *filteredInformer) Start(ctx context.Context) error {
	i.started.Store(true)
	i.RunWithContext(logr.NewContext(ctx, i.logger))
	return nil
}

func (i *filteredInformer) HasStarted() bool { return i.started.Load() }

func (*filteredInformer) NeedLeaderElection() bool { return false }

func (i *filteredInformer) watchFailed(ctx context.Context, r *toolscache.Reflector, err error) {
	if ctx.Err() == nil {
		i.lastError.Store(&err)
		i.decoding.Failed(ctx, r, err)
		toolscache.DefaultWatchErrorHandler(ctx, r, err)
	}
}
