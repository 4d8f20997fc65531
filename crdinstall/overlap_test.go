package crdinstall_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

const (
	note            = ", note: {type: string}"
	guardAnnotation = "reconcilekit.dev/guard"
)

// patch changes an object once the server keeps all of the patch.
func (c *cluster) patch(def *crd, version, name, patch string) {
	assert.EventuallyWithT(c.t, func(t *assert.CollectT) {
		_, err := c.objects(def, version).Patch(c.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldValidation: "Strict"})
		assert.NoError(t, err)
	}, deadline, tick)
}

func TestAMigrationThatANewerReleaseOvertakesErasesNoneOfItsFields(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"list", "patch"} {
		t.Run("before a "+verb, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			second, specs := c.storedAsV1(3)
			third := c.define("Widget", ver("v3", sizeAndColor+note), ver("v2", size), ver("v1", sizeAndColor))
			rival := c.installer(crdinstall.Options{Release: "v3.0.0", Force: true})
			overtake := sync.OnceFunc(func() {
				_, err := rival.Apply(t.Context(), c.set(third))
				assert.NoError(t, err)
				for name, spec := range specs {
					c.patch(third, "v3", name, `{"spec":{"note":"new"}}`)
					spec["note"] = "new"
				}
			})
			testfixture.Intercept(c.cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if req := apirequest.Parse(r); req.Verb == verb && req.Resource == "widgets" && strings.Contains(r.URL.Path, "/v2/") {
					overtake()
				}
				return next.RoundTrip(r)
			})
			assert.Equal(t, crdinstall.Yielded, c.mustApply(crdinstall.Options{Release: "v2.0.0", Migrate: true}, second))
			c.assertAsShipped(third)
			c.assertSpecs(third, "v3", specs)
		})
	}
}

func TestAVersionThatStaysServedMayNotEraseANewField(t *testing.T) {
	t.Parallel()
	const list = "ports: {type: array, items: {type: object, properties: {%s}}}"
	for name, tc := range map[string]struct{ v1, v2, path string }{
		"a field":         {size, sizeAndColor, "spec.color"},
		"in a list":       {fmt.Sprintf(list, size), fmt.Sprintf(list, sizeAndColor), "spec.ports[*].color"},
		"free-form parts": {"f: {type: object}", "f: {type: object, " + preserve + ": true}", "spec.f.*"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			before := c.widgets(tc.v1)
			c.install(before)
			after := c.define("Widget", ver("v2", tc.v2), ver("v1", tc.v1))
			c.mustApply(crdinstall.Options{DryRun: true}, after) // there is no object yet
			c.create(before, "v1", "a", object{})

			for _, def := range []*crd{after, c.define("Widget", ver("v1", tc.v1), ver("v2", tc.v2))} {
				_, err := c.apply(crdinstall.Options{}, def)
				require.ErrorIs(t, err, crdinstall.ErrLossyVersion)
				for _, text := range []string{"v1 lacks " + tc.path, "add the field", "stop serving", "conversion webhook", "AllowLossyVersions"} {
					assert.ErrorContains(t, err, text)
				}
				assert.Empty(t, c.writes())
			}

			unserved, converted := after.DeepCopy(), after.DeepCopy()
			unserved.Spec.Versions[1].Served, converted.Spec.Conversion = false, webhook(t)
			for _, remedy := range []*crd{c.define("Widget", ver("v2", tc.v2), ver("v1", tc.v2)), unserved, converted} {
				c.mustApply(crdinstall.Options{DryRun: true}, remedy)
			}
			c.mustApply(crdinstall.Options{AllowLossyVersions: true}, after)
			c.install(c.define("Widget", ver("v2", tc.v2+note), ver("v1", tc.v1+note))) // what v1 lacked before is no new risk
		})
	}
}

func TestAllowLossyVersionsKeepsTheOtherChecks(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.install(c.widgets(sizeAndColor))
	c.create(c.widgets(sizeAndColor), "v1", "red", object{"color": "red"})
	c.requireLoss(crdinstall.Options{AllowLossyVersions: true}, c.define("Widget", ver("v2", size+note), ver("v1", sizeAndColor)), usedBy("spec.color", "red"))
}

