package wake

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	data, err := yaml.YAMLToJSON([]byte("{apiVersion: v1, kind: Service, " + text + "}"))
	require.NoError(t, err)
	u := &unstructured.Unstructured{}
	require.NoError(t, u.UnmarshalJSON(data))
	return u
}

func TestWhatAnUpdateMeansForTypedAndUnstructuredObjects(t *testing.T) {
	typed := func(u *unstructured.Unstructured) client.Object {
		s := &corev1.Service{}
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, s))
		return s
	}
	old := object(t, `metadata: {resourceVersion: "10", generation: 2}, spec: {type: A}`)
	for text, want := range map[string]Reason{
		`metadata: {resourceVersion: "11", generation: 2, labels: {k: v}}, spec: {type: A}, status: {conditions: [{type: X}]}`: 0,

		`metadata: {resourceVersion: "11", generation: 2}, spec: {type: B}`: SpecChanged,
		`metadata: {resourceVersion: "11", generation: 3}, spec: {type: A}`: SpecChanged,
		`metadata: {resourceVersion: "9", generation: 2}, spec: {type: A}`:  Restored,
		`metadata: {resourceVersion: "11", generation: 1}, spec: {type: B}`: Restored | SpecChanged,

		`metadata: {resourceVersion: "11", generation: 3, deletionTimestamp: "2020-01-01T00:00:00Z"}, spec: {type: A}`: Deleted,
	} {
		obj := object(t, text)
		require.Equal(t, want, Between(old, obj), text)
		require.Equal(t, want, Between(typed(old), typed(obj)), text)
		require.Equal(t, object(t, text), obj, "the cache's object is not changed")
	}
}

func TestOnlyARemovalOrAChangedOutcomeUndoesAStatus(t *testing.T) {
	for _, tc := range []struct {
		expected, got string
		undone        bool
	}{
		{`{id: a}`, `null`, true},
		{`{id: a}`, `{id: ""}`, true},
		{`{a: {b: 1, c: 1}}`, `{a: {c: 1}}`, true},
		{`{conditions: [{type: A}, {type: B}]}`, `{conditions: [{type: B}]}`, true},
		{`{conditions: [{type: Ready, status: "True"}]}`, `{conditions: [{type: Ready, status: "False"}]}`, true},
		{`{}`, `{conditions: [{type: Reconciling, status: "True"}]}`, true},
		{`{id: a}`, `{id: b, more: 1}`, false},
		{`{id: "", list: [], nested: {}}`, `null`, false},
		{`{conditions: [{type: A, status: "True"}]}`, `{conditions: [{type: B}, {type: A, status: "False"}]}`, false},
		{`{conditions: [{type: Ready, message: long}]}`, `{conditions: [{type: Ready, message: cut}]}`, false},
	} {
		require.Equal(t, tc.undone, StatusUndone(object(t, "status: "+tc.expected), object(t, "status: "+tc.got)), "%+v", tc)
	}
}

func TestAnEventIsMatchedToOurWriteWhicheverComesFirst(t *testing.T) {
	at := func(version, status string) client.Object {
		u := object(t, "status: "+status)
		u.SetResourceVersion(version)
		return u
	}
	var w Ahead
	var got []Origin
	event := func(old, obj client.Object) { w.Match(old, obj, func(o Origin) { got = append(got, o) }) }

	w.Begin()
	event(at("1", `{a: 1}`), at("2", `{a: 2}`))
	event(at("2", `{a: 2}`), at("3", `{b: 1}`))
	require.Empty(t, got, "the reply will tell")
	w.End(Version{ResourceVersion: "3", Ours: true, Status: at("", `{b: 1}`)})
	require.Equal(t, []Origin{{}, {Ours: true}}, got, "our own removal is no change")

	got = nil
	w.End(Version{ResourceVersion: "5", Ours: true, Status: at("", `{b: 1, c: 1}`)})
	event(at("3", `{b: 1}`), at("5", `{c: 1}`))
	w.End(Version{ResourceVersion: "6", Ours: true, Status: at("", `{c: 1, d: 1}`)})
	event(at("5", `{c: 1}`), at("7", `{c: 1}`))
	require.Equal(t, []Origin{{Ours: true, StatusUndone: true}, {StatusUndone: true}}, got, "a gap hides no removal")
	require.Nil(t, w.versions)

	got = nil
	w.End(Version{ResourceVersion: "9", Ours: true})
	w.Reset()
	event(at("4", `{}`), at("9", `{}`))
	require.Equal(t, []Origin{{}}, got, "a restored server reuses versions")

	got = nil
	w.End(Version{ResourceVersion: "10", HasFinalizer: true, Status: at("", `{a: 1}`)})
	event(at("9", `{}`), at("11", `{}`))
	require.Equal(t, []Origin{{StatusUndone: true, HadFinalizer: true}}, got, "nor the removal of what only a live read has shown")

	for range 2 * maxAhead {
		w.End(Version{ResourceVersion: "10", Ours: true})
	}
	require.Len(t, w.versions, maxAhead)
}

func TestReasonsAreTakenOnceAndNamed(t *testing.T) {
	var p Pending
	p.Add(Created)
	p.Add(Watch)
	require.Equal(t, "Created,Watch", p.Take().String())
	require.False(t, p.Any())
	require.True(t, UrgentWatch.IsChange())
	require.False(t, (Startup | Timer | Retry | Watch).IsChange())
	require.True(t, (ReferenceChanged | Timer).CanLoop())
	require.False(t, (ReferenceChanged|SpecChanged).CanLoop() || Timer.CanLoop())
}
