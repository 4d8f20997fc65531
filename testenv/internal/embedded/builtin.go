package embedded

import (
	"context"
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

// newScheme registers each kind as its own internal version, which is what
// spares us k8s.io/kubernetes.
func newScheme(kinds []builtin.Kind) (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	register := func(gv schema.GroupVersion, types ...runtime.Object) {
		if !scheme.IsVersionRegistered(gv) {
			metav1.AddToGroupVersion(scheme, gv)
		}
		scheme.AddKnownTypes(gv, types...)
		scheme.AddKnownTypes(schema.GroupVersion{Group: gv.Group, Version: runtime.APIVersionInternal}, types...)
	}
	for _, k := range kinds {
		register(k.GroupVersion, k.Object, k.List)
		scheme.AddTypeDefaultingFunc(k.Object, builtin.Default)
		extra := builtin.Selectable(k.Object)
		err := scheme.AddFieldLabelConversionFunc(k.GroupVersion.WithKind(k.Name()), func(label, value string) (string, string, error) {
			if extra.Has(label) {
				return label, value, nil
			}
			return runtime.DefaultMetaV1FieldSelectorConversion(label, value)
		})
		if err != nil {
			return nil, err
		}
	}
	register(autoscalingv1.SchemeGroupVersion, &autoscalingv1.Scale{})
	register(corev1.SchemeGroupVersion, &corev1.Binding{})
	register(policyv1.SchemeGroupVersion, &policyv1.Eviction{})
	return scheme, addAutoscalingV1(scheme)
}

// installBuiltins serves kinds from api, and fills stores.
func installBuiltins(api *server.GenericAPIServer, scheme *runtime.Scheme, kinds []builtin.Kind, etcd backend, stores stores, opts Options) error {
	codecs := serializer.NewCodecFactory(scheme)
	var core *server.APIGroupInfo
	var named []*server.APIGroupInfo
	groups := map[schema.GroupVersion]map[string]rest.Storage{}
	for _, k := range kinds {
		if groups[k.GroupVersion] == nil {
			groups[k.GroupVersion] = map[string]rest.Storage{}
			info := server.NewDefaultAPIGroupInfo(k.GroupVersion.Group, scheme, metav1.ParameterCodec, codecs)
			info.PrioritizedVersions = k.Versions()
			for _, gv := range k.Versions() {
				info.VersionedResourcesStorageMap[gv.Version] = groups[k.GroupVersion]
			}
			if k.GroupVersion.Group == "" {
				core = &info
			} else {
				named = append(named, &info)
			}
		}
		main := strategy{ObjectTyper: scheme, NameGenerator: names.SimpleNameGenerator, kind: k, opts: opts}
		store, err := newStore(main, etcd.with(codecs.LegacyCodec(k.GroupVersion)))
		if err != nil {
			return fmt.Errorf("%s: %w", k.Resource, err)
		}
		stores[k.Resource] = store
		groups[k.GroupVersion][k.Resource] = mainStore{store, strings.Fields(k.ShortName)}
		if k.Resource == "namespaces" && opts.NamespaceController {
			groups[k.GroupVersion][k.Resource], groups[k.GroupVersion]["namespaces/finalize"] = newNamespaceStores(mainStore{store, strings.Fields(k.ShortName)}, main)
		}
		if k.Has(builtin.Scale) {
			groups[k.GroupVersion][k.Resource+"/scale"] = scaleStore{store}
		}
		if k.HasStatus() {
			status, copied := statusStrategy{main}, *store
			copied.UpdateStrategy, copied.ResetFieldsStrategy = status, status
			groups[k.GroupVersion][k.Resource+"/status"] = statusStore{&copied}
		}
	}
	allocateAddresses(stores["services"])
	groups[corev1.SchemeGroupVersion]["pods/binding"] = bindingStore{stores}
	groups[corev1.SchemeGroupVersion]["pods/eviction"] = evictionStore{stores}
	if err := api.InstallLegacyAPIGroup(server.DefaultLegacyAPIPrefix, core); err != nil {
		return err
	}
	return api.InstallAPIGroups(named...)
}

func newStore(s strategy, options generic.RESTOptionsGetter) (*registry.Store, error) {
	k := s.kind
	resource := k.GroupVersion.WithResource(k.Resource).GroupResource()
	attrs := func(obj runtime.Object) (labels.Set, fields.Set, error) {
		meta, set := obj.(metav1.Object), builtin.Selectable(obj)
		set["metadata.name"], set["metadata.namespace"] = meta.GetName(), meta.GetNamespace()
		return meta.GetLabels(), set, nil
	}
	store := &registry.Store{
		NewFunc:                   k.Object.DeepCopyObject,
		NewListFunc:               k.List.DeepCopyObject,
		DefaultQualifiedResource:  resource,
		SingularQualifiedResource: schema.GroupResource{Group: k.GroupVersion.Group, Resource: strings.ToLower(k.Name())},
		PredicateFunc: func(l labels.Selector, f fields.Selector) storage.SelectionPredicate {
			return storage.SelectionPredicate{Label: l, Field: f, GetAttrs: attrs}
		},
		ReturnDeletedObject: k.Has(builtin.ReturnsDeleted),
		CreateStrategy:      s,
		UpdateStrategy:      s,
		DeleteStrategy:      s,
		ResetFieldsStrategy: s,
		TableConvertor:      rest.NewDefaultTableConvertor(resource),
	}
	return store, store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options, AttrFunc: attrs})
}

type mainStore struct {
	*registry.Store
	shortNames []string
}

func (s mainStore) ShortNames() []string { return s.shortNames }

// statusStore narrows a store to the verbs of a status subresource.
type statusStore struct{ store *registry.Store }

func (s statusStore) New() runtime.Object { return s.store.New() }

// Destroy does nothing: the storage belongs to the main resource.
func (statusStore) Destroy() {}

func (s statusStore) Get(ctx context.Context, name string, opts *metav1.GetOptions) (runtime.Object, error) {
	return s.store.Get(ctx, name, opts)
}

func (s statusStore) Update(ctx context.Context, name string, obj rest.UpdatedObjectInfo, onCreate rest.ValidateObjectFunc, onUpdate rest.ValidateObjectUpdateFunc, _ bool, opts *metav1.UpdateOptions) (runtime.Object, bool, error) {
	return s.store.Update(ctx, name, obj, onCreate, onUpdate, false, opts)
}

func (s statusStore) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return s.store.GetResetFields()
}
