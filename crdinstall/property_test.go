package crdinstall_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

const (
	preserve = "x-kubernetes-preserve-unknown-fields"
	embedded = "x-kubernetes-embedded-resource"
)

// generator makes schemas, changes to them, and values that fit them. No value
// that it makes equals a default.
type generator struct{ *rand.Rand }

func (g generator) schema(depth int) object {
	var s object
	switch n := g.IntN(7); {
	case depth == 0 || n < 2:
		s = []object{
			{"type": "string"}, {"type": "string", "default": "80"}, {"type": "integer"}, {"type": "integer", "default": 80},
			{"type": "number"}, {"x-kubernetes-int-or-string": true},
		}[g.IntN(6)]
	case n == 2:
		s = object{"type": "object", preserve: true}
	case n == 3:
		s = object{"type": "array", "items": g.schema(depth - 1)}
	case n == 4:
		s = object{"type": "object", "additionalProperties": g.schema(depth - 1)}
	default:
		s = object{"type": "object", "properties": object{"a": g.schema(depth - 1), "b": g.schema(depth - 1)}}
	}
	if g.IntN(4) == 0 {
		s["nullable"] = true
	}
	return s
}

// change returns s with one change at or below it.
func (g generator) change(s object) object {
	s = maps.Clone(s)
	for _, key := range []string{"items", "additionalProperties"} {
		if below, ok := s[key].(object); ok && g.IntN(4) > 0 {
			s[key] = g.change(below)
			return s
		}
	}
	properties, _ := s["properties"].(object)
	switch key := []string{"a", "b"}[g.IntN(2)]; {
	case properties != nil && g.IntN(4) > 0:
		properties = maps.Clone(properties)
		if below, ok := properties[key].(object); ok && g.IntN(4) > 0 {
			properties[key] = g.change(below)
		} else {
			delete(properties, key)
		}
		s["properties"] = properties
	case s[preserve] == true && g.IntN(4) > 0:
		s[embedded] = true
	case s["nullable"] == true && g.IntN(2) == 0:
		delete(s, "nullable")
	default:
		return g.schema(1)
	}
	return s
}

func (g generator) value(s object) any {
	items, _ := s["items"].(object)
	entries, _ := s["additionalProperties"].(object)
	properties, _ := s["properties"].(object)
	switch {
	case s["nullable"] == true && g.IntN(3) == 0:
		return nil
	case items != nil:
		return []any{g.value(items)}
	case entries != nil:
		return object{[]string{"a", "z"}[g.IntN(2)]: g.value(entries)}
	case properties != nil:
		o := object{}
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			if g.IntN(4) > 0 {
				o[key] = g.value(properties[key].(object))
			}
		}
		return o
	case s[preserve] == true:
		return object{"apiVersion": "v1", "kind": "Pod", "metadata": object{[]string{"name", "note"}[g.IntN(2)]: "x"}}
	case s["type"] == "number" && g.IntN(2) == 0:
		return 2.5
	case s["type"] == "string" || s["type"] == nil && g.IntN(2) == 0:
		return "x"
	}
	return int64(1)
}

// generatedVersion has a default that tells when the server has taken it up.
func generatedVersion(t *testing.T, name string, field object, marker string) apiextensionsv1.CustomResourceDefinitionVersion {
	v := ver(name, marker+": {type: string, default: x}")
	if field != nil {
		data, err := json.Marshal(field)
		require.NoError(t, err)
		v = ver(name, marker+": {type: string, default: x}, f: "+string(data))
	}
	return v
}

// common returns the part of a that b has too.
func common(a, b any) (part any, ok bool) {
	switch a := a.(type) {
	case object:
		b, ok := b.(object)
		out := object{}
		for key, value := range a {
			if other, present := b[key]; present {
				if part, ok := common(value, other); ok {
					out[key] = part
				}
			}
		}
		return out, ok
	case []any: // the generator's lists have one item
		if b, _ := b.([]any); len(b) == 1 {
			part, ok := common(a[0], b[0])
			return []any{part}, ok
		}
		return nil, false
	}
	return a, a == b
}

// The server is the judge: each refused upgrade is forced, to see what it does.
func TestAnUpgradeIsRefusedExactlyIfTheServerWouldLoseData(t *testing.T) {
	t.Parallel()
	const seeds = 48
	var refusals, ran atomic.Int64
	t.Cleanup(func() {
		if ran.Load() == seeds {
			assert.InDelta(t, seeds/2, refusals.Load(), seeds/4, "the seeds should try both verdicts")
		}
	})
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			ran.Add(1)
			if tryUpgrade(newCluster(t), generator{rand.New(rand.NewPCG(seed, 10))}) {
				refusals.Add(1)
			}
		})
	}
}

