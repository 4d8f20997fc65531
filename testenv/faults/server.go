package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/testenv"
)

const crdsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// server is an API server, and the sweep's own requests to it. They go by URL
// path, so they need no scheme and no discovery.
type server struct {
	*testenv.Server
	rest   *rest.RESTClient
	mapper meta.RESTMapper
}

func startServer(ctx context.Context) (*server, error) {
	started, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		return nil, err
	}
	s := &server{Server: started}
	cfg := dynamic.ConfigFor(s.Config())
	cfg.WarningHandler = rest.NoWarnings{}
	if s.rest, err = rest.UnversionedRESTClientFor(cfg); err == nil {
		s.mapper, err = apiutil.NewDynamicRESTMapper(s.Config(), s.rest.Client)
	}
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// list returns the revision of each object by its key, and that of the server.
func (s *server) list(ctx context.Context, path string, query url.Values) (map[string]uint64, uint64, error) {
	req := s.rest.Get().AbsPath(path).MaxRetries(0).
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
	for name, values := range query {
		for _, value := range values {
			req.Param(name, value)
		}
	}
	var list metav1.PartialObjectMetadataList
	body, err := req.DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("list %s: %w", path, err)
	}
	revisions := map[string]uint64{}
	for _, item := range list.Items {
		obj := object{item.ObjectMeta}
		revisions[obj.key()] = obj.revision()
	}
	return revisions, parseRevision(list.ResourceVersion), nil
}

func (s *server) exists(ctx context.Context, path string) (bool, error) {
	_, err := s.rest.Get().AbsPath(path).DoRaw(ctx)
	return err == nil, client.IgnoreNotFound(err)
}

func (s *server) patch(ctx context.Context, path, mergePatch string) (object, error) {
	body, err := s.rest.Patch(types.MergePatchType).AbsPath(path).Body([]byte(mergePatch)).DoRaw(ctx)
	return decodeObject(body), err
}

func (s *server) delete(ctx context.Context, path string) error {
	_, err := s.rest.Delete().AbsPath(path).DoRaw(ctx)
	return client.IgnoreNotFound(err)
}

// awaitCRDs returns once the instances of every CRD can be created and watched
// without delay, so that the first run on a server is like the others.
func (s *server) awaitCRDs(ctx context.Context) error {
	for {
		err := s.readyCRDs(ctx)
		if err == nil {
			return nil
		}
		if sleep(ctx, 2*tick) != nil {
			return fmt.Errorf("wait for the CRDs that Setup installed: %w", err)
		}
	}
}

func (s *server) readyCRDs(ctx context.Context) error {
	var crds apiextensionsv1.CustomResourceDefinitionList
	body, err := s.rest.Get().AbsPath(crdsPath).DoRaw(ctx)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, &crds); err != nil {
		return err
	}
	for _, crd := range crds.Items {
		i := slices.IndexFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
			return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
		})
		if i < 0 {
			return fmt.Errorf("%s is not established", crd.Name)
		}
		// The server sleeps 2 s in each create that comes within 2 s of this time.
		backdate := fmt.Appendf(nil, `[{"op":"replace","path":"/status/conditions/%d/lastTransitionTime","value":%q}]`,
			i, crd.CreationTimestamp.Add(-time.Minute).UTC().Format(time.RFC3339))
		if _, err := s.rest.Patch(types.JSONPatchType).AbsPath(crdsPath, crd.Name, "status").Body(backdate).DoRaw(ctx); err != nil {
			return err
		}
		for _, version := range crd.Spec.Versions {
			if !version.Served {
				continue
			}
			// This is refused until the watch cache is filled.
			_, _, err := s.list(ctx, path.Join("/apis", crd.Spec.Group, version.Name, crd.Spec.Names.Plural), url.Values{"resourceVersion": {"0"}})
			if apierrors.IsNotFound(err) || apierrors.IsTooManyRequests(err) {
				return err
			}
		}
	}
	return nil
}
