package changes

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

func crdID(name string) state.ID {
	return state.ID{Group: apiextensionsv1.GroupName, Resource: "customresourcedefinitions", Name: name}
}

// lossesOf compares the version in which each old CRD stores its objects with the new CRD.
func lossesOf(old, next []apiextensionsv1.CustomResourceDefinition) (all []symptom) {
	for _, was := range old {
		i := slices.IndexFunc(next, func(crd apiextensionsv1.CustomResourceDefinition) bool { return crd.Name == was.Name })
		if i < 0 {
			continue // It stays installed.
		}
		stored := storageOf(was)
		j := slices.IndexFunc(next[i].Spec.Versions, func(v version) bool { return v.Name == stored.Name })
		if j < 0 {
			all = append(all, symptomAt(DataLoss, crdID(was.Name), Detail{Message: "drops the version " + stored.Name + ", in which objects are stored"}, ""))
			continue
		}
		losses := plan.Losses(*stored.Schema.OpenAPIV3Schema, *next[i].Spec.Versions[j].Schema.OpenAPIV3Schema)
		var where string
		if into := storageOf(next[i]); len(losses) == 0 && next[i].Spec.Conversion.Strategy == apiextensionsv1.NoneConverter {
			losses, where = plan.Losses(*stored.Schema.OpenAPIV3Schema, *into.Schema.OpenAPIV3Schema), " in the new storage version "+into.Name
		}
		for _, loss := range losses {
			all = append(all, symptomAt(DataLoss, crdID(was.Name), Detail{Path: "." + loss.Path.String(), Message: loss.Problem + where}, ""))
		}
	}
	return all
}

type version = apiextensionsv1.CustomResourceDefinitionVersion

func storageOf(crd apiextensionsv1.CustomResourceDefinition) version {
	return crd.Spec.Versions[slices.IndexFunc(crd.Spec.Versions, func(v version) bool { return v.Storage })]
}
