package status_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
)

type ports = []testfixture.Port

// global is an object of the kind whose schema admits everything.
type global struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		ID         string                `json:"id,omitempty"`
		IDs        []string              `json:"ids,omitempty"`
		Size       resource.Quantity     `json:"size"`
		Free       *runtime.RawExtension `json:"free,omitempty"`
		Notes      map[string]string     `json:"notes,omitempty"`
		Conditions []metav1.Condition    `json:"conditions,omitempty"`
	} `json:"status"`
}

func (g *global) GetConditions() []metav1.Condition  { return g.Status.Conditions }
func (g *global) SetConditions(c []metav1.Condition) { g.Status.Conditions = c }
func (g *global) DeepCopyObject() runtime.Object {
	data, _ := json.Marshal(g)
	out := &global{}
	_ = json.Unmarshal(data, out)
	return out
}

// globalEnv has one global.
type globalEnv struct {
	*testfixture.Env
	typed client.Client
}

func newGlobalEnv(t *testing.T) globalEnv {
	e := testfixture.NewEnv(t, srv)
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(testfixture.GroupVersion().WithKind("Global"), &global{})
	metav1.AddToGroupVersion(scheme, testfixture.GroupVersion())
	typed, err := client.New(e.Config, client.Options{Scheme: scheme, Mapper: e.Other.RESTMapper()})
	require.NoError(t, err)
	require.NoError(t, e.Other.Create(t.Context(), e.Unstructured("Global", e.Namespace)))
	return globalEnv{e, typed}
}

func (e globalEnv) live() *unstructured.Unstructured {
	u := e.Unstructured("Global", e.Namespace)
	require.NoError(e.T, e.Other.Get(e.T.Context(), client.ObjectKeyFromObject(u), u))
	return u
}

func (e globalEnv) get() *global {
	g := &global{}
	require.NoError(e.T, runtime.DefaultUnstructuredConverter.FromUnstructured(e.live().Object, g))
	return g
}

