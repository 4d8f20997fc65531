package embedded

import (
	"context"
	"fmt"
	"strings"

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
)

// newScheme registers each kind as its own internal version, which is what
// spares us k8s.io/kubernetes.
func newScheme(kinds []kind) (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	for _, k := range kinds {
		if !scheme.IsVersionRegistered(k.gv) {
			metav1.AddToGroupVersion(scheme, k.gv)
		}
		scheme.AddKnownTypes(k.gv, k.object, k.list)
		scheme.AddKnownTypes(schema.GroupVersion{Group: k.gv.Group, Version: runtime.APIVersionInternal}, k.object, k.list)
		extra := selectable(k.object)
		err := scheme.AddFieldLabelConversionFunc(k.gv.WithKind(k.name()), func(label, value string) (string, string, error) {
			if extra.Has(label) {
				return label, value, nil
			}
			return runtime.DefaultMetaV1FieldSelectorConversion(label, value)
		})
		if err != nil {
			return nil, err
		}
	}
	return scheme, nil
}

// installBuiltins serves kinds from api, and returns the store of namespaces.
func installBuiltins(api *server.GenericAPIServer, scheme *runtime.Scheme, kinds []kind, storageFor func(runtime.Codec) generic.RESTOptionsGetter, opts Options) (rest.Getter, error) {
	codecs := serializer.NewCodecFactory(scheme)
	var core *server.APIGroupInfo
	var named []*server.APIGroupInfo
	groups := map[schema.GroupVersion]map[string]rest.Storage{}
	for _, k := range kinds {
		if groups[k.gv] == nil {
			groups[k.gv] = map[string]rest.Storage{}
			info := server.NewDefaultAPIGroupInfo(k.gv.Group, scheme, metav1.ParameterCodec, codecs)
			info.PrioritizedVersions = []schema.GroupVersion{k.gv}
			info.VersionedResourcesStorageMap[k.gv.Version] = groups[k.gv]
			if k.gv.Group == "" {
				core = &info
			} else {
				named = append(named, &info)
			}
		}
		main := strategy{ObjectTyper: scheme, NameGenerator: names.SimpleNameGenerator, kind: k, opts: opts}
		store, err := newStore(main, storageFor(codecs.LegacyCodec(k.gv)))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", k.resource, err)
		}
		groups[k.gv][k.resource] = mainStore{store, strings.Fields(k.shortName)}
		if k.resource == "namespaces" && opts.NamespaceController {
			groups[k.gv][k.resource], groups[k.gv]["namespaces/finalize"] = newNamespaceStores(mainStore{store, strings.Fields(k.shortName)}, main)
		}
		if member(k.object, "Status").IsValid() {
			status, copied := main, *store
			status.status = true
			copied.UpdateStrategy, copied.ResetFieldsStrategy = status, status
			groups[k.gv][k.resource+"/status"] = statusStore{&copied}
		}
	}
	if err := api.InstallLegacyAPIGroup(server.DefaultLegacyAPIPrefix, core); err != nil {
		return nil, err
	}
	return core.VersionedResourcesStorageMap["v1"]["namespaces"].(rest.Getter), api.InstallAPIGroups(named...)
}

func newStore(s strategy, options generic.RESTOptionsGetter) (*registry.Store, error) {
	k := s.kind
	resource := k.gv.WithResource(k.resource).GroupResource()
	attrs := func(obj runtime.Object) (labels.Set, fields.Set, error) {
		meta, set := obj.(metav1.Object), selectable(obj)
		set["metadata.name"], set["metadata.namespace"] = meta.GetName(), meta.GetNamespace()
		return meta.GetLabels(), set, nil
	}
	store := &registry.Store{
		NewFunc:                   k.object.DeepCopyObject,
		NewListFunc:               k.list.DeepCopyObject,
		DefaultQualifiedResource:  resource,
		SingularQualifiedResource: schema.GroupResource{Group: k.gv.Group, Resource: strings.ToLower(k.name())},
		PredicateFunc: func(l labels.Selector, f fields.Selector) storage.SelectionPredicate {
			return storage.SelectionPredicate{Label: l, Field: f, GetAttrs: attrs}
		},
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
