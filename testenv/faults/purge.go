package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// purge removes an object whatever holds it, in the stead of the controllers
// that the server lacks.
func (s *server) purge(ctx context.Context, resource, at string) error {
	body, err := s.rest.Delete().AbsPath(at).Param("gracePeriodSeconds", "0").Param("propagationPolicy", "Background").DoRaw(ctx)
	if err != nil || decodeObject(body).DeletionTimestamp == nil {
		return client.IgnoreNotFound(err)
	}
	// A CRD's finalizer is the server's own, and removes the stored instances.
	isCRD := resource == path.Base(crdsPath)
	if !isCRD {
		_, err = s.patch(ctx, at, `{"metadata":{"finalizers":null}}`)
	}
	if err == nil && resource == "namespaces" && s.Real() {
		empty := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, path.Base(at))
		_, err = s.rest.Put().AbsPath(at, "finalize").Body(empty).DoRaw(ctx)
	}
	for err == nil {
		if body, err = s.rest.Get().AbsPath(at).DoRaw(ctx); err == nil && isCRD {
			err = s.retryCleanup(ctx, at, body)
		}
		if err == nil {
			err = sleep(ctx, tick)
		}
	}
	return client.IgnoreNotFound(err)
}

// retryCleanup touches a CRD whose instances the server has failed to delete.
// The server can drop its own retry, and then waits 5 minutes for a change.
func (s *server) retryCleanup(ctx context.Context, at string, body []byte) error {
	var crd apiextensionsv1.CustomResourceDefinition
	err := json.Unmarshal(body, &crd)
	if err == nil && slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return c.Reason == "InstanceDeletionFailed"
	}) {
		_, err = s.patch(ctx, at, fmt.Sprintf(`{"metadata":{"annotations":{"retry":%q}}}`, crd.ResourceVersion))
	}
	return err
}
