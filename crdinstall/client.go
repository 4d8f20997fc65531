package crdinstall

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	maxInFlight = 8

	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// client sends plain JSON requests. It needs neither a scheme nor a REST mapper.
type client struct {
	rest         rest.Interface
	fieldManager string
	slots        chan struct{}
}

func newClient(cfg *rest.Config, fieldManager string) (*client, error) {
	cfg = dynamic.ConfigFor(cfg)
	if cfg.QPS == 0 {
		cfg.QPS = -1
	}
	if cfg.WarningHandler == nil && cfg.WarningHandlerWithContext == nil {
		cfg.WarningHandlerWithContext = warningLogger{}
	}
	c, err := rest.UnversionedRESTClientFor(cfg)
	return &client{rest: c, fieldManager: fieldManager, slots: make(chan struct{}, maxInFlight)}, err
}

// warningLogger keeps a migration from printing a deprecation for each request.
type warningLogger struct{}

func (warningLogger) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	logr.FromContextOrDiscard(ctx).V(1).Info("Warning from the API server", "warning", text)
}

// request is one API call. Each write carries a precondition, so any request
// may be sent twice.
type request struct {
	method string // GET by default
	path   string
	params map[string]string
	accept string
	body   object
	// unsure is set by send if an attempt failed in a way that leaves open
	// whether the server carried it out.
	unsure bool
}

// send makes the call, retries transient failures and decodes the reply.
func send[T any](ctx context.Context, c *client, req *request) (*T, error) {
	var body, reply []byte
	if req.body != nil {
		var err error
		if body, err = json.Marshal(req.body); err != nil {
			return nil, err
		}
	}
	err := retry(ctx, 7, transient, func() (err error) {
		reply, err = c.attempt(ctx, req, body)
		req.unsure = req.unsure || transient(err)
		return err
	})
	if err != nil {
		return nil, err
	}
	out := new(T)
	if err := json.Unmarshal(reply, out); err != nil {
		return nil, fmt.Errorf("decode the reply from %s: %w", req.path, err)
	}
	return out, nil
}

func (c *client) attempt(ctx context.Context, req *request, body []byte) ([]byte, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	call := c.rest.Verb(cmp.Or(req.method, http.MethodGet)).AbsPath(req.path).SetHeader("Accept", cmp.Or(req.accept, "application/json"))
	for key, value := range req.params {
		if value != "" {
			call.Param(key, value)
		}
	}
	if body != nil {
		contentType := "application/json"
		if req.method == http.MethodPatch {
			contentType = "application/merge-patch+json"
		}
		call.SetHeader("Content-Type", contentType).Body(body)
		if req.method != http.MethodDelete {
			call.Param("fieldManager", c.fieldManager)
		}
	}
	result := call.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// staleIfRaced marks the errors of a write that another writer got ahead of.
func staleIfRaced(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: %w", errStale, err)
	}
	return err
}
