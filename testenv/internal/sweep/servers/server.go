// Package servers lends API servers to the runs of a sweep, and makes the
// sweep's own requests to them.
package servers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/cleanup"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// Server is an API server. The sweep's own requests go by URL path, so they need
// no scheme and no discovery.
type Server struct {
	*testenv.Server
	rest *rest.RESTClient
	undo cleanup.Stack
	// kept has the keys of the set-up's dependents, by resource.
	kept map[string]map[string]uint64
}

func start(ctx context.Context, opts testenv.Options) (*Server, error) {
	started, err := testenv.Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	s := &Server{Server: started, undo: cleanup.Stack{started.Stop}}
	cfg := dynamic.ConfigFor(s.Config())
	cfg.WarningHandler = rest.NoWarnings{}
	if s.rest, err = rest.UnversionedRESTClientFor(cfg); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Go calls run in the background, with a context that Stop ends.
func (s *Server) Go(run func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	s.undo.Push(func() error {
		cancel()
		return <-done
	})
}

// Stop stops the server, after what Go started. Call it once.
func (s *Server) Stop() error { return s.undo.Run() }

// List returns the revision of each object by its key. The URI may have a query.
func (s *Server) List(ctx context.Context, uri string) (map[string]uint64, error) {
	list, err := s.list(ctx, uri)
	revisions := map[string]uint64{}
	for _, item := range list.Items {
		obj := wire.Object{ObjectMeta: item.ObjectMeta}
		revisions[obj.Key()] = obj.Revision()
	}
	return revisions, err
}

// Revision returns that of the latest write to any object.
func (s *Server) Revision(ctx context.Context) (uint64, error) {
	list, err := s.list(ctx, "/api/v1/namespaces")
	return wire.ParseRevision(list.ResourceVersion), err
}

func (s *Server) list(ctx context.Context, uri string) (list metav1.PartialObjectMetadataList, err error) {
	body, err := s.rest.Get().RequestURI(uri).MaxRetries(0).
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").DoRaw(ctx)
	if err != nil {
		return list, fmt.Errorf("list %s: %w", uri, err)
	}
	err = json.Unmarshal(body, &list)
	return list, err
}

// Get reads an object in the given format.
func (s *Server) Get(ctx context.Context, at, accept string) ([]byte, error) {
	return s.rest.Get().AbsPath(at).SetHeader("Accept", accept).DoRaw(ctx)
}

// GetJSON returns nil if there is no such object.
func (s *Server) GetJSON(ctx context.Context, at string) ([]byte, error) {
	body, err := s.Get(ctx, at, runtime.ContentTypeJSON)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return body, nil
}

// Delete deletes an object as kubectl does.
func (s *Server) Delete(ctx context.Context, at string) error {
	return s.rest.Delete().AbsPath(at).Param("propagationPolicy", "Background").Do(ctx).Error()
}

// Patch sends a patch.
func (s *Server) Patch(ctx context.Context, at string, format types.PatchType, patch string) (wire.Object, error) {
	body, err := s.rest.Patch(format).AbsPath(at).Body([]byte(patch)).DoRaw(ctx)
	return wire.Decode(body), err
}
