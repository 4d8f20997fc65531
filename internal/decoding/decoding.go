// Package decoding makes a manager unready while an informer cannot decode an object. That
// stops the informer of the whole kind, though each of its requests succeeds.
package decoding

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Check is a readiness check. It is safe for concurrent use.
type Check struct {
	stuck sync.Map // from a reflector to a function that returns its error, while that lasts
}

// AddCheck returns a new Check, and whether c took it. Only a manager that has yet to start does.
func AddCheck(c cluster.Cluster, name string) (check *Check, added bool) {
	check = &Check{}
	mgr, ok := c.(manager.Manager)
	return check, ok && mgr.AddReadyzCheck(name, check.ready) == nil
}

// Failed takes an informer's watch error. Any other failure ends one to decode, since an
// unready Pod may be its cause: the server then cannot reach its conversion webhook.
func (c *Check) Failed(ctx context.Context, r *toolscache.Reflector, err error) {
	inTransit := errors.As(err, new(net.Error)) || strings.Contains(err.Error(), "when reading response body")
	if inTransit || errors.As(err, new(apierrors.APIStatus)) || meta.IsNoMatchError(err) {
		c.stuck.Delete(r)
		return
	}
	version := r.LastSyncResourceVersion() // it moves on with the list that has the object mended
	c.stuck.Store(r, func() error {
		lasts := ctx.Err() == nil && r.LastSyncResourceVersion() == version
		if !lasts {
			return nil
		}
		return fmt.Errorf("an object cannot be decoded: %w", err)
	})
}

func (c *Check) ready(*http.Request) (err error) {
	for _, lasting := range c.stuck.Range {
		err = errors.Join(err, lasting.(func() error)())
	}
	return err
}
