package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
)

// Discovery lets the CRDs of one call share their discovery requests.
type Discovery struct {
	client  *Client
	started time.Time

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

// Discovery returns a view in which no answer is older than this call.
func (c *Client) Discovery() *Discovery {
	return &Discovery{client: c, started: time.Now(), groups: map[string]*answer[metav1.APIGroup]{}, versions: map[string]*answer[metav1.APIResourceList]{}}
}

// Kinds returns the kinds that a version serves.
func (d *Discovery) Kinds(ctx context.Context, group, version string) ([]string, error) {
	resources, err := d.resources(ctx, group, version, d.started)
	var kinds []string
	for _, r := range resources {
		if !strings.Contains(r.Name, "/") {
			kinds = append(kinds, r.Kind)
		}
	}
	return kinds, err
}

// Holders returns the CRD that holds each name of a group. It needs no right to
// list CRDs, but discovery does not show list kinds.
func (d *Discovery) Holders(ctx context.Context, group string) (map[crd.Claim]string, error) {
	found, err := ask(ctx, d, d.groups, "/apis/"+group, time.Time{})
	if err != nil {
		return nil, err
	}
	holders := map[crd.Claim]string{}
	for _, v := range found.Versions {
		resources, err := d.resources(ctx, group, v.Version, d.started)
		if err != nil {
			return nil, err
		}
		for _, r := range resources {
			if strings.Contains(r.Name, "/") {
				continue
			}
			for _, claim := range (crd.Names{Plural: r.Name, Singular: r.SingularName, Kind: r.Kind, Short: r.ShortNames}).Claims() {
				holders[claim] = r.Name + "." + group
			}
		}
	}
	return holders, nil
}

// resources returns what a version served at some moment after since.
func (d *Discovery) resources(ctx context.Context, group, version string, since time.Time) ([]metav1.APIResource, error) {
	path := "/apis/" + group + "/" + version
	if group == "" {
		path = "/api/" + version
	}
	list, err := ask(ctx, d, d.versions, path, since)
	return list.APIResources, err
}

// ask gives the zero value for a path that is not served.
func ask[T any](ctx context.Context, d *Discovery, answers map[string]*answer[T], path string, since time.Time) (T, error) {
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
