package app_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"testing/fstest"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlrecorder "sigs.k8s.io/controller-runtime/pkg/recorder"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// simulatedCluster is the model's server, which holds one Widget, and its client.
// A Widget never changes once it is stored.
type simulatedCluster struct {
	client.Client
	scheme *runtime.Scheme
	model  *model

	stored   *Widget
	history  []*Widget // by version
	watch    []*Widget // what the informer has yet to receive; nil is a deletion
	uids     int
	requests int
}

func (c *simulatedCluster) store(w *Widget) {
	w.ResourceVersion = fmt.Sprint(len(c.history) + 1)
	c.stored, c.history, c.watch = w, append(c.history, w), append(c.watch, w)
}

func (c *simulatedCluster) edit(change func(*Widget)) {
	w := c.stored.DeepCopy()
	if change(w); !reflect.DeepEqual(w, c.stored) {
		c.store(w)
	}
}

func (c *simulatedCluster) replace() {
	if c.stored != nil {
		c.watch = append(c.watch, nil)
	}
	c.uids++
	w := &Widget{Spec: testfixture.Spec{Size: 1}}
	w.SetGroupVersionKind(testfixture.GroupVersion().WithKind("Widget"))
	if w.Name, w.UID = "w", types.UID(fmt.Sprint(c.uids)); c.model.hasGeneration {
		w.Generation = 1
	}
	c.store(w)
}

func (c *simulatedCluster) restore(i int) { c.stored, c.history = c.history[i], c.history[:i+1] }

func (c *simulatedCluster) GroupVersionKindFor(runtime.Object) (schema.GroupVersionKind, error) {
	return c.stored.GroupVersionKind(), nil
}

func (c *simulatedCluster) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	c.requests++
	defer c.model.interleave()
	c.model.logf("live read of version %s", c.stored.ResourceVersion)
	return decode(c.stored, into)
}

func (c *simulatedCluster) Patch(_ context.Context, reply client.Object, patch client.Patch, _ ...client.PatchOption) error {
	c.requests++
	c.model.interleave()
	defer c.model.interleave()
	failure := apierrors.NewForbidden(schema.GroupResource{}, "w", errors.New("injected"))
	if c.model.chance(8) {
		c.model.logf("patch refused")
		return failure
	}
	before := c.stored
	patched, err := applyPatch(before, patch)
	if err != nil {
		c.model.logf("patch does not apply")
		return apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
	}
	c.edit(func(w *Widget) { *w = *patched })
	c.model.logf("patched: version %s, %v, %+v", c.stored.ResourceVersion, c.stored.Finalizers, c.stored.Status)
	if c.model.chance(8) {
		c.model.logf("its reply is lost")
		return failure
	}
	if len(patched.Finalizers) == len(before.Finalizers) {
		c.model.lastWrite = c.stored
	}
	return decode(c.stored, reply)
}

func applyPatch(w *Widget, patch client.Patch) (*Widget, error) {
	ops, err1 := patch.Data(w)
	decoded, err2 := jsonpatch.DecodePatch(ops)
	data, err3 := json.Marshal(w)
	data, err4 := decoded.Apply(data)
	patched := &Widget{}
	return patched, errors.Join(err1, err2, err3, err4, json.Unmarshal(data, patched))
}

func decode(w *Widget, into client.Object) error {
	data, err := json.Marshal(w)
	return errors.Join(err, json.Unmarshal(data, into))
}

func (c *simulatedCluster) SubResource(string) client.SubResourceClient {
	return simulatedSubresource{cluster: c}
}

type simulatedSubresource struct {
	client.SubResourceClient
	cluster *simulatedCluster
}

func (s simulatedSubresource) Get(ctx context.Context, _, into client.Object, _ ...client.SubResourceGetOption) error {
	return s.cluster.Get(ctx, client.ObjectKey{}, into)
}

func (s simulatedSubresource) Patch(ctx context.Context, reply client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return s.cluster.Patch(ctx, reply, patch)
}

type simulatedCache struct {
	cache.Cache
	model *model
}

func (c simulatedCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	c.model.interleave()
	defer c.model.interleave()
	if _, ok := into.(*Widget); !ok {
		return nil // every referenced object is cached
	}
	if c.model.cached == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	*into.(*Widget) = *c.model.cached.DeepCopy()
	return nil
}

type simulatedManager struct {
	manager.Manager
	cluster *simulatedCluster
}

func (m simulatedManager) GetScheme() *runtime.Scheme  { return m.cluster.scheme }
func (m simulatedManager) GetCache() cache.Cache       { return simulatedCache{model: m.cluster.model} }
func (m simulatedManager) GetClient() client.Client    { return m.cluster }
func (m simulatedManager) GetAPIReader() client.Reader { return m.cluster }
func (simulatedManager) GetConfig() *rest.Config       { return &rest.Config{} }
func (simulatedManager) GetHTTPClient() *http.Client {
	return &http.Client{Transport: http.NewFileTransportFS(fstest.MapFS{})}
}
func (simulatedManager) GetRESTMapper() meta.RESTMapper { return nil }
func (simulatedManager) GetLogger() logr.Logger         { return logr.Discard() }

func (simulatedManager) GetEventRecorder(string) ctrlrecorder.EventRecorder {
	return &events.FakeRecorder{}
}
