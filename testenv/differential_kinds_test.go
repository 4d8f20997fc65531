package testenv_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

type kindCase struct {
	Object  *unstructured.Unstructured
	Changes []map[string]any
}

func (p pair) testKinds(t *testing.T) {
	text, err := os.ReadFile("testdata/kinds.yaml")
	require.NoError(t, err)
	var cases []kindCase
	require.NoError(t, yaml.Unmarshal(text, &cases))
	for _, kind := range builtin.Kinds() {
		played := false
		for i, c := range cases {
			if c.Object.GroupVersionKind() != kind.GroupVersion.WithKind(kind.Name()) {
				continue
			}
			played = true
			t.Run(kind.Name(), func(t *testing.T) {
				c.Object.SetName(fmt.Sprint("case-", i))
				want, got := play(t, p.cluster, kind, c), play(t, p.embedded, kind, c)
				require.NotContains(t, want["apply"], "code", "the case must be valid")
				for _, request := range slices.Sorted(maps.Keys(want)) {
					if diff := cmp.Diff(want[request], got[request]); diff != "" {
						t.Errorf("%s (-cluster +embedded):\n%s", request, diff)
					}
				}
			})
		}
		require.True(t, played, "testdata/kinds.yaml has no %s", kind.Name())
	}
}

// play returns a server's answer to each request of a case. Most are dry runs,
// so that each change meets the same object.
func play(t *testing.T, server *testenv.Server, kind builtin.Kind, c kindCase) map[string]map[string]any {
	cfg, ctx, name, dry := server.Config(), t.Context(), c.Object.GetName(), []string{metav1.DryRunAll}
	cfg.WarningHandler = rest.NoWarnings{}
	namespace := "default"
	if kind.Has(builtin.ClusterScoped) {
		namespace = ""
	}
	api := dynamic.NewForConfigOrDie(cfg).Resource(kind.GroupVersion.WithResource(kind.Resource)).Namespace(namespace)
	answers := map[string]map[string]any{}
	record := func(request string) func(*unstructured.Unstructured, error) {
		return func(obj *unstructured.Unstructured, err error) { answers[request] = answer(t, obj, err) }
	}
	with := func(fields map[string]any) *unstructured.Unstructured {
		u := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(fields)}
		u.SetGroupVersionKind(c.Object.GroupVersionKind())
		u.SetName(name)
		return u
	}

	for _, name := range []string{name, "a.b", "1a", "A:b", strings.Repeat("a", 53), strings.Repeat("a", 64)} {
		obj := c.Object.DeepCopy()
		obj.SetName(name)
		record("create " + name)(api.Create(ctx, obj, metav1.CreateOptions{DryRun: dry}))
	}
	record("update a missing object")(api.Update(ctx, c.Object, metav1.UpdateOptions{DryRun: dry}))
	createOnly := c.Object.DeepCopy()
	createOnly.SetResourceVersion("1")
	record("apply")(api.Apply(ctx, name, createOnly, metav1.ApplyOptions{FieldManager: "first"}))
	record("apply only to create")(api.Apply(ctx, name, createOnly, metav1.ApplyOptions{FieldManager: "first"}))
	record("apply again")(api.Apply(ctx, name, c.Object, metav1.ApplyOptions{FieldManager: "first", DryRun: dry}))
	record("update without a resourceVersion")(api.Update(ctx, c.Object, metav1.UpdateOptions{DryRun: dry}))
	label, finalizer := map[string]any{"labels": map[string]any{"x": "y"}}, map[string]any{"finalizers": []any{"no-domain"}}
	for _, change := range append(c.Changes, map[string]any{"metadata": label}, map[string]any{"metadata": finalizer}) {
		patch, err := json.Marshal(change)
		require.NoError(t, err)
		record("patch " + string(patch))(api.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dry}))
		record("apply " + string(patch))(api.Apply(ctx, name, with(change), metav1.ApplyOptions{FieldManager: "second", DryRun: dry}))
		record("force " + string(patch))(api.Apply(ctx, name, with(change), metav1.ApplyOptions{FieldManager: "second", DryRun: dry, Force: true}))
	}
	record("get the status")(api.Get(ctx, name, metav1.GetOptions{}, "status"))
	record("scale")(api.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"replicas":3}}`), metav1.PatchOptions{FieldManager: "autoscaler"}, "scale"))
	record("get")(api.Get(ctx, name, metav1.GetOptions{}))
	return answers
}

// masks hide what a server chooses, and what the manual lists as different.
var masks = map[*regexp.Regexp]string{
	regexp.MustCompile(`"[0-9a-f-]{36}"|"10\.0\.\d+\.\d+"|"\d{4}-\d\d-\d\dT[\d:]+Z"`): `"chosen"`,
	regexp.MustCompile(`("(resourceVersion|nodePort|healthCheckNodePort)"):"?\d+"?`):  `$1:"chosen"`,
	regexp.MustCompile(`"finalizers":\["kubernetes.io/pvc?-protection"\],`):           "",
	regexp.MustCompile(`"port":443,"protocol":"TCP","targetPort":\d+`):                `"port":443`,
	regexp.MustCompile(`("autoscaling.alpha.kubernetes.io/[a-z-]+"):"(\\.|[^"])*"`):   `$1:"chosen"`,
	regexp.MustCompile(`,"taints":\[[^]]*not-ready"}\]`):                              "",
	regexp.MustCompile(`"lastPhaseTransitionTime":"[^"]*",`):                          "",
}

