package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
)

// Discovery lets the CRDs of one call share their discovery requests.
type Discovery struct {
	client  *Client
	started time.Time

	mu      sync.Mutex
	answers map[string]*answer // by path
}

// listing is a group, which has versions, or a version, which has resources.
type listing struct {
	Versions  []metav1.GroupVersionForDiscovery `json:"versions"`
	Resources []metav1.APIResource              `json:"resources"`
}

// answer is the latest reply from one discovery path.
type answer struct {
	mu    sync.Mutex
	asked time.Time
	value listing
	err   error
}

// Discovery returns a view in which no answer is older than this call.
func (c *Client) Discovery() *Discovery {
	return &Discovery{client: c, started: time.Now(), answers: map[string]*answer{}}
}

// Serves reports whether a version serves a kind or, if that is empty, any.
func (d *Discovery) Serves(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	resources, err := d.resources(ctx, gvk.Group, gvk.Version, d.started)
	return slices.ContainsFunc(slices.Collect(maps.Values(resources)), func(r metav1.APIResource) bool {
		return !strings.Contains(r.Name, "/") && (gvk.Kind == "" || gvk.Kind == r.Kind)
	}), err
}

// Holders returns the CRD that holds each name of a group. It needs no right to
// list CRDs, but discovery does not show list kinds.
func (d *Discovery) Holders(ctx context.Context, group string) (map[crd.Claim]string, error) {
	found, err := d.ask(ctx, "/apis/"+group, time.Time{})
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

// resources returns, by name, what a version served at some moment after since.
func (d *Discovery) resources(ctx context.Context, group, version string, since time.Time) (map[string]metav1.APIResource, error) {
	path := "/apis/" + group + "/" + version
	if group == "" {
		path = "/api/" + version
	}
	list, err := d.ask(ctx, path, since)
	byName := map[string]metav1.APIResource{}
	for _, r := range list.Resources {
		byName[r.Name] = r
	}
	return byName, err
}

// ask gives the zero value for a path that is not served.
func (d *Discovery) ask(ctx context.Context, path string, since time.Time) (listing, error) {
	d.mu.Lock()
	if d.answers[path] == nil {
		d.answers[path] = &answer{}
	}
	a := d.answers[path]
	d.mu.Unlock()

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.asked.After(since) {
		return a.value, a.err
	}
	asked := time.Now()
	// The discovery client cannot ask for one group, and reads all of them.
	value, err := send(ctx, d.client, func() (value listing, err error) {
		data, err := d.client.rest.Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(data, &value)
		}
		return value, err
	})
	if err != nil && ctx.Err() != nil {
		return listing{}, err // this caller's deadline is not the others'
	}
	a.asked, a.value, a.err = asked, value, nil
	if err != nil && !apierrors.IsNotFound(err) {
		a.err = fmt.Errorf("discovery of %s: %w", path, err)
	}
	return a.value, a.err
}
