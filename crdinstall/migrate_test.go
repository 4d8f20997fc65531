package crdinstall_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// storedAsV1 stores n objects as v1, and returns a CRD that has only v2.
func (c *cluster) storedAsV1(n int) (after *crd, specs map[string]object) {
	before := c.widgets(sizeAndColor)
	c.install(before)
	specs = map[string]object{}
	for i := range n {
		name := fmt.Sprint("w", i)
		specs[name] = object{"size": int64(i)}
		c.create(before, "v1", name, specs[name])
	}
	return c.define("Widget", ver("v2", size)), specs
}

func (c *cluster) assertMigrated(after *crd, specs map[string]object) {
	c.t.Helper()
	c.assertAsShipped(after)
	assert.Equal(c.t, []string{"v2"}, c.live(after).Status.StoredVersions)
	// Until v1 is gone, an object left in it could still be listed.
	require.Eventually(c.t, func() bool {
		_, err := c.objects(after, "v1").List(c.t.Context(), metav1.ListOptions{})
		return err != nil
	}, deadline, tick)
	c.assertSpecs(after, "v2", specs)
}

func TestDroppingAStoredVersionIsRefusedWithTheRemedyOrMigrated(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, specs := c.storedAsV1(20)
	c.install(c.define("Widget", ver("v2", size), ver("v1", sizeAndColor)))

	for _, opts := range []crdinstall.Options{{}, {Force: true}} {
		_, err := c.apply(opts, after)
		require.ErrorIs(t, err, crdinstall.ErrStoredVersion)
		assert.ErrorContains(t, err, "--migrate")
		assert.Empty(t, c.writes())
	}
	assert.Equal(t, crdinstall.Migrated, c.mustApply(crdinstall.Options{Migrate: true}, after))
	c.assertMigrated(after, specs)
}

func TestMigrateDoesNotImplyForce(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, _ := c.storedAsV1(0)
	c.create(c.widgets(sizeAndColor), "v1", "red", object{"color": "red"})
	c.requireLoss(crdinstall.Options{Migrate: true}, after, usedBy("spec.color", "red"))
	assert.Empty(t, c.writes())
}

func TestAFieldThatComesIntoUseBeforeStorageMovesStopsTheRewrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, _ := c.storedAsV1(0)
	before := c.widgets(sizeAndColor)
	c.age(before)
	c.before(isWrite, func() { c.create(before, "v1", "late", object{"color": "red"}) })
	c.requireLoss(crdinstall.Options{Migrate: true}, after, usedBy("spec.color", "late"))
	c.patch(before, "v1", "late", `{"metadata":{"labels":{"a":"b"}}}`)
	c.assertSpecs(before, "v1", map[string]object{"late": {"color": "red"}})
}

func TestAStoredVersionThatIsNoLongerServedIsMigrated(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, specs := c.storedAsV1(2)
	between := c.define("Widget", ver("v2", size), ver("v1", sizeAndColor))
	between.Spec.Versions[1].Served = false
	c.install(between)
	assert.Equal(t, crdinstall.Migrated, c.mustApply(crdinstall.Options{Migrate: true}, after))
	c.assertMigrated(after, specs)
}

func TestServerSideApplyStillWorksAfterAMigration(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.storedAsV1(1)
	after := c.define("Widget", ver("v2", sizeAndColor))
	_, err := c.objects(after, "v1").Apply(t.Context(), "applied", instance(after, "v1", "applied", object{"size": 1}), metav1.ApplyOptions{FieldManager: "gitops"})
	require.NoError(t, err)
	c.mustApply(crdinstall.Options{Migrate: true}, after)
	c.assertMigrated(after, map[string]object{"w0": {"size": int64(0)}, "applied": {"size": int64(1)}})

	_, err = c.objects(after, "v2").Apply(t.Context(), "w0", instance(after, "v2", "w0", object{"size": 5}), metav1.ApplyOptions{FieldManager: "gitops", Force: true})
	require.NoError(t, err)
	got, err := c.objects(after, "v2").Apply(t.Context(), "applied", instance(after, "v2", "applied", object{"color": "red"}), metav1.ApplyOptions{FieldManager: "gitops"})
	require.NoError(t, err)
	assert.Equal(t, object{"color": "red"}, got.Object["spec"], "the applier still owned size, and so could remove it")
}