func TestAnOldReplicaDoesNotUndoAnUpgradeThatNoReleaseOrders(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"", "v1.0.0"} {
		c, opts := newCluster(t), crdinstall.Options{Release: release}
		first, second, third := c.widgets(size), c.widgets(sizeAndColor), c.widgets(sizeAndColor+note)
		for _, def := range []*crd{first, second, third} {
			c.mustApply(opts, def)
		}
		for _, def := range []*crd{first, second} {
			assert.Equal(t, crdinstall.Yielded, c.mustApply(opts, def))
			assert.Empty(t, c.writes())
			skews, err := c.installer(opts).Check(t.Context(), c.set(def))
			require.NoError(t, err)
			assert.Equal(t, crdinstall.Newer, skews[0].State)
		}
		assert.Equal(t, crdinstall.Unchanged, c.mustApply(opts, third))

		c.mustApply(crdinstall.Options{Release: release, Downgrade: true}, first)
		c.assertAsShipped(first)
		assert.Equal(t, crdinstall.Updated, c.mustApply(opts, third), "a rollback can be rolled forward")
		assert.Equal(t, crdinstall.Updated, c.mustApply(crdinstall.Options{Release: "v2.0.0"}, first), "a higher release decides")
	}
}

func TestAnOldReplicaWithoutAReleaseDoesNotMigrateBack(t *testing.T) {
	t.Parallel()
	c, opts := newCluster(t), crdinstall.Options{Migrate: true}
	after, specs := c.storedAsV1(1)
	c.mustApply(opts, after)
	_, err := c.apply(opts, c.widgets(sizeAndColor))
	require.ErrorIs(t, err, crdinstall.ErrNotUpgraded)
	c.assertMigrated(after, specs)
}

func TestFieldsComeBackAfterAnOldReplicaThatTheCRDNeverMetRemovedThem(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	older, newer := c.widgets(size), c.widgets(sizeAndColor)
	for _, def := range []*crd{newer, older, newer, older} {
		c.install(def)
	}
	c.assertAsShipped(newer)
}

func TestACRDThatIsLeftAloneIsLoggedAndIsAnErrorIfItLacksAField(t *testing.T) {
	t.Parallel()
	for action, tc := range map[crdinstall.Action]struct{ release, guard, remedy string }{
		crdinstall.Yielded:   {"", "on", "Release"},
		crdinstall.Suspended: {"v1.0.0", "off", guardAnnotation},
	} {
		c, opts := newCluster(t), crdinstall.Options{Release: tc.release}
		def, edited := c.widgets(size), c.widgets(sizeAndColor)
		c.mustApply(crdinstall.Options{Release: "v1.0.0"}, def)
		c.edit(def, func(live *crd) {
			live.Annotations[guardAnnotation], live.Spec.Versions = tc.guard, edited.Spec.Versions
		})

		var logged strings.Builder
		ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged.WriteString(line) }, funcr.Options{}))
		results, err := c.installer(opts).Apply(ctx, c.set(def))
		require.NoError(t, err)
		assert.Equal(t, action, results[0].Action)
		assert.Contains(t, logged.String(), tc.remedy)
		assert.Contains(t, results[0].Note, tc.remedy)

		_, err = c.apply(opts, c.widgets(size+note))
		require.ErrorIs(t, err, crdinstall.ErrNotUpgraded)
		assert.ErrorContains(t, err, tc.remedy)
		c.assertAsShipped(edited)
	}
}

func TestAManifestThatTurnsTheGuardOffIsStillUpgraded(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, def := range []*crd{c.widgets(size), c.widgets(sizeAndColor)} {
		def.Annotations = map[string]string{guardAnnotation: "off"}
		c.install(def)
		c.assertAsShipped(def)
	}
}

func TestAnOldReplicaDoesNotUndoAnUpgradeWhoeverWroteTheCRDBeforeIt(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(c *cluster, first *crd){
		"another tool installed it": func(c *cluster, first *crd) {
			_, err := c.crds.Create(c.t.Context(), first, metav1.CreateOptions{FieldManager: "helm"})
			require.NoError(c.t, err)
			c.install(first)
		},
		"someone edited it": func(c *cluster, first *crd) {
			c.install(first)
			c.edit(first, func(live *crd) { live.Spec.Versions[0].Deprecated = true })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			first, second := c.widgets(size), c.widgets(sizeAndColor)
			first.Spec.Conversion = webhook(t)
			second.Spec.Conversion = first.Spec.Conversion
			setUp(c, first)
			c.install(second)
			assert.Equal(t, crdinstall.Yielded, c.mustApply(crdinstall.Options{}, first))
			c.assertAsShipped(second)
		})
	}
}

func TestAnEditDoesNotLetALossyUpgradePassAsItsRepair(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	before := c.define("Widget", ver("v2", size), ver("v1", size))
	c.install(before)
	c.create(before, "v1", "a", object{})
	c.edit(before, func(live *crd) { live.Spec.Versions[1].Deprecated = true })
	_, err := c.apply(crdinstall.Options{}, c.define("Widget", ver("v2", sizeAndColor), ver("v1", size)))
	require.ErrorIs(t, err, crdinstall.ErrLossyVersion)
}
