package crdinstall_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

const label = `{"metadata":{"labels":{"a":"b"}}}`

// killMigration ends a migration to def as soon as its first write has landed.
func (c *cluster) killMigration(def *crd) {
	ctx, kill := context.WithCancel(c.t.Context())
	defer kill()
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if isWrite(req) {
			defer kill()
		}
		return send()
	})
	_, err := c.installer(crdinstall.Options{Migrate: true}).Apply(ctx, c.set(def))
	require.ErrorIs(c.t, err, context.Canceled)
}

func (c *cluster) storage(def *crd) string {
	storage, err := apihelpers.GetCRDStorageVersion(c.live(def))
	require.NoError(c.t, err)
	return storage
}

func TestAMigrationRewritesNothingWhileTheServerStillHandlesTheFormerSpec(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, specs := c.storedAsV1(2)
	const lag = 5
	var tables atomic.Int32
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if req.Resource == "widgets" && isWrite(req) {
			assert.Greater(t, int(tables.Load()), lag)
		}
		resp, err := send()
		if err != nil || req.Resource != "widgets" {
			return resp, err
		}
		defer func(body io.Closer) { _ = body.Close() }(resp.Body)
		body, err := io.ReadAll(resp.Body)
		if column := []byte(`"Migrating"`); bytes.Contains(body, column) && tables.Add(1) <= lag {
			body = bytes.ReplaceAll(body, column, []byte(`"Something"`))
		}
		resp.Body = io.NopCloser(bytes.NewReader(body))
		return resp, err
	})
	c.mustApply(crdinstall.Options{Migrate: true, SettleTime: 1}, after)
	c.assertMigrated(after, specs)
}

func TestTheRunAfterAKilledMigrationMovesStorageBackIfItFindsALoss(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	before, after := c.widgets(sizeAndColor), c.define("Widget", ver("v2", sizeAndColor))
	after.Spec.Conversion = webhookThat(t, func(spec object) { delete(spec, "color") })
	c.install(before)
	c.create(before, "v1", "red", object{"color": "red"})
	c.killMigration(after)
	require.Eventually(t, func() bool {
		o, err := c.objects(before, "v1").Patch(t.Context(), "red", types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && len(o.Object["spec"].(object)) == 0
	}, deadline, tick)

	c.requireLoss(crdinstall.Options{Migrate: true, DryRun: true}, after, usedBy("spec.color", "red"))
	assert.Empty(t, c.writes())
	c.requireLoss(crdinstall.Options{Migrate: true, FieldManager: "another"}, after, usedBy("spec.color", "red"))
	require.Equal(t, "v1", c.storage(after))
	assert.False(t, apihelpers.HasServedCRDVersion(c.live(after), "v2"))
	assert.Empty(t, c.live(after).Spec.Versions[0].AdditionalPrinterColumns)
	c.patch(before, "v1", "red", label)
	c.assertSpecs(before, "v1", map[string]object{"red": {"color": "red"}})

	after.Spec.Conversion = webhookThat(t, func(object) {})
	c.mustApply(crdinstall.Options{Migrate: true}, after)
	c.assertMigrated(after, map[string]object{"red": {"color": "red"}})
	assert.NotContains(t, c.live(after).Annotations, "reconcilekit.dev/migrating-from")
}

func TestTheRunAfterAKilledMigrationLeavesStorageIfItFailsForAnotherReason(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, _ := c.storedAsV1(1)
	c.killMigration(after)
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if req.Resource == "" {
			return reply(http.StatusForbidden)
		}
		return send()
	})
	_, err := c.apply(crdinstall.Options{Migrate: true}, after)
	require.ErrorContains(t, err, "discovery")
	assert.Equal(t, "v2", c.storage(after))
}

func TestDuringAMigrationAWriteThroughAnOldVersionKeepsANewField(t *testing.T) {
	t.Parallel()
	const (
		oldFields = "ports: {type: array, items: {type: object, properties: {" + size + "}}}, free: {type: object}, map: {type: object}"
		newFields = "ports: {type: array, maxItems: 2, items: {type: object, properties: {" + size + ", " + costly + "}}}, " +
			"free: {type: object, " + preserve + ": true}, map: {type: object, additionalProperties: {type: string}}" + note
	)
	for name, movesBack := range map[string]bool{"finished": false, "moved back": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, opts := newCluster(t), crdinstall.Options{Migrate: true}
			before := c.define("Widget", ver("v1", oldFields+", color: {type: string}"), ver("v1beta1", oldFields))
			after := c.define("Widget", ver("v2", newFields))
			specs := map[string]object{"new": {"note": "x", "ports": []any{object{"name": "x"}}, "free": object{"a": "x"}, "map": object{"a": "x"}}}
			c.install(before)
			c.age(before)
			if movesBack {
				specs["late"] = object{"color": "red"}
				c.before(isWrite, func() { c.create(before, "v1", "late", specs["late"]) })
			}
			c.killMigration(after)
			c.create(after, "v2", "new", specs["new"])
			c.patch(before, "v1", "new", label)
			c.patch(before, "v1beta1", "new", `{"metadata":{"labels":{"a":"c"}}}`)

			if !movesBack {
				c.mustApply(crdinstall.Options{Migrate: true}, after)
				c.assertMigrated(after, specs)
				return
			}
			c.requireLoss(opts, after, usedBy("spec.color", "late"))
			for name := range specs {
				c.patch(before, "v1", name, label)
			}
			c.assertSpecs(before, "v1", specs)
		})
	}
}

// costly has a rule that the server accepts only in a short list.
const costly = `name: {type: string, x-kubernetes-validations: [{rule: "self.matches('^[a-z]+$')"}]}`