func TestNoManagedFieldsEntryNamesARemovedVersionWhoeverMovedTheStorage(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	// As another tool leaves it: v1 is served, and no longer in storedVersions.
	before, after := c.define("Widget", ver("v2", size), ver("v1", size)), c.define("Widget", ver("v2", size))
	c.install(before)
	c.create(before, "v1", "early", object{"size": 1})
	c.create(before, "v2", "current", object{"size": 1})
	untouched, err := c.objects(after, "v2").Get(t.Context(), "current", metav1.GetOptions{})
	require.NoError(t, err)
	c.before(func(req apirequest.Request) bool { return isWrite(req) && req.Resource == crds }, func() {
		o, err := c.objects(after, "v2").Get(t.Context(), "early", metav1.GetOptions{})
		assert.NoError(t, err)
		assert.Equal(t, c.group+"/v2", o.GetManagedFields()[0].APIVersion, "a crash after the write must not leave it")
		c.create(before, "v1", "late", object{"size": 1})
	})

	assert.Equal(t, crdinstall.Updated, c.mustApply(crdinstall.Options{}, after))
	for _, name := range []string{"early", "late"} {
		o, err := c.objects(after, "v2").Apply(t.Context(), name, instance(after, "v2", name, object{"size": 5}), metav1.ApplyOptions{FieldManager: "gitops", Force: true})
		require.NoError(t, err, name)
		for _, entry := range o.GetManagedFields() {
			assert.Equal(t, c.group+"/v2", entry.APIVersion)
		}
	}
	now, err := c.objects(after, "v2").Get(t.Context(), "current", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, untouched, now)
}

func TestAManagerWithEntriesForTwoVersionsKeepsTheFieldsOfBoth(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	before, after := c.define("Widget", ver("v1", sizeAndColor), ver("v2", sizeAndColor)), c.define("Widget", ver("v2", sizeAndColor))
	c.install(before)
	c.create(before, "v1", "a", object{"size": 1})
	c.patch(before, "v2", "a", `{"spec":{"color":"red"}}`)
	owners := func() map[string][]string {
		o, err := c.objects(after, "v2").Get(t.Context(), "a", metav1.GetOptions{})
		require.NoError(t, err)
		return fieldowner.Of(o.GetManagedFields())
	}
	want := owners()
	c.mustApply(crdinstall.Options{Migrate: true}, after)
	assert.Equal(t, want, owners())
}

func TestAMissingRightIsNamedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		verb, resource, right string
		stored                bool
	}{
		{"list", "widgets", "list widgets", true}, {"get", "widgets", "get widgets", true}, {"patch", "widgets", "patch widgets", true},
		{"patch", crds, "patch customresourcedefinitions/status", true}, {"patch", "widgets", "patch widgets", false},
	} {
		t.Run(fmt.Sprint(tc), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			before := c.define("Widget", ver("v1", size), ver("v2", size))
			before.Spec.Versions[0].Storage, before.Spec.Versions[1].Storage = tc.stored, !tc.stored
			c.install(before)
			c.create(before, "v1", "a", object{"size": 1})
			c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
				if req.Verb == tc.verb && req.Resource == tc.resource {
					return reply(http.StatusForbidden)
				}
				return send()
			})
			for _, dryRun := range []bool{true, false} {
				_, err := c.apply(crdinstall.Options{Migrate: true, Force: tc.stored, DryRun: dryRun}, c.define("Widget", ver("v2", size)), c.define("Gadget", ver("v1", size)))
				require.ErrorIs(t, err, crdinstall.ErrForbidden)
				assert.ErrorContains(t, err, tc.right)
				assert.NotContains(t, err.Error(), "delete the object")
				assert.Empty(t, c.writes())
			}
		})
	}
}

func TestStoredVersionsStayWhileAnObjectCannotBeRewritten(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusForbidden, http.StatusUnprocessableEntity} {
		c := newCluster(t)
		after, _ := c.storedAsV1(3)
		c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if req.Name == "w1" && len(c.writes()) > 0 {
				return reply(code)
			}
			return send()
		})
		_, err := c.apply(crdinstall.Options{Migrate: true}, after)
		require.ErrorContains(t, err, namespace+"/w1")
		assert.Equal(t, []string{"v1", "v2"}, c.live(after).Status.StoredVersions)
	}
}

