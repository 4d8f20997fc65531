package children

import (
	"context"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
)

// learnColumns finds out whether a custom kind declares that it gets a status. It
// lists an empty table, since reading the CRD would take another right.
func (k *kind) learnColumns(ctx context.Context, mgr cluster.Cluster, namespaces []string) error {
	if _, partial := k.empty.(*metav1.PartialObjectMetadata); partial || k.builtIn() || k.readiness.Check != nil || !strings.Contains(k.gvk.Group, ".") {
		return nil
	}
	mapping, err := mgr.GetRESTMapper().RESTMapping(k.gvk.GroupKind(), k.gvk.Version)
	if err != nil {
		return err
	}
	rest, err := apiutil.RESTClientForGVK(k.gvk, true, true, mgr.GetConfig(), serializer.NewCodecFactory(mgr.GetScheme()), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	list := rest.Get().Resource(mapping.Resource.Resource).Param("fieldSelector", "metadata.name=-").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io,application/json")
	if k.namespaced && len(namespaces) > 0 {
		list = list.Namespace(namespaces[0])
	}
	body, err := list.DoRaw(ctx)
	if err != nil {
		return err
	}
	var table metav1.Table
	err = json.Unmarshal(body, &table)
	k.readiness.Declares = readiness.DeclaredBy(table.ColumnDefinitions)
	return err
}
