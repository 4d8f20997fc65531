package children_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/testenv"
)

type object = map[string]any

// fieldEdit gives some fields of the object at a JSON pointer other values. Nil is an absent field.
type fieldEdit struct {
	at       string
	from, to object
}

func (ed fieldEdit) String() string { return fmt.Sprintf("%s: %v to %v", ed.at, ed.from, ed.to) }

// patch returns the JSON patch that turns old into values.
func (ed fieldEdit) patch(old, values object) []byte {
	ops := []object{}
	for name, v := range values {
		if v != nil {
			ops = append(ops, object{"op": "add", "path": ed.at + "/" + name, "value": v})
		} else if old[name] != nil {
			ops = append(ops, object{"op": "remove", "path": ed.at + "/" + name})
		}
	}
	patch, _ := json.Marshal(ops)
	return patch
}

// in returns what obj has in the edited fields.
func (ed fieldEdit) in(obj *unstructured.Unstructured) object {
	var v any = obj.Object
	for _, name := range strings.Split(ed.at, "/")[1:] {
		if i, err := strconv.Atoi(name); err == nil {
			v = append(slices.Clone(as[[]any](v)), make([]any, i+1)...)[i]
		} else {
			v = as[object](v)[name]
		}
	}
	values := object{}
	for name := range ed.to {
		values[name] = as[object](v)[name]
	}
	return values
}

func as[T any](v any) T {
	t, _ := v.(T)
	return t
}

// editsOf removes, sets, changes, reorders, empties, fills and swaps all that is in v.
func editsOf(at string, v any, swaps []object) (edits []fieldEdit) {
	for i, item := range as[[]any](v) {
		edits = append(edits, editsOf(fmt.Sprint(at, "/", i), item, swaps)...)
	}
	fields := as[object](v)
	add := func(to object, andBack bool) {
		from := object{}
		for name := range to {
			from[name] = fields[name]
		}
		if edits = append(edits, fieldEdit{at, from, to}); andBack {
			edits = append(edits, fieldEdit{at, to, from})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if at == "" && (name == "apiVersion" || name == "kind") {
			continue
		}
		// The server cannot merge a ServiceAccount's secret that has no name.
		if name != "metadata" && name != "spec" && !strings.HasPrefix(at, "/secrets/") {
			add(object{name: nil}, true)
		}
		switch value := fields[name].(type) {
		case bool:
			add(object{name: !value}, false)
		case int64:
			add(object{name: value + 1}, false)
		case string:
			add(object{name: strings.NewReplacer("1", "2", "2", "3", "a", "c", "b", "d", "one", "six").Replace(value)}, false)
		case []any:
			if add(object{name: []any{}}, true); len(value) == 2 {
				add(object{name: []any{value[1], value[0]}}, false)
				add(object{name: value[:1]}, true)
			}
		}
		edits = append(edits, editsOf(at+"/"+name, fields[name], swaps)...)
	}
	for _, swap := range swaps {
		needed := slices.Collect(maps.Keys(swap))
		if gone := slices.DeleteFunc(slices.Clone(needed), func(name string) bool { return swap[name] != nil }); len(gone) > 0 {
			needed = gone
		}
		if !slices.ContainsFunc(needed, func(name string) bool { return fields[name] == nil }) {
			add(swap, true)
		}
	}
	return slices.DeleteFunc(edits, func(ed fieldEdit) bool { return reflect.DeepEqual(ed.from, ed.to) })
}

// editedChild is a child that is there for one edit.
type editedChild struct {
	fieldEdit
	before, after *unstructured.Unstructured
	// want is what the server stores for the version that the list ends up with.
	want *unstructured.Unstructured
}

// createEach creates a child for each edit of sample whose two versions are both valid.
func (e *env) createEach(sample *unstructured.Unstructured, swaps []object) (all []*editedChild) {
	version := func(ed fieldEdit, i int, values object) *unstructured.Unstructured {
		patch, err := jsonpatch.DecodePatch(ed.patch(ed.in(sample), values))
		require.NoError(e.t, err)
		raw, _ := sample.MarshalJSON()
		raw, err = patch.Apply(raw)
		require.NoError(e.t, err)
		obj := &unstructured.Unstructured{}
		require.NoError(e.t, obj.UnmarshalJSON(raw))
		obj.SetName(fmt.Sprint(e.Namespace, "-", i))
		return obj
	}
	for i, ed := range editsOf("", sample.Object, swaps) {
		c := &editedChild{fieldEdit: ed, before: version(ed, i, ed.from), after: version(ed, i, ed.to)}
		c.want = here(e, c.after)
		if e.Other.Create(e.t.Context(), c.want, client.DryRunAll, client.FieldValidation("Strict")) != nil {
			continue
		}
		if state, _ := e.try(list{{Object: c.before, Prune: children.PruneNever}}); state[0].Err == nil {
			all = append(all, c)
		}
	}
	require.NotEmpty(e.t, all, "the sample is not valid")
	return all
}

// applyEdited applies one child, and reports whether that was refused as immutable.
func (e *env) applyEdited(c *editedChild, child children.Child) (r children.Result, immutable bool) {
	state, _ := e.try(list{child})
	_, immutable = errors.AsType[*children.ImmutableError](state[0].Err)
	if !immutable {
		assert.NoError(e.t, state[0].Err, c)
	}
	return state[0], immutable
}

// added matches what differs between two children of the same contents: addresses, UIDs and marks.
var added = regexp.MustCompile(`"nodePort":\d+,|"clusterIP":"[\d.]+"|,?"[^"]*(controller-uid|shop.example.com/[^"]*)":"[^"]*"`)

func withoutAdded(v object) string {
	raw, _ := json.Marshal(v)
	return strings.NewReplacer(":{}", ":null", ":0", ":null", "{,", "{").Replace(added.ReplaceAllString(string(raw), ""))
}

// covers reports whether have has all of want, in its order. Only a list that is
// merged by key may have more.
func covers(name string, have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case object:
		return !slices.ContainsFunc(slices.Collect(maps.Keys(want)), func(name string) bool { return !covers(name, as[object](have)[name], want[name]) })
	case []any:
		merged := strings.Fields("containers initContainers env ports volumes volumeMounts imagePullSecrets secrets schedulingGates webhooks matchConditions")
		missing := want
		for _, item := range as[[]any](have) {
			if len(missing) > 0 && covers("", item, missing[0]) {
				missing = missing[1:]
			} else if !slices.Contains(merged, name) {
				return false
			}
		}
		return len(missing) == 0
	}
	return have == want
}