func tryUpgrade(c *cluster, g generator) (refused bool) {
	t, base := c.t, g.schema(2)
	// v1 is stored. v2 is served before, or only afterwards, and may lack the field.
	old := []apiextensionsv1.CustomResourceDefinitionVersion{generatedVersion(t, "v1", base, "old")}
	if n := g.IntN(4); n > 0 {
		old = append(old, generatedVersion(t, "v2", []object{nil, base, base}[n-1], "old"))
	}
	fields := []object{base, base}
	changed := g.IntN(2)
	fields[changed] = g.change(base)
	next := []apiextensionsv1.CustomResourceDefinitionVersion{generatedVersion(t, "v1", fields[0], "new"), generatedVersion(t, "v2", fields[1], "new")}
	if g.IntN(3) == 0 {
		slices.Reverse(next) // storage moves
	}
	before, after := c.define("Widget", old...), c.define("Widget", next...)
	sent := object{"f": g.value(base)}
	read := func(version, name string) *unstructured.Unstructured {
		o, err := c.objects(before, version).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		return o
	}

	// Each version writes back an object of its own, which is named after it.
	c.install(before)
	c.create(before, "v1", "v1", sent)
	c.create(before, "v1", "v2", sent)
	shown := map[string]any{"v1": sent, "v2": sent}
	if len(old) > 1 && next[0].Name == "v1" {
		shown["v2"], _ = common(sent, read("v2", "v2").Object["spec"])
	}

	_, err := c.apply(crdinstall.Options{AllowLossyVersions: true}, after) // no object uses a new field
	if _, refused = errors.AsType[*crdinstall.DataLossError](err); refused {
		c.mustApply(crdinstall.Options{Force: true}, after)
	} else {
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { return read("v1", "v1").Object["spec"].(object)["new"] != nil }, deadline, tick)

	var losses []string
	for version, want := range shown {
		o := read(version, version)
		expect := func(when string, got *unstructured.Unstructured) {
			if kept, _ := common(want, got.Object["spec"]); !assert.ObjectsAreEqual(want, kept) {
				losses = append(losses, fmt.Sprintf("%s as %s: %v", when, version, got.Object["spec"]))
			}
		}
		expect("read", o)
		// Unlike an update, a create objects to each value of the wrong type.
		twin := instance(after, version, "twin", o.Object["spec"].(object))
		if _, err := c.objects(after, version).Create(t.Context(), twin, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
			require.True(t, apierrors.IsInvalid(err), "%v", err)
			losses = append(losses, err.Error())
			continue
		}
		o.SetLabels(map[string]string{"written": "back"})
		_, err := c.objects(after, version).Update(t.Context(), o, metav1.UpdateOptions{})
		require.NoError(t, err)
		expect("written back", read(next[0].Name, version))
	}
	assert.Equal(t, len(losses) > 0, refused, "%v\nfrom %v\nto v%d %v\nstored as %s\nthe server: %v\nApply: %v", sent, base, changed+1, fields[changed], next[0].Name, losses, err)
	return refused
}

// Release 2 migrates to v2. At one of its requests release 3 arrives, and users
// set the field that it adds. Then a replica of each release starts again.
func TestOfTwoReleasesThatOverlapTheNewerStandsAndNoValueIsLost(t *testing.T) {
	t.Parallel()
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			overlap(newCluster(t), generator{rand.New(rand.NewPCG(seed, 11))}, int64(seed))
		})
	}
}

func overlap(c *cluster, g generator, point int64) {
	t := c.t
	second, specs := c.storedAsV1(3)
	third := []*crd{
		c.define("Widget", ver("v3", size+note), ver("v2", size), ver("v1", sizeAndColor)),
		c.define("Widget", ver("v3", size+note), ver("v2", size), ver("v1", size)),
		c.define("Widget", ver("v3", size+note)),
	}[g.IntN(3)]
	newer := c.installer(crdinstall.Options{Release: "v3.0.0", Migrate: true, AllowLossyVersions: true})
	arrive := sync.OnceFunc(func() {
		_, err := newer.Apply(t.Context(), c.set(third))
		assert.NoError(t, err)
		for _, name := range slices.Sorted(maps.Keys(specs)) {
			if g.IntN(4) > 0 {
				c.patch(third, "v3", name, `{"spec":{"note":"new"}}`)
				specs[name]["note"] = "new"
			}
		}
	})
	var requests atomic.Int64
	c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if req.Resource != "" && requests.Add(1) > point {
			arrive()
		}
		return send()
	})

	c.mustApply(crdinstall.Options{Release: "v2.0.0", Migrate: true}, second)
	arrive()
	c.mustApply(crdinstall.Options{Release: "v1.0.0", Migrate: true}, c.widgets(sizeAndColor))
	c.mustApply(crdinstall.Options{Release: "v2.0.0", Migrate: true}, second)
	c.assertAsShipped(third)
	c.assertSpecs(third, "v3", specs)
	for name := range specs {
		o, err := c.objects(third, "v3").Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		for _, entry := range o.GetManagedFields() {
			assert.True(t, apihelpers.HasServedCRDVersion(third, path.Base(entry.APIVersion)), "managedFields name %s", entry.APIVersion)
		}
	}
}
