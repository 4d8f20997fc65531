package crdinstall_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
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
	c.install(c.define("Widget", ver("v1", "size: {type: number, description: wider}, color: {type: string}"), ver("v2", sizeAndColor)))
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

func TestChangesThatOnlyLookHarmlessAreRefused(t *testing.T) {
	t.Parallel()
	const open = "type: object, x-kubernetes-preserve-unknown-fields: true"
	for name, tc := range map[string]struct {
		from, to, path string
		value          any
		retyped        bool
	}{
		"a retype with its default": {`f: {type: string, default: "80"}`, "f: {type: integer, default: 80}", "spec.f", "80", true},
		"free-form becomes embedded": {
			"f: {" + open + "}", "f: {" + open + ", x-kubernetes-embedded-resource: true}", "spec.f.metadata.note",
			object{"apiVersion": "v1", "kind": "Pod", "metadata": object{"note": "x"}}, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.install(c.widgets(tc.from))
			c.create(c.widgets(tc.from), "v1", "a", object{"f": tc.value})
			want := usedBy(tc.path, "a")
			want.Retyped = tc.retyped
			c.requireLoss(crdinstall.Options{}, c.widgets(tc.to), want)
		})
	}
}

func TestAServedVersionMayNotComeToLackAUsedField(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.define("Widget", ver("v2", sizeAndColor), ver("v1", sizeAndColor), ver("v1beta1", size))
	c.install(def)
	c.create(def, "v2", "red", object{"color": "red"})
	c.requireLoss(crdinstall.Options{}, c.define("Widget", ver("v2", sizeAndColor), ver("v1", size), ver("v1beta1", size)), usedBy("spec.color", "red"))
	c.requireLoss(crdinstall.Options{}, c.define("Widget", ver("v2", sizeAndColor), ver("v1", sizeAndColor), ver("v1beta1", size), ver("v3", size)), usedBy("spec.color", "red"))

	c.install(c.define("Widget", ver("v2", sizeAndColor+note), ver("v1", sizeAndColor+note), ver("v1beta1", size+note)))
	assert.Empty(t, c.counter.Requests().For("widgets"), "v1beta1 never had the field")
}

// Not parallel: it measures the heap. The last two pages are the server's, and
// the others are made up, as storing them all would take most of this package's time.
func TestTheCheckPagesThrough10000ObjectsInFlatMemory(t *testing.T) {
	const total, stored, pageSize, padding = 10_000, 251, 250, 2 << 10
	c := newCluster(t)
	def := c.widgets(sizeAndColor + ", note: {type: string}")
	c.install(def)
	c.create(def, "v1", "z-last", object{"size": 1, "color": "red"})
	var group errgroup.Group
	group.SetLimit(16)
	for i := range stored - 1 {
		group.Go(func() error {
			_, err := c.objects(def, "v1").Create(t.Context(), instance(def, "v1", fmt.Sprint("y", i), object{"size": 1}), metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(t, group.Wait())

	var heap []int64
	pages, madeUp := 0, 0
	testfixture.Intercept(c.cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if apirequest.Parse(r).Resource != "widgets" {
			return next.RoundTrip(r)
		}
		if pages++; pages == 2 || pages == 39 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heap = append(heap, int64(stats.HeapAlloc))
		}
		var items []object
		for ; madeUp < total-stored && len(items) < pageSize; madeUp++ {
			items = append(items, instance(def, "v1", fmt.Sprint("w", madeUp), object{"size": 1, "note": strings.Repeat("x", padding)}).Object)
		}
		if len(items) > 0 {
			return replyJSON(http.StatusOK, object{"apiVersion": c.group + "/v1", "kind": "WidgetList", "metadata": object{"continue": "made-up"}, "items": items})
		}
		r = r.Clone(r.Context())
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "continue=made-up", "", 1)
		return next.RoundTrip(r)
	})
	_, err := c.apply(crdinstall.Options{}, c.widgets("note: {type: string}"))
	var loss *crdinstall.DataLossError
	require.ErrorAs(t, err, &loss)
	require.Len(t, loss.Fields, 2)
	assert.Equal(t, usedBy("spec.color", "z-last"), loss.Fields[0])
	assert.Equal(t, total, loss.Fields[1].Count)
	assert.Len(t, loss.Fields[1].Objects, 5)
	assert.Equal(t, 41, pages)
	require.Len(t, heap, 2)
	t.Logf("%d pages; the heap grew by %d kB from the 2nd to the 39th", pages, (heap[1]-heap[0])>>10)
	assert.Less(t, heap[1]-heap[0], int64(total*padding/2), "keeping the objects would take several times this")
}

func TestTheCheckGoesOnWhenItsListExpires(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.install(c.widgets(sizeAndColor))
	c.create(c.widgets(sizeAndColor), "v1", "red", object{"color": "red"})
	testfixture.Intercept(c.cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch token := r.URL.Query().Get("continue"); {
		case apirequest.Parse(r).Resource != "widgets":
		case token == "":
			return replyJSON(http.StatusOK, object{"apiVersion": c.group + "/v1", "kind": "WidgetList", "metadata": object{"continue": "old"}, "items": []object{}})
		case token == "old":
			return replyJSON(http.StatusGone, object{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410, "reason": "Expired", "metadata": object{"continue": "new"}})
		default:
			r = r.Clone(r.Context())
			r.URL.RawQuery = ""
		}
		return next.RoundTrip(r)
	})
	c.requireLoss(crdinstall.Options{}, c.widgets(size), usedBy("spec.color", "red"))
}

// readCounter adds up what is read of one reply.
type readCounter struct {
	io.ReadCloser
	total, most *int
}

func (r readCounter) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	*r.total += n
	*r.most = max(*r.most, *r.total)
	return n, err
}

// The objects are made up, as storing them would take most of this package's time.
func TestTheCheckHoldsFewMegabytesOfLargeObjectsThatFollowSmallOnes(t *testing.T) {
	t.Parallel()
	const small, large = 250, 60
	c := newCluster(t)
	def := c.widgets(sizeAndColor)
	c.install(def)
	most := 0
	testfixture.Intercept(c.cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if apirequest.Parse(r).Resource != "widgets" {
			return next.RoundTrip(r)
		}
		i, _ := strconv.Atoi(r.URL.Query().Get("continue"))
		limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
		items, meta := []object{}, object{}
		for ; i < small+large && len(items) < limit; i++ {
			items = append(items, instance(def, "v1", fmt.Sprint("w", i), object{"color": strings.Repeat("x", 1+i/small*100_000)}).Object)
		}
		if i < small+large {
			meta["continue"] = fmt.Sprint(i)
		}
		resp, err := replyJSON(http.StatusOK, object{"apiVersion": c.group + "/v1", "kind": "WidgetList", "metadata": meta, "items": items})
		resp.Body = readCounter{resp.Body, new(0), &most}
		return resp, err
	})
	_, err := c.apply(crdinstall.Options{}, c.widgets(size))
	var loss *crdinstall.DataLossError
	require.ErrorAs(t, err, &loss)
	assert.Equal(t, small+large, loss.Fields[0].Count)
	assert.LessOrEqual(t, most, 4<<20)
}