func TestAServerThatLagsBehindTheStorageVersionLeavesNoObjectBehind(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, specs := c.storedAsV1(3)
	var seen sync.Map
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if req.Resource != "widgets" || !isWrite(req) {
			return send()
		}
		if _, again := seen.LoadOrStore(req.Name, true); again {
			return send()
		}
		// A lagging server finds nothing to write, and returns the object as it is.
		o, err := c.objects(after, "v2").Get(t.Context(), req.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return replyJSON(http.StatusOK, o)
	})
	c.mustApply(crdinstall.Options{Migrate: true}, after)
	c.assertMigrated(after, specs)
}

func TestStoredVersionsAreNotTrimmedIfTheCRDChangedDuringTheRewrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, specs := c.storedAsV1(1)
	var patches atomic.Int64
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		resp, err := send()
		if req.Resource != "widgets" || !isWrite(req) || patches.Add(1) != 2 {
			return resp, err
		}
		// After the last pass, storage goes back to v1 for one write.
		store := func(i int, properties string) {
			c.edit(after, func(live *crd) {
				live.Spec.Versions[i].Storage, live.Spec.Versions[1-i].Storage = true, false
				live.Spec.Versions[1].Schema = ver("v1", properties).Schema
			})
		}
		store(1, sizeAndColor+", marker: {type: string, nullable: true, default: x}")
		specs["late"] = object{"size": int64(9)}
		c.create(after, "v1", "late", object{"size": 9, "marker": "x"})
		store(0, sizeAndColor)
		return resp, err
	})
	c.mustApply(crdinstall.Options{Migrate: true}, after)
	require.Contains(t, specs, "late")
	c.assertMigrated(after, specs)
}

func TestMigrationKeepsConcurrentWritesAndSurvivesOtherMigrations(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, specs := c.storedAsV1(10)
	c.before(func(req apirequest.Request) bool { return req.Name == "w3" && isWrite(req) }, func() {
		_, err := c.objects(after, "v2").Patch(t.Context(), "w3", types.MergePatchType, []byte(`{"spec":{"size":33}}`), metav1.PatchOptions{})
		assert.NoError(t, err)
	})
	c.before(func(req apirequest.Request) bool { return req.Name == "w4" && isWrite(req) }, func() {
		assert.NoError(t, c.objects(after, "v2").Delete(t.Context(), "w4", metav1.DeleteOptions{}))
	})
	specs["w3"] = object{"size": int64(33)}
	delete(specs, "w4")

	var wg sync.WaitGroup
	for range 5 {
		installer, set := c.installer(crdinstall.Options{Migrate: true}), c.set(after)
		wg.Go(func() {
			_, err := installer.Apply(t.Context(), set)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	c.assertMigrated(after, specs)
}

func TestAMigrationInterruptedAtAnyWriteIsFinished(t *testing.T) {
	t.Parallel()
	// The bridge, one object in each of two passes, the trim and the last update.
	const writes = 5
	type fault struct {
		sent, crash bool
		code        int
	}
	var wg sync.WaitGroup
	for name, f := range map[string]fault{
		"crash before": {crash: true}, "crash after": {sent: true, crash: true}, "lost reply": {sent: true},
		"500 after": {sent: true, code: http.StatusInternalServerError}, "429": {code: http.StatusTooManyRequests},
	} {
		// These mostly sleep, so they need not queue for a slot as parallel tests do.
		for point := int64(1); point <= writes; point++ {
			wg.Go(func() {
				t.Run(fmt.Sprint(name, " at write ", point), func(t *testing.T) {
					c := newCluster(t)
					after, specs := c.storedAsV1(1)
					rerun := c.installer(crdinstall.Options{Migrate: true})
					ctx, crash := context.WithCancel(t.Context())
					defer crash()
					var count atomic.Int64
					c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
						if !isWrite(req) || count.Add(1) != point {
							return send()
						}
						if f.sent {
							if resp, err := send(); err == nil {
								assert.NoError(t, resp.Body.Close())
							}
						}
						if f.crash {
							crash()
						}
						if f.code != 0 {
							return reply(f.code)
						}
						return nil, io.ErrUnexpectedEOF
					})

					results, err := c.installer(crdinstall.Options{Migrate: true}).Apply(ctx, c.set(after))
					require.GreaterOrEqual(t, count.Load(), point)
					if f.crash {
						require.Error(t, err)
						_, err = rerun.Apply(t.Context(), c.set(after))
					} else {
						assert.Equal(t, crdinstall.Migrated, results[0].Action)
					}
					require.NoError(t, err)
					c.assertMigrated(after, specs)
				})
			})
		}
	}
	wg.Wait()
}
