package servers

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// Purge removes an object whatever holds it, in the stead of the controllers
// that the server may lack.
func (s *Server) Purge(ctx context.Context, resource, at string) error {
	body, err := s.rest.Delete().AbsPath(at).Param("gracePeriodSeconds", "0").Param("propagationPolicy", "Background").DoRaw(ctx)
	deleted := wire.Decode(body)
	if err != nil || deleted.DeletionTimestamp == nil {
		return client.IgnoreNotFound(err)
	}
	// A CRD's finalizer is the server's own, and removes the stored instances.
	isCRD := resource == "customresourcedefinitions"
	if !isCRD && len(deleted.Finalizers) > 0 {
		_, err = s.Patch(ctx, at, types.MergePatchType, `{"metadata":{"finalizers":null}}`)
	}
	if err == nil && resource == "namespaces" {
		// A 404 may also mean that this server's namespaces need no finalizing.
		empty := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, path.Base(at))
		_, err = s.rest.Put().AbsPath(at, "finalize").Body(empty).DoRaw(ctx)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	return activity.Poll(ctx, 10*time.Millisecond, func() (bool, error) {
		body, err := s.GetJSON(ctx, at)
		if isCRD && bytes.Contains(body, []byte(`"reason":"InstanceDeletionFailed"`)) {
			// The server can drop its own retry, and then waits 5 minutes for a change.
			_, err = s.Patch(ctx, at, types.MergePatchType, fmt.Sprintf(`{"metadata":{"annotations":{"retry":%q}}}`, wire.Decode(body).ResourceVersion))
		}
		return body == nil, client.IgnoreNotFound(err)
	})
}
