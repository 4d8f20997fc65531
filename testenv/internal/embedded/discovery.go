package embedded

import (
	"maps"
	"net/http"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extserver "k8s.io/apiextensions-apiserver/pkg/apiserver"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
)

// installDiscovery serves /apis, which in a cluster is the aggregator's job.
func installDiscovery(crds *extserver.CustomResourceDefinitions) {
	api := crds.GenericAPIServer
	lister := crds.Informers.Apiextensions().V1().CustomResourceDefinitions().Lister()
	plain := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		groups, err := api.DiscoveryGroupManager.Groups(r.Context(), r)
		if err != nil {
			responsewriters.InternalError(w, r, err)
			return
		}
		all, _ := lister.List(labels.Everything()) // a lister cannot fail
		list := &metav1.APIGroupList{Groups: append(groups, crdGroups(all)...)}
		responsewriters.WriteObjectNegotiated(api.Serializer, negotiation.DefaultEndpointRestrictions, schema.GroupVersion{}, w, r, http.StatusOK, list, false)
	})
	both := aggregated.WrapAggregatedDiscoveryToHandler(plain, api.AggregatedDiscoveryGroupManager, api.AggregatedDiscoveryGroupManager)
	api.Handler.GoRestfulContainer.Add(both.GenerateWebService("/apis", metav1.APIGroupList{}))
}

func crdGroups(crds []*apiextensionsv1.CustomResourceDefinition) []metav1.APIGroup {
	served := map[string][]string{}
	for _, crd := range crds {
		for _, v := range crd.Spec.Versions {
			if v.Served && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
				served[crd.Spec.Group] = append(served[crd.Spec.Group], v.Name)
			}
		}
	}
	var groups []metav1.APIGroup
	for _, name := range slices.Sorted(maps.Keys(served)) {
		slices.SortFunc(served[name], func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
		group := metav1.APIGroup{Name: name}
		for _, v := range slices.Compact(served[name]) {
			group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: name + "/" + v, Version: v})
		}
		group.PreferredVersion = group.Versions[0]
		groups = append(groups, group)
	}
	return groups
}
