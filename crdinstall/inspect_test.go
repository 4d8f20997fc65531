package crdinstall_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

func (c *cluster) requireLoss(opts crdinstall.Options, def *crd, want ...crdinstall.FieldUse) {
	c.t.Helper()
	_, err := c.apply(opts, def)
	var loss *crdinstall.DataLossError
	require.ErrorAs(c.t, err, &loss)
	assert.Equal(c.t, want, loss.Fields)
	for _, text := range []string{def.Name, want[0].Path, want[0].Objects[0]} {
		assert.ErrorContains(c.t, err, text)
	}
}

func usedBy(path, name string) crdinstall.FieldUse {
	return crdinstall.FieldUse{Path: path, Count: 1, Objects: []string{namespace + "/" + name}}
}

func TestDroppingAUsedFieldIsRefusedAndAnUnusedOneGoes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.widgets(sizeAndColor + ", unused: {type: string}")
	c.install(def)
	c.create(def, "v1", "plain", object{"size": 1})
	c.create(def, "v1", "red", object{"color": "red"})

	c.requireLoss(crdinstall.Options{}, c.widgets(size), usedBy("spec.color", "red"))
	assert.Empty(t, c.writes())
	retyped := usedBy("spec.size", "plain")
	retyped.Retyped = true
	c.requireLoss(crdinstall.Options{}, c.widgets("size: {type: string}, color: {type: string}"), retyped)

	c.install(c.widgets(sizeAndColor))
	c.assertAsShipped(c.widgets(sizeAndColor))
	c.mustApply(crdinstall.Options{Force: true}, c.widgets(size))
	c.assertAsShipped(c.widgets(size))
}

func TestAValueEqualToTheLiveDefaultIsNotUse(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.widgets(size + ", color: {type: string, default: grey}, limits: {type: object, default: {}, properties: {cpu: {type: integer, default: 2}}}")
	c.install(def)
	c.create(def, "v1", "plain", object{"size": 1})
	c.create(def, "v1", "red", object{"color": "red"})
	c.requireLoss(crdinstall.Options{}, c.widgets(size), usedBy("spec.color", "red"))

	require.NoError(t, c.objects(def, "v1").Delete(t.Context(), "red", metav1.DeleteOptions{}))
	c.install(c.widgets(size))
}

func TestObjectsAreListedOnlyWhenASchemaNarrowsOrStorageMoves(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.install(c.widgets(size))
	c.install(c.define("Widget", ver("v1", "size: {type: number, description: wider}, color: {type: string}"), ver("v2", size)))
	assert.Empty(t, c.counter.Requests().For("widgets"))
	c.install(c.widgets("size: {type: number}"))
	assert.NotEmpty(t, c.counter.Requests().For("widgets"))
}

func TestMovingStorageToANarrowerVersionIsRefusedThoughNoSchemaChanges(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.define("Widget", ver("v1", sizeAndColor), ver("v2", size))
	c.install(def)
	c.create(def, "v1", "red", object{"color": "red"})
	c.requireLoss(crdinstall.Options{}, c.define("Widget", ver("v2", size), ver("v1", sizeAndColor)), usedBy("spec.color", "red"))
}

func TestObjectsAreReadInAFormerStorageVersionToo(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.widgets(sizeAndColor)
	c.install(def)
	c.create(def, "v1", "red", object{"color": "red"})
	c.mustApply(crdinstall.Options{Force: true}, c.define("Widget", ver("v2", size), ver("v1", sizeAndColor)))
	c.requireLoss(crdinstall.Options{}, c.define("Widget", ver("v2", size), ver("v1", size)), usedBy("spec.color", "red"))
}

func TestAnUnservedVersionIsServedFirstIfTheManifestServesIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def, unserved, narrow := c.widgets(sizeAndColor), c.widgets(sizeAndColor), c.widgets(size)
	unserved.Spec.Versions[0].Served, narrow.Spec.Versions[0].Served = false, false
	c.install(def)
	c.create(def, "v1", "red", object{"color": "red"})
	c.install(unserved)

	_, err := c.apply(crdinstall.Options{}, narrow)
	require.ErrorIs(t, err, crdinstall.ErrUninspectable)
	assert.Empty(t, c.writes())

	c.requireLoss(crdinstall.Options{}, c.widgets(size), usedBy("spec.color", "red"))
	c.assertAsShipped(def)
}

func TestAChangeIsRefusedIfTheObjectsMayNotBeListed(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.install(c.widgets(sizeAndColor))
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if req.Resource == "widgets" {
			return reply(http.StatusForbidden)
		}
		return send()
	})
	_, err := c.apply(crdinstall.Options{}, c.widgets(size))
	require.ErrorIs(t, err, crdinstall.ErrUninspectable)
	_, err = c.installer(crdinstall.Options{}).Delete(t.Context(), c.set(c.widgets(size)))
	require.ErrorIs(t, err, crdinstall.ErrUninspectable)
	assert.Empty(t, c.writes())
}

// Not parallel: it measures the heap.
func TestTheCheckPagesThrough10000ObjectsInFlatMemory(t *testing.T) {
	const total, workers, padding = 10_000, 16, 2 << 10
	c := clusterOn(t, ownServer(t))
	def := c.widgets(sizeAndColor + ", note: {type: string}")
	c.install(def)
	c.create(def, "v1", "z-last", object{"size": 1, "color": "red"})
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := 1 + worker; i < total; i += workers {
				o := instance(def, "v1", fmt.Sprintf("w%05d", i), object{"size": 1, "note": strings.Repeat("x", padding)})
				if _, err := c.objects(def, "v1").Create(t.Context(), o, metav1.CreateOptions{}); !assert.NoError(t, err) {
					return
				}
			}
		})
	}
	wg.Wait()

	var heap []int64
	pages := 0
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if req.Resource == "widgets" {
			if pages++; pages == 2 || pages == 39 {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				heap = append(heap, int64(stats.HeapAlloc))
			}
		}
		return send()
	})
	_, err := c.apply(crdinstall.Options{}, c.widgets("note: {type: string}"))
	var loss *crdinstall.DataLossError
	require.ErrorAs(t, err, &loss)
	require.Len(t, loss.Fields, 2)
	assert.Equal(t, usedBy("spec.color", "z-last"), loss.Fields[0])
	assert.Equal(t, total, loss.Fields[1].Count)
	assert.Len(t, loss.Fields[1].Objects, 5)
	require.Len(t, heap, 2)
	t.Logf("%d pages; the heap grew by %d kB from the 2nd to the 39th", pages, (heap[1]-heap[0])>>10)
	assert.Less(t, heap[1]-heap[0], int64(total*padding/2), "keeping the objects would take several times this")
}