func (e *env) editInOurList(c *editedChild) (atRest *children.Child) {
	child := children.Child{Object: c.after, Prune: children.PruneNever}
	r, immutable := e.applyEdited(c, child)
	if strings.Contains(r.Message, "its claims cannot grow while a partition") { // a growth takes a controller, and has its own tests
		assert.Contains(e.t, fmt.Sprint(c), "/volumeClaimTemplates/0/spec/resources/requests")
		return nil
	}
	if immutable && !strings.HasPrefix(c.after.GetKind(), "PersistentVolume") {
		child.Recreate = true
		r, _ = e.applyEdited(c, child)
		assert.Equal(e.t, recreated, r.Action, c)
	}
	if r.Err != nil {
		return nil
	}
	assert.Equal(e.t, withoutAdded(c.in(c.want)), withoutAdded(c.in(stored(e, c.after))), c)
	return &child
}

func (e *env) editByAnother(c *editedChild) (atRest *children.Child) {
	child := children.Child{Object: c.before, Prune: children.PruneNever}
	c.want = stored(e, c.before)
	edited := here(e, c.before)
	if e.Other.Patch(e.t.Context(), edited, client.RawPatch(types.JSONPatchType, c.patch(c.in(c.want), c.to))) != nil {
		return &child
	}
	r, _ := e.applyEdited(c, child)
	for r.Err == nil && r.Action == unchanged && r.Object.GetResourceVersion() != edited.GetResourceVersion() {
		time.Sleep(time.Millisecond) // the watch is behind
		r, _ = e.applyEdited(c, child)
	}
	if r.Err != nil {
		return nil
	}
	now := stored(e, c.before)
	assert.True(e.t, covers("", now.Object, c.before.Object) || reflect.DeepEqual(c.in(now), c.in(c.want)), "%v is not undone: %v", c, c.in(now))
	return &child
}

func TestEachEditOfEachKindTakesOneApplyOrIsImmutable(t *testing.T) {
	if !server.Real() {
		t.Skip("it takes kube-apiserver's validation")
	}
	t.Parallel()
	bare := testenv.NewWith(t, testenv.Options{CRDs: serverOptions().CRDs, Scheme: serverOptions().Scheme, Controllers: testenv.GarbageCollection})
	var swaps []object
	require.NoError(t, utiljson.Unmarshal(must(yaml.ToJSON(must(os.ReadFile("testdata/swaps.yaml")))), &swaps))
	for document := range strings.SplitSeq(string(must(os.ReadFile("testdata/kinds.yaml"))), "---\n") {
		sample := func(namespace string) *unstructured.Unstructured {
			obj := &unstructured.Unstructured{}
			require.NoError(t, obj.UnmarshalJSON(must(yaml.ToJSON([]byte(strings.ReplaceAll(document, "NAMESPACE", namespace))))))
			return obj
		}
		for who, edit := range map[string]func(*env, *editedChild) *children.Child{"ours": (*env).editInOurList, "theirs": (*env).editByAnother} {
			t.Run(sample("").GetKind()+"/"+who, func(t *testing.T) {
				e := prepareOn(t, bare, must(bare.Client().Scheme().New(sample("").GroupVersionKind())).(client.Object))
				e.start()
				all := e.createEach(sample(e.Namespace), swaps)
				atRest := map[*editedChild]*children.Child{}
				for _, c := range all {
					if child := edit(e, c); child != nil {
						atRest[c] = child
					}
				}
				for range 2 {
					for c, child := range atRest {
						e.applyEdited(c, *child)
						assert.Empty(t, e.requests(), "%v is not at rest", c)
					}
					e.start()
				}
				for _, c := range all { // a Service holds an address
					e.remove(c.before)
				}
				t.Logf("%d edits, of which %d stay refused", len(all), len(all)-len(atRest))
			})
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
