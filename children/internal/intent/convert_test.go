package intent_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"math/rand"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/resource"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
)

type Inlined struct {
	A string `json:"a"`
}

// odd has the fields that no built-in kind has.
type odd struct {
	corev1.ConfigMap `json:",inline"`
	*Inlined         `json:",inline"`
	Untagged         uint16
	Skipped          string               `json:"-"`
	Ratio            float32              `json:"ratio,omitempty"`
	Zero             Inlined              `json:"zero,omitzero"`
	Pointers         map[string]*Inlined  `json:"pointers"`
	Lists            map[string][]Inlined `json:"lists,omitempty"`
	Wait             metav1.Duration      `json:"wait,omitempty"`
}

func TestEveryDocumentHasTheHashThatItWasReleasedWith(t *testing.T) {
	var converter intent.Converter
	kind := schema.GroupVersionKind{Version: "v1", Kind: "Any"}
	for seed := range int64(40) {
		fill := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(seed), serializer.NewCodecFactory(runtime.NewScheme())).NumElements(0, 2)
		for _, obj := range []runtime.Object{
			&appsv1.StatefulSet{}, &batchv1.CronJob{}, &corev1.Service{}, &corev1.Secret{}, &networkingv1.NetworkPolicy{}, &rbacv1.ClusterRole{}, &odd{},
		} {
			fill.NilChance(float64(seed%4) / 4).Fill(obj)
			released, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
			require.NoError(t, err)
			dropUnset(reflect.ValueOf(obj), released)
			doc, err := converter.Of(obj, kind)
			require.NoError(t, err)
			delete(released, "status")
			for _, name := range []string{"apiVersion", "kind", "metadata"} {
				released[name] = doc.Object[name]
			}
			require.Equal(t, released, doc.Object)

			text, err := json.Marshal(released)
			require.NoError(t, err)
			hash, err := intent.Hash(doc.Object)
			require.NoError(t, err)
			require.Equal(t, fmt.Sprintf("%.16x", sha256.Sum256(append(text, '\n'))), hash)
		}
	}
}

type (
	namedText   string
	withOwnJSON struct{ X int }
)

func (n namedText) MarshalJSON() ([]byte, error) { return json.Marshal("own " + string(n)) }

func (withOwnJSON) MarshalJSON() ([]byte, error) { return []byte(`{"x":null,"y":1.0,"z":[]}`), nil }

// everywhere has a T in each place where a struct can have one.
type everywhere[T any] struct {
	corev1.ConfigMap `json:",inline"`
	Plain            T            `json:"plain"`
	OmitEmpty        T            `json:"omitEmpty,omitempty"`
	OmitZero         T            `json:"omitZero,omitzero"`
	Pointer          *T           `json:"pointer,omitempty"`
	List             []T          `json:"list"`
	Map              map[string]T `json:"map"`
	Any              any          `json:"any"`
}

func assertAsReleased[T any](t *testing.T, values ...T) {
	for _, v := range append(values, *new(T)) {
		obj := &everywhere[T]{corev1.ConfigMap{}, v, v, v, &v, []T{v}, map[string]T{"k": v}, v}
		released, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		require.NoError(t, err)
		dropUnset(reflect.ValueOf(obj), released)
		doc, err := new(intent.Converter).Of(obj, schema.GroupVersionKind{})
		require.NoError(t, err)
		released["apiVersion"], released["kind"] = "", ""
		assert.Equal(t, released, doc.Object, "%T", v)
	}
}

func TestOddTypesHaveTheDocumentThatTheyWereReleasedWith(t *testing.T) {
	assertAsReleased(t, namedText("a"))
	assertAsReleased(t, withOwnJSON{1})
	assertAsReleased(t, []byte{}, []byte("a"))
	assertAsReleased(t, float32(0.1), 2)
	assertAsReleased(t, runtime.RawExtension{Raw: []byte(`{"a":null,"b":[],"c":1.0}`)}, runtime.RawExtension{Object: &corev1.Pod{}})
	assertAsReleased(t, metav1.Unix(5, 0))
	assertAsReleased(t, resource.MustParse("0"))
	assertAsReleased(t, map[string]any{"a": nil, "b": Inlined{}, "c": []any{nil}}, map[string]any{})
}

func TestAnUnstructuredObjectIsCopiedAsThroughJSON(t *testing.T) {
	doc, err := new(intent.Converter).Of(&unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
		"whole": 2.0, "half": 0.5, "text": "<\xff>", "names": []string{"a"}, "nil": []any(nil), "typed": map[string]*int{"nil": nil}, "items": []any{nil},
	}}}, schema.GroupVersionKind{})
	require.NoError(t, err)
	assert.Equal(t, map[string]any{
		"whole": int64(2), "half": 0.5, "text": "<\ufffd>", "names": []any{"a"}, "typed": map[string]any{}, "items": []any{nil},
	}, doc.Object["spec"])
}

func TestEachDifferenceChangesTheSum(t *testing.T) {
	seed, seen := maphash.MakeSeed(), map[uint64]bool{}
	for _, containers := range [][]corev1.Container{
		nil, {}, {{Name: "a"}, {Name: "b"}}, {{Name: "b"}, {Name: "a"}}, {{Name: "a", Image: "b"}}, {{Name: "b", Image: "a"}}, {{Name: "a", TTY: true}},
		{{Args: []string{""}}}, {{Args: []string{"", ""}}}, {{SecurityContext: &corev1.SecurityContext{}}}, {{SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0))}}},
		{{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("1")}}}},
		{{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("2")}}}},
		{{Name: "a", Args: []string{}}, {Name: "b"}}, {{Name: "a"}, {Name: "b", Args: []string{}}}, {{Name: "a", Command: []string{}}, {Name: "b"}},
	} {
		sum := new(intent.Converter).Sum(seed, &corev1.Pod{Spec: corev1.PodSpec{InitContainers: containers}})
		assert.False(t, seen[sum], containers)
		seen[sum] = true
	}
}