// finalizerIndex depends on whether the server has added a finalizer of its own.
var finalizerIndex = regexp.MustCompile(`^metadata.finalizers\[\d\]`)

// answer returns what must be the same on both servers: the object, or the code
// and the causes of a refusal.
func answer(t require.TestingT, obj *unstructured.Unstructured, err error) map[string]any {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		var causes []string
		if details := status.ErrStatus.Details; details != nil {
			for _, cause := range details.Causes {
				causes = append(causes, fmt.Sprint(cause.Type, " ", finalizerIndex.ReplaceAllString(cause.Field, "metadata.finalizers"), " immutable=", strings.Contains(cause.Message, "immutable")))
			}
		}
		slices.Sort(causes)
		return map[string]any{"code": status.ErrStatus.Code, "causes": slices.Compact(causes)}
	}
	require.NoError(t, err)
	managers := obj.GetManagedFields() // which are sorted by time
	slices.SortFunc(managers, func(a, b metav1.ManagedFieldsEntry) int { return strings.Compare(a.Manager, b.Manager) })
	obj.SetManagedFields(managers)
	text, err := json.Marshal(obj)
	require.NoError(t, err)
	for mask, replacement := range masks {
		text = mask.ReplaceAll(text, []byte(replacement))
	}
	var fields map[string]any
	require.NoError(t, json.Unmarshal(text, &fields))
	return fields
}

// testNestedDefaults sends objects in which every struct is present. No server
// would store one, so a webhook looks at it before it is validated.
func (p pair) testNestedDefaults(t *testing.T) {
	for _, kind := range builtin.Kinds() {
		if kind.GroupVersion.Group == "admissionregistration.k8s.io" {
			continue
		}
		t.Run(kind.Name(), func(t *testing.T) {
			full := kind.Object.DeepCopyObject()
			fill(reflect.ValueOf(full).Elem())
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(full)
			require.NoError(t, err)
			sent := &unstructured.Unstructured{Object: fields}
			sent.SetGroupVersionKind(kind.GroupVersion.WithKind(kind.Name()))
			sent.SetName("full")
			if !kind.Has(builtin.ClusterScoped) {
				sent.SetNamespace("default")
			}
			defaulted := func(server *testenv.Server) map[string]any {
				seen := make(chan map[string]any, 1)
				defer testenv.Admit(t, server, sent, func(u *unstructured.Unstructured) error {
					seen <- u.Object
					return errors.New("seen")
				}, testenv.AdmitOptions{})()
				require.ErrorContains(t, server.Client().Create(t.Context(), sent.DeepCopy(), client.DryRunAll), "seen")
				fields := <-seen
				delete(fields, "metadata")
				unstructured.RemoveNestedField(fields, "spec", "taints") // which only a cluster gives a Node
				return fields
			}
			want, got := defaulted(p.cluster), defaulted(p.embedded)
			dropNewer(got, want, sent.Object)
			require.Empty(t, cmp.Diff(want, got), "-cluster +embedded")
		})
	}
}

// fill makes every struct in v present, and leaves every scalar out.
func fill(v reflect.Value) {
	isStruct := func(t reflect.Type) bool {
		return t.Kind() == reflect.Struct && t != reflect.TypeFor[metav1.ObjectMeta]() && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())
	}
	for _, f := range v.Fields() {
		switch {
		case isStruct(f.Type()):
			fill(f)
		case f.Kind() == reflect.Pointer && isStruct(f.Type().Elem()):
			f.Set(reflect.New(f.Type().Elem()))
			fill(f.Elem())
		case f.Kind() == reflect.Slice && isStruct(f.Type().Elem()):
			f.Set(reflect.MakeSlice(f.Type(), 1, 1))
			fill(f.Index(0))
		}
	}
}

// dropNewer removes from got the fields that were sent and that the cluster,
// which is older than the Go types, does not know.
func dropNewer(got, want, sent any) {
	switch got := got.(type) {
	case map[string]any:
		want, _ := want.(map[string]any)
		sent, _ := sent.(map[string]any)
		for key := range got {
			_, known := want[key]
			if _, wasSent := sent[key]; wasSent && !known {
				delete(got, key)
			}
			dropNewer(got[key], want[key], sent[key])
		}
	case []any:
		want, _ := want.([]any)
		sent, _ := sent.([]any)
		for i := range min(len(got), len(want), len(sent)) {
			dropNewer(got[i], want[i], sent[i])
		}
	}
}
