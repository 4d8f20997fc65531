package children_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
)

// world is a model of one owner's ConfigMaps, and of what others did to them.
type world struct {
	*env
	random *rand.Rand
	intent map[string]map[string]string // by name
	// theirs are the keys that others added, and strangers the versions of their objects.
	theirs    map[types.UID][]string
	strangers map[string]string
	release   func() // of the events, if they are held
	history   []string
	// copies are the objects that others made from the children, as they made them.
	copies []client.Object
	// past has earlier versions of the owner, each with the list that it had.
	past []func() (*Shop, list)
	// generated has the first value of each Secret with Once.
	generated map[string]*corev1.Secret
}

func (w *world) list() (l list) {
	for _, name := range slices.Sorted(maps.Keys(w.intent)) {
		c := configMap(name)
		c.Data = maps.Clone(w.intent[name])
		l = append(l, children.Child{Object: c})
	}
	for _, name := range slices.Sorted(maps.Keys(w.generated)) {
		l = append(l, children.Child{Object: password(name), Once: true})
	}
	return l
}

// newVersion gives the owner a new spec, as each change of its list has.
func (w *world) newVersion() {
	old, l := w.owner, w.list()
	w.past = append(w.past, func() (*Shop, list) { return old, l })
	w.Patch("shop", fmt.Sprintf(`{"spec":{"size":%d}}`, len(w.past)+1))
	w.owner = w.Get("shop")
}

// stalePass is that of a replica whose cache has an earlier owner. It may write
// that owner's contents, but must delete nothing.
func (w *world) stalePass() {
	owner, l := w.past[w.random.IntN(len(w.past))]()
	w.Counter.Reset()
	_, _ = w.kids.Apply(w.t.Context(), owner, l)
	for _, r := range w.requests() {
		require.NotEqual(w.t, "delete", r.Verb, w.history)
	}
}

// copyChild makes a copy with all the metadata, or with all but the owner references.
func (w *world) copyChild(child client.Object, whole bool) {
	w.copies = append(w.copies, duplicate(w.env, child, func(obj client.Object) {
		obj.SetName(fmt.Sprint("copy-", len(w.copies)))
		if !whole {
			obj.SetOwnerReferences(nil)
		}
	}))
}

// restoreElsewhere restores the generated values into a new namespace and, after
// a pass of the first owner, creates their owner there.
func (w *world) restoreElsewhere() {
	w.pass()
	namespace := server.Namespace(w.t)
	var l list
	for name := range w.generated {
		restore(w.env, password(name), namespace)
		l = append(l, children.Child{Object: password(name), Once: true})
	}
	w.release()
	w.start()
	w.pass()
	_, err := w.kids.Apply(w.t.Context(), create(w.env, in(namespace, &Shop{ObjectMeta: named("shop")})), l)
	require.NoError(w.t, err, w.history)
	for name, first := range w.generated {
		restored := stored(w.env, in(namespace, password(name)))
		require.Equal(w.t, first.Data, restored.Data, w.history)
		w.copies = append(w.copies, restored)
	}
}

func (w *world) pick(options ...string) string { return options[w.random.IntN(len(options))] }

