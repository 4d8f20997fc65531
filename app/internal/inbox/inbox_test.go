package inbox

import (
	"context"
	"errors"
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
		`metadata: {resourceVersion: "11", generation: 2, finalizers: [f]}, spec: {type: A}, status: {conditions: [{type: X}]}`: 0,

		`metadata: {resourceVersion: "11", generation: 2, labels: {k: v}}, spec: {type: A}`:               MetadataChanged,
		`metadata: {resourceVersion: "11", generation: 2, annotations: {k: v}}, spec: {type: A}`:          MetadataChanged,
		`metadata: {resourceVersion: "11", generation: 2, ownerReferences: [{name: o}]}, spec: {type: A}`: MetadataChanged,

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
		require.Equal(t, tc.undone, statusUndone(object(t, "status: "+tc.expected), object(t, "status: "+tc.got)), "%+v", tc)
	}
}

func TestAnEventIsMatchedToOurWriteWhicheverComesFirst(t *testing.T) {
	at := func(version, status string) client.Object {
		u := object(t, "status: "+status)
		u.SetResourceVersion(version)
		return u
	}
	const another = WakeOn // an update gives this reason unless it is ours
	var b Inbox
	var got []Reason
	update := func(old, obj client.Object, why Reason) {
		b.Updated(Update{Old: old, New: obj, Why: why, UnlessOurs: another, LacksFinalizer: true, Enqueue: func(Reason) {
			got, b.reasons = append(got, b.reasons), 0
		}})
	}

	b.BeginRequest()
	update(at("1", `{a: 1}`), at("2", `{a: 2}`), 0)
	update(at("2", `{a: 2}`), at("3", `{b: 1}`), 0)
	require.Empty(t, got, "the reply will tell")
	b.EndRequest(Version{ResourceVersion: "3", Ours: true, Status: at("", `{b: 1}`)})
	require.Equal(t, []Reason{another}, got, "our own removal is no change")

	got = nil
	b.EndRequest(Version{ResourceVersion: "5", Ours: true, Status: at("", `{b: 1, c: 1}`)})
	update(at("3", `{b: 1}`), at("5", `{c: 1}`), 0)
	b.EndRequest(Version{ResourceVersion: "6", Ours: true, Status: at("", `{c: 1, d: 1}`)})
	update(at("5", `{c: 1}`), at("7", `{c: 1}`), 0)
	require.Equal(t, []Reason{StatusChanged, another | StatusChanged}, got, "a gap hides no removal")
	require.Nil(t, b.versions)

	got = nil
	b.EndRequest(Version{ResourceVersion: "9", Ours: true})
	update(at("8", `{}`), at("4", `{}`), Restored)
	update(at("4", `{}`), at("9", `{}`), 0)
	require.Equal(t, []Reason{Restored | another, another}, got, "a restored server reuses versions")

	got = nil
	b.EndRequest(Version{ResourceVersion: "10", HasFinalizer: true, Status: at("", `{a: 1}`)})
	update(at("9", `{}`), at("11", `{}`), 0)
	require.Equal(t, []Reason{another | StatusChanged | FinalizerRemoved}, got, "nor the removal of what only a live read has shown")

	got = nil
	b.BeginRequest()
	update(at("11", `{}`), at("12", `{}`), SpecChanged)
	require.Equal(t, []Reason{SpecChanged}, got, "a change that cannot be ours does not wait")

	for range 2 * maxVersions {
		b.EndRequest(Version{ResourceVersion: "20", Ours: true})
	}
	require.Len(t, b.versions, maxVersions)
}

func TestReasonsAreTakenOnceAndNamed(t *testing.T) {
	var b Inbox
	b.Add(Created)
	b.Add(Watch)
	require.Equal(t, "Created,Watch", b.Take().String())
	require.True(t, b.Empty())
	require.True(t, Watch.IsChange())
	require.False(t, (Startup | Resync | Timer | Retry).IsChange())
	require.True(t, (ReferenceChanged | Watch | Timer).CanLoop())
	require.False(t, (ReferenceChanged|SpecChanged).CanLoop() || Timer.CanLoop() || Watch.CanLoop())
}

func TestAStopEndsOrPreventsOnlyTheHookThatItNames(t *testing.T) {
	var b Inbox
	deleted := errors.New("deleted")
	ctx, cancel := context.WithCancelCause(t.Context())
	apply, cleanup := Hook{UID: "a", IsCleanup: false, Cancel: cancel}, Hook{UID: "a", IsCleanup: true, Cancel: cancel}
	require.True(t, b.BeginHook(cleanup))
	b.SetStop(Stop{UID: "b", Apply: deleted, Cleanup: deleted, LeftCache: true})
	b.SetStop(Stop{UID: "a", Apply: errors.New("canceled")})
	require.NoError(t, ctx.Err())
	b.SetStop(Stop{UID: "a", Apply: deleted, Cleanup: deleted, LeftCache: true})
	require.Equal(t, deleted, context.Cause(ctx))
	b.EndHook()

	require.False(t, b.BeginHook(cleanup))
	_, left := b.AllowCleanupOutsideCache()
	require.True(t, left && b.BeginHook(cleanup))
	require.False(t, b.BeginHook(apply))
}
