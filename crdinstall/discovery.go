package crdinstall

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Exists reports whether the server serves a kind in a group and version or,
// if gvk.Kind is empty, anything in them. It asks discovery, and so needs no
// rights on CRDs. False with a nil error is a definite no; an error means that
// it cannot tell.
func (in *Installer) Exists(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	if len(validation.IsDNS1035Label(gvk.Version)) > 0 || gvk.Group != "" && len(validation.IsDNS1123Subdomain(gvk.Group)) > 0 {
		return false, fmt.Errorf("%q is not a group and version such as cert-manager.io/v1", gvk.GroupVersion())
	}
	resources, err := newDiscovery(in.client).resources(ctx, gvk.Group, gvk.Version, time.Now())
	return slices.ContainsFunc(resources, func(r metav1.APIResource) bool {
		return gvk.Kind == "" || r.Kind == gvk.Kind && !strings.Contains(r.Name, "/")
	}), err
}

// discovery lets the CRDs of one call share their discovery requests.
type discovery struct {
	client *client

	mu       sync.Mutex
	groups   map[string]*answer[metav1.APIGroup]
	versions map[string]*answer[metav1.APIResourceList]
}

// answer is the latest reply from one discovery path.
type answer[T any] struct {
	mu    sync.Mutex
	asked time.Time
	value T
	err   error
}

func newDiscovery(c *client) *discovery {
	return &discovery{client: c, groups: map[string]*answer[metav1.APIGroup]{}, versions: map[string]*answer[metav1.APIResourceList]{}}
}

// group returns a group's versions as they were when first asked for.
func (d *discovery) group(ctx context.Context, group string) (metav1.APIGroup, error) {
	return ask(ctx, d, d.groups, "/apis/"+group, time.Time{})
}

// resources returns what a version served at some moment after since.
func (d *discovery) resources(ctx context.Context, group, version string, since time.Time) ([]metav1.APIResource, error) {
	path := "/apis/" + group + "/" + version
	if group == "" {
		path = "/api/" + version
	}
	list, err := ask(ctx, d, d.versions, path, since)
	return list.APIResources, err
}

// ask gives the zero value for a path that is not served.
func ask[T any](ctx context.Context, d *discovery, answers map[string]*answer[T], path string, since time.Time) (T, error) {
	d.mu.Lock()
	if answers[path] == nil {
		answers[path] = &answer[T]{}
	}
	a := answers[path]
	d.mu.Unlock()

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.asked.After(since) {
		return a.value, a.err
	}
	asked := time.Now()
	value, err := send[T](ctx, d.client, &request{path: path})
	var zero T
	switch {
	case err == nil:
		a.value, a.err = *value, nil
	case apierrors.IsNotFound(err):
		a.value, a.err = zero, nil
	case ctx.Err() != nil:
		return zero, err // this caller's deadline is not the others'
	default:
		a.value, a.err = zero, fmt.Errorf("discovery of %s: %w", path, err)
	}
	a.asked = asked
	return a.value, a.err
}