func (w *world) step() {
	name, key, value := w.pick("a", "b", "c"), w.pick("x", "y", "z"), w.pick("1", "2", "3")
	c := configMap(name)
	exists := w.exists(c)
	ours := exists && w.strangers[name] == ""
	move := w.pick("set", "set", "set", "unset", "unlist", "apply", "apply", "apply", "edit", "erase", "add", "delete", "stranger", "restart", "hold",
		"copy", "restore", "stale", "generate")
	w.history = append(w.history, fmt.Sprint(move, " ", name, ".", key, "=", value))
	if slices.Contains([]string{"set", "unset", "unlist", "generate"}, move) {
		w.newVersion()
	}
	switch {
	case move == "generate" && w.generated[name] == nil:
		w.generated[name] = nil
		w.pass()
	case move == "copy" && ours:
		w.copyChild(c, value == "1")
	case move == "copy":
		w.copyChild(password("once"), value == "1")
	case move == "restore":
		w.restoreElsewhere()
	case move == "stale" && len(w.past) > 0:
		w.stalePass()
	case move == "set":
		w.intent[name] = labels.Merge(w.intent[name], labels.Set{key: value})
	case move == "unset":
		delete(w.intent[name], key)
	case move == "unlist":
		delete(w.intent, name)
	case move == "apply":
		w.pass()
	case move == "edit" && ours && stored(w.env, c).Data[key] != "" && stored(w.env, c).Data[key] != "edited":
		w.edit(c, fmt.Sprintf(`{"data":{%q:"edited"}}`, key))
	case move == "erase" && ours:
		w.edit(c, fmt.Sprintf(`{"data":{%q:null}}`, key))
	case move == "add" && ours:
		w.edit(c, fmt.Sprintf(`{"data":{"their-%s":"v"}}`, key))
		uid := stored(w.env, c).UID
		w.theirs[uid] = append(w.theirs[uid], "their-"+key)
	case move == "delete" && exists:
		if !ours {
			require.Equal(w.t, w.strangers[name], stored(w.env, c).ResourceVersion, w.history)
		}
		w.remove(c)
		delete(w.strangers, name)
	case move == "stranger" && !exists:
		w.strangers[name] = create(w.env, configMap(name, key, "theirs")).ResourceVersion
	case move == "restart":
		w.release()
		w.start()
	case move == "hold":
		if w.release(); value != "1" {
			w.release = w.holdEvents()
		}
	}
}

func (w *world) pass() {
	state, _ := w.try(w.list())
	require.NotEmpty(w.t, state)
	for _, r := range state {
		if r.Err != nil {
			require.ErrorIs(w.t, r.Err, children.ErrNameTaken, w.history)
		}
	}
	for name, first := range w.generated {
		if first == nil {
			w.generated[name] = stored(w.env, password(name))
		}
	}
}

// differences lists where the cluster is not as the model says.
func (w *world) differences() (found []string) {
	for _, name := range []string{"a", "b", "c"} {
		c := configMap(name)
		want, listed := w.intent[name]
		switch exists := w.exists(c); {
		case w.strangers[name] != "":
			require.Equal(w.t, w.strangers[name], stored(w.env, c).ResourceVersion, w.history)
		case exists != listed:
			found = append(found, fmt.Sprint(name, " exists: ", exists))
		case exists:
			got := stored(w.env, c)
			want = labels.Merge(want, nil)
			for _, key := range w.theirs[got.UID] {
				want[key] = "v"
			}
			// A field that another writer took before we dropped it is theirs.
			maps.DeleteFunc(got.Data, func(key, value string) bool { return value == "edited" && want[key] == "" })
			if !maps.Equal(want, got.Data) {
				found = append(found, fmt.Sprint(name, " has ", got.Data, ", not ", want))
			}
		}
	}
	return found
}

func TestAfterAnyHistoryTheChildrenMatchTheLastIntent(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{
				env: newEnv(t, &corev1.ConfigMap{}, &corev1.Secret{}), random: rand.New(rand.NewPCG(seed, 13)), release: func() {},
				intent: map[string]map[string]string{}, theirs: map[types.UID][]string{}, strangers: map[string]string{},
				generated: map[string]*corev1.Secret{"once": nil},
			}
			w.pass()
			for range 3 {
				for range 30 {
					w.step()
				}
				w.release()
				for name := range w.strangers { // a taken name holds up pruning
					delete(w.intent, name)
				}
				// Only a requeue brings another pass, so a lost one fails the test.
				for w.pass(); len(w.differences()) > 0; w.pass() {
					require.Eventually(t, func() bool { return w.queue.Len() > 0 }, patience, time.Millisecond, "%v after %v", w.differences(), w.history)
					w.awaitRequeue()
				}
				w.pass()
				assert.Empty(t, w.requests(), w.history)
				w.start()
				w.pass()
				assert.Empty(t, w.requests(), w.history)
				assert.Empty(t, w.differences(), w.history)
			}
			w.requireUntouched(w.copies...)
			for _, first := range w.generated {
				assert.Equal(t, first, stored(w.env, first))
			}
		})
	}
}