func (e globalEnv) store(status string) {
	require.NoError(e.T, e.Other.Status().Patch(e.T.Context(), e.live(), client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

func (e globalEnv) save(g *global, change func()) error {
	before := g.DeepCopyObject().(*global)
	change()
	return status.Save(e.T.Context(), e.typed, before, g)
}

func (e globalEnv) requireRequests(n int) {
	e.T.Helper()
	require.Len(e.T, e.Counter.Requests().For("globals"), n)
	e.Counter.Reset()
}

func TestTwoWritersEachAddAnItemAndBothStay(t *testing.T) {
	for name, stored := range map[string]string{"to no list": `{"id":"x"}`, "to a list": `{"parents":[{"name":"old"}],"ports":[{"name":"old"}]}`} {
		t.Run(name, func(t *testing.T) {
			e := testfixture.NewEnv(t, srv)
			e.Create("w")
			e.Patch("w", `{"status":`+stored+`}`)
			first, second := e.Get("w"), e.Get("w")
			want := append(e.Get("w").Status.Ports, ports{{Name: "first"}, {Name: "second"}}...)
			add := func(name string) func(*testfixture.Status) {
				return func(s *testfixture.Status) {
					s.Parents, s.Ports = append(s.Parents, testfixture.Port{Name: name}), append(s.Ports, testfixture.Port{Name: name})
				}
			}
			require.NoError(t, save(e, first, add("first")))
			e.RequireCost(1, 0)
			require.NoError(t, save(e, second, add("second")))
			e.RequireCost(2, 1)
			require.Equal(t, want, e.Get("w").Status.Parents)
			require.Equal(t, want, e.Get("w").Status.Ports)
		})
	}
}

func TestAnEditFromAStaleCopyIsAConflictAndTheRestIsSaved(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	e.Create("w")
	e.Patch("w", `{"status":{"parents":[{"name":"a","port":1}]}}`)
	current, stale := e.Get("w"), e.Get("w")
	require.NoError(t, save(e, current, func(s *testfixture.Status) { s.Parents[0].Port = 2 }))
	err := save(e, stale, func(s *testfixture.Status) { s.Parents[0].Port, s.ID = 3, "id" })
	require.Equal(t, testfixture.Status{ID: "id", Parents: ports{{Name: "a", Port: 2}}}, e.Get("w").Status)
	require.True(t, apierrors.IsConflict(err), "%v", err)
	require.ErrorIs(t, err, status.ErrListChanged)
	require.ErrorContains(t, err, "status.parents")
}

func TestAListOfStringsIsMergedByItem(t *testing.T) {
	for name, c := range map[string]struct {
		read, stored, set, want string
		conflict                bool
	}{
		"both add the first": {read: "", stored: "a", set: "b", want: "a b"},
		"both add":           {read: "x", stored: "x a", set: "x b", want: "x a b"},
		"both add the same":  {read: "x", stored: "a", set: "x a", want: "a"},
		"one clears":         {read: "x", stored: "x a", set: "", want: "a"},
		"both replace":       {read: "x", stored: "a", set: "b", want: "a", conflict: true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newGlobalEnv(t)
			set := func(g *global, ids string) error { return e.save(g, func() { g.Status.IDs = strings.Fields(ids) }) }
			require.NoError(t, set(e.get(), c.read))
			stale := e.get()
			e.Counter.Reset()
			require.NoError(t, set(e.get(), c.stored))
			e.requireRequests(1)
			err := set(stale, c.set)
			require.Equal(t, strings.Fields(c.want), e.get().Status.IDs)
			require.Equal(t, c.conflict, err != nil, "%v", err)
			require.Equal(t, c.conflict, apierrors.IsConflict(err))
		})
	}
}

func TestEditingAListIsOneRequestAndKeepsFieldsThatTheGoTypeLacks(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	e.Create("w")
	const items = `[{"name":"theirs","foreign":"f"},{"name":"edited"},{"name":"removed"}]`
	e.Patch("w", `{"status":{"parents":`+items+`,"ports":`+items+`}}`)
	require.NoError(t, save(e, e.Get("w"), func(s *testfixture.Status) {
		s.Parents = ports{{Name: "added"}, {Name: "theirs"}, {Name: "edited", Port: 1}}
		s.Ports = ports{{Name: "added"}, {Name: "theirs", Port: 2}, {Name: "edited", Port: 1}}
	}))
	e.RequireCost(1, 0)
	u := e.Unstructured("Widget", "w")
	require.NoError(t, e.Other.Get(t.Context(), client.ObjectKeyFromObject(u), u))
	requireJSON(t, `{"parents":[{"name":"added"},{"name":"theirs","foreign":"f"},{"name":"edited","port":1}],
		"ports":[{"name":"added"},{"name":"theirs","port":2,"foreign":"f"},{"name":"edited","port":1}]}`, u)
}

func requireJSON(t *testing.T, want string, u *unstructured.Unstructured) {
	t.Helper()
	got, err := json.Marshal(u.Object["status"])
	require.NoError(t, err)
	require.JSONEq(t, want, string(got))
}

func TestWhereBothChangedAKeyedItemTheCallersWins(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	e.Create("w")
	e.Patch("w", `{"status":{"ports":[{"name":"a","port":1}]}}`)
	w := e.Get("w")
	w.ManagedFields = nil // as from a cache that strips them
	e.Patch("w", `{"status":{"ports":[{"name":"b"},{"name":"a","port":2}]}}`)
	require.NoError(t, save(e, w, func(s *testfixture.Status) { s.Ports[0].Port = 3 }))
	require.Equal(t, ports{{Name: "b"}, {Name: "a", Port: 3}}, e.Get("w").Status.Ports)
}

func TestARejectedItemIsNamedAndTheOtherItemsAreSaved(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	err := save(e, e.Create("w"), func(s *testfixture.Status) {
		s.Parents = ports{{Name: "good"}, {Name: "bad", Port: 1 << 20}}
		s.Ports = ports{{Name: "bad", Port: 1 << 20}, {Name: "good"}}
	})
	require.ErrorIs(t, err, status.ErrRejected)
	require.ErrorContains(t, err, "status.parents[1].port")
	require.ErrorContains(t, err, "status.ports[0].port")
	require.Equal(t, testfixture.Status{Parents: ports{{Name: "good"}}, Ports: ports{{Name: "good"}}}, e.Get("w").Status)
}

func TestNullInFreeFormJSONIsStored(t *testing.T) {
	e := newGlobalEnv(t)
	for _, free := range []string{`{"a":1}`, `{"a":1,"b":null}`, `{"a":null,"b":{"c":null}}`, `{"l":[{"v":[null]},{"v":null}]}`, `{"l":[{"v":[null,1]}]}`, `{"l":null}`, `{"a":1}`} {
		g := e.get()
		require.NoError(t, e.save(g, func() { g.Status.Free = &runtime.RawExtension{Raw: []byte(free)} }), free)
		e.requireRequests(1)
		requireJSON(t, `{"size":"0","free":`+free+`}`, e.live())
	}
}

func TestAConditionThatIsSetIsStoredOnce(t *testing.T) {
	const ready = `{"type":"Ready","status":"True","reason":"Old","message":"","lastTransitionTime":"` + longAgo + `"}`
	for name, c := range map[string]struct {
		read     string
		set      metav1.ConditionStatus
		requests int
	}{
		"seen":                 {ready + "," + ready, no, 1},
		"seen, and still true": {ready + "," + ready, yes, 1},
		"added meanwhile":      {ready, no, 2},
	} {
		t.Run(name, func(t *testing.T) {
			e := newGlobalEnv(t)
			e.store(`{"conditions":[` + c.read + `]}`)
			g := e.get()
			e.store(`{"conditions":[` + ready + "," + ready + `]}`)
			require.NoError(t, e.save(g, func() { status.Set(g, status.Ready, c.set, "Old", "") }))
			e.requireRequests(c.requests)
			got := e.get().Status.Conditions
			require.Len(t, got, 1)
			require.Equal(t, c.set, got[0].Status)
		})
	}
}

func TestMoreChangesThanAPatchMayHoldAreSaved(t *testing.T) {
	e := newGlobalEnv(t)
	e.store(`{"foreign":"f","notes":{"theirs":"n"}}`)
	g := e.get()
	require.NoError(t, e.save(g, func() {
		for i := range 12000 {
			g.Status.Notes[fmt.Sprint(i)] = "v"
		}
	}))
	e.requireRequests(2)
	require.Equal(t, g.Status.Notes, e.get().Status.Notes)
	require.Equal(t, "f", e.live().Object["status"].(map[string]any)["foreign"])
}

func TestAFieldThatIsTooLargeIsNamedAndTheRestIsSaved(t *testing.T) {
	for name, size := range map[string]int{"for the server": 4 << 20, "for etcd's client": 5 << 19, "for etcd": 7 << 18} {
		t.Run(name, func(t *testing.T) {
			e := newGlobalEnv(t)
			g := e.get()
			err := e.save(g, func() {
				g.Status.ID, g.Status.Notes = "id", map[string]string{"small": "s", "large": strings.Repeat("x", size)}
			})
			require.ErrorIs(t, err, status.ErrRejected)
			require.ErrorContains(t, err, "status.notes.large")
			e.requireRequests(2)
			requireJSON(t, `{"id":"id","size":"0","notes":{"small":"s"}}`, e.live())
		})
	}
}

func TestAStrictClientSavesTheRestAndShowsNoSpec(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	e.Client = client.WithFieldValidation(e.Client, metav1.FieldValidationStrict)
	e.Create("w")
	e.Patch("w", `{"spec":{"secret":"hunter2"}}`)
	err := save(e, e.Get("w"), func(s *testfixture.Status) { s.ID, s.Undeclared = "id", "lost" })
	require.ErrorIs(t, err, status.ErrPruned)
	require.ErrorContains(t, err, "status.undeclared")
	require.NotContains(t, err.Error(), "hunter2")
	require.Equal(t, "id", e.Get("w").Status.ID)
}

func TestAStatusThatCannotBeDecodedShowsNoSpec(t *testing.T) {
	e := testfixture.NewEnv(t, srv)
	u := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"type": "ExternalName", "externalName": "hunter2.example.com"}}}
	u.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Service"))
	u.SetNamespace(e.Namespace)
	u.SetName("s")
	require.NoError(t, e.Other.Create(t.Context(), u))
	before := u.DeepCopy()
	u.Object["status"] = map[string]any{"loadBalancer": "text"}
	err := status.Save(t.Context(), e.Client, before, u)
	require.ErrorIs(t, err, status.ErrRejected)
	require.ErrorContains(t, err, "status.loadBalancer")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestGoValuesThatAreStoredAlikeAreEqual(t *testing.T) {
	e := newGlobalEnv(t)
	g := e.get()
	require.NoError(t, e.save(g, func() { g.Status.ID = "id" }), "the zero Quantity is not taken for a stored status")
	e.requireRequests(1)
	require.Equal(t, e.live().GetResourceVersion(), g.ResourceVersion)

	e.store(`{"count":3,"size":"1Gi"}`)
	before, u := e.live(), e.live()
	u.Object["status"] = map[string]any{"id": "id", "count": 3, "size": resource.MustParse("1024Mi")}
	require.NoError(t, status.Save(t.Context(), e.Client, before, u))
	e.requireRequests(0)
}

func TestTheFakeClientGetsAdviceToUseTestenv(t *testing.T) {
	w := &testfixture.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "w"}}
	c := fake.NewClientBuilder().WithScheme(testfixture.Scheme()).WithObjects(w).WithStatusSubresource(w).Build()
	before := w.DeepCopy()
	w.Status.ID = "id"
	require.ErrorContains(t, status.Save(t.Context(), c, before, w), "use testenv")
}
