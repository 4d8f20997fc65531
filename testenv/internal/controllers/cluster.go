package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// kind is a kind that can be listed, watched and deleted.
type kind struct {
	schema.GroupKind
	resource   schema.GroupVersionResource
	namespaced bool
	// crd changes whenever the server ends the watches on a custom resource.
	crd string
}

// object is the metadata of a stored object.
type object struct {
	kind kind
	*metav1.ObjectMeta
}

func (o object) String() string { return o.kind.Kind + " " + path.Join(o.Namespace, o.Name) }

func (o object) deleting() bool { return o.DeletionTimestamp != nil }

// snapshot is every object. Its kinds are not read at one instant.
type snapshot struct {
	kinds   map[schema.GroupKind]kind
	objects []object
}

func (s snapshot) only(wanted func(schema.GroupKind) bool) snapshot {
	kinds := maps.Clone(s.kinds)
	maps.DeleteFunc(kinds, func(k schema.GroupKind, _ kind) bool { return !wanted(k) })
	return snapshot{kinds, slices.DeleteFunc(slices.Clone(s.objects), func(o object) bool { return !wanted(o.kind.GroupKind) })}
}

// cluster makes the controllers' requests.
type cluster struct {
	metadata  metadata.Interface
	crds      crdclient.Interface
	typed     client.Client
	clientset kubernetes.Interface
	wanted    func(kind) bool
	builtin   []kind
	version   *version.Version
	// known also keeps the kinds whose CRD is gone, since their objects' dependents are garbage.
	known map[schema.GroupKind]kind
}

func newCluster(ctx context.Context, cfg *rest.Config, wanted func(kind) bool) (*cluster, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.UserAgent, cfg.WarningHandler = "kube-controller-manager", rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return nil, err
	}
	c := &cluster{wanted: wanted, known: map[schema.GroupKind]kind{}}
	if c.metadata, err = metadata.NewForConfigAndClient(cfg, httpClient); err != nil {
		return nil, err
	}
	if c.crds, err = crdclient.NewForConfigAndClient(cfg, httpClient); err != nil {
		return nil, err
	}
	if c.typed, err = client.New(cfg, client.Options{HTTPClient: httpClient}); err != nil {
		return nil, err
	}
	if c.clientset, err = kubernetes.NewForConfigAndClient(cfg, httpClient); err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfigAndClient(cfg, httpClient)
	if err != nil {
		return nil, err
	}
	info, err := kinds.ServerVersionWithContext(ctx)
	if err != nil {
		return nil, err
	}
	if c.version, err = version.ParseGeneric(info.GitVersion); err != nil {
		return nil, err
	}
	lists, err := kinds.ServerPreferredResourcesWithContext(ctx)
	if err != nil {
		return nil, err
	}
	for _, list := range lists {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, r := range list.APIResources {
			if sets.New(r.Verbs...).HasAll("list", "watch", "delete") {
				c.builtin = append(c.builtin, kind{GroupKind: gv.WithKind(r.Kind).GroupKind(), resource: gv.WithResource(r.Name), namespaced: r.Namespaced})
			}
		}
	}
	return c, nil
}

// served returns the kinds that the controllers need of a cluster with these CRDs.
func (c *cluster) served(crds []apiextensionsv1.CustomResourceDefinition) []kind {
	kinds := slices.Clone(c.builtin)
	for _, crd := range crds {
		version := ""
		for _, v := range crd.Spec.Versions {
			if v.Served && (version == "" || v.Storage) { // the storage version needs no conversion
				version = v.Name
			}
		}
		if version == "" { // its objects are there, and cannot be seen
			delete(c.known, schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind})
		} else if apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established) {
			kinds = append(kinds, kind{
				GroupKind:  schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind},
				resource:   schema.GroupVersionResource{Group: crd.Spec.Group, Version: version, Resource: crd.Spec.Names.Plural},
				namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
				crd:        fmt.Sprint(crd.UID, crd.Generation),
			})
		}
	}
	kinds = slices.DeleteFunc(kinds, func(k kind) bool { return !c.wanted(k) })
	for _, k := range kinds {
		c.known[k.GroupKind] = k
	}
	return kinds
}

// isGone takes the 404 of a version that is not served, as a CRD's newest is for a moment, for no answer.
func (c *cluster) isGone(ctx context.Context, o object) (gone bool, err error) {
	err = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Second, true, func(context.Context) (bool, error) {
		live, err := c.metadata.Resource(o.kind.resource).Namespace(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && !apierror.Gone(err) {
			if _, err = c.crds.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, o.kind.resource.GroupResource().String(), metav1.GetOptions{}); err == nil {
				return false, nil
			}
		}
		gone = apierrors.IsNotFound(err) || err == nil && live.UID != o.UID
		return true, client.IgnoreNotFound(err)
	})
	return gone, err
}

// snapshotOf sorts objects, so that the same cluster gets the same writes in the same order.
func (c *cluster) snapshotOf(objects []object) snapshot {
	slices.SortFunc(objects, func(a, b object) int {
		return cmp.Or(cmp.Compare(a.kind.Kind, b.kind.Kind), cmp.Compare(a.kind.Group, b.kind.Group),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return snapshot{maps.Clone(c.known), objects}
}

// snapshot lists every object.
func (c *cluster) snapshot(ctx context.Context) (snapshot, error) {
	crds, err := c.crds.ApiextensionsV1().CustomResourceDefinitions().List(ctx, metav1.ListOptions{})
	if err != nil {
		return snapshot{}, err
	}
	kinds := c.served(crds.Items)
	objects := make([][]object, len(kinds))
	var lists errgroup.Group
	for i, k := range kinds {
		lists.Go(func() error {
			list, err := c.metadata.Resource(k.resource).List(ctx, metav1.ListOptions{})
			if err != nil {
				return client.IgnoreNotFound(fmt.Errorf("list %s: %w", k.resource.GroupResource(), err))
			}
			for _, item := range list.Items {
				objects[i] = append(objects[i], object{k, &item.ObjectMeta})
			}
			return nil
		})
	}
	err = lists.Wait()
	return c.snapshotOf(slices.Concat(objects...)), err
}

// revision changes with every write to any object, since both servers have one etcd.
func (c *cluster) revision(ctx context.Context) (uint64, error) {
	list, err := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(list.ResourceVersion, 10, 64)
}

// delete deletes o unless it has changed.
func (c *cluster) delete(ctx context.Context, o object, policy metav1.DeletionPropagation) error {
	return c.metadata.Resource(o.kind.resource).Namespace(o.Namespace).Delete(ctx, o.Name, metav1.DeleteOptions{
		PropagationPolicy: &policy,
		Preconditions:     &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion},
	})
}

// setList replaces a list in the metadata of o unless o has changed.
func setList[T string | metav1.OwnerReference](ctx context.Context, c *cluster, o object, field string, list []T) error {
	patch, err := json.Marshal(map[string]map[string]any{"metadata": {"resourceVersion": o.ResourceVersion, field: list}})
	if err != nil {
		return err
	}
	_, err = c.metadata.Resource(o.kind.resource).Namespace(o.Namespace).Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
