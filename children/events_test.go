package children_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
)

func sealed(value string) *corev1.ConfigMap {
	c := configMap("sealed", "k", value)
	c.Immutable = new(true)
	return c
}

func TestAChildThatIsRecreatedPrunedRepairedOrStalledGivesOneEvent(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	recorder := events.NewFakeRecorder(10)
	e.opts.Recorder = recorder
	e.start()
	requireEvent := func(reason, name string) {
		t.Helper()
		require.Len(t, recorder.Events, 1)
		assert.Contains(t, <-recorder.Events, reason+" ConfigMap "+e.Namespace+"/"+name+" ")
	}
	l := listOf(configMap("a", "k", "v"), sealed("1"))
	e.apply(l)
	e.edit(configMap("a"), `{"metadata":{"annotations":{"`+e.opts.Domain+`/child-identity":null}}}`)
	e.until(l, func(s children.State) bool { return s[0].Action != unchanged })
	require.Empty(t, recorder.Events, "neither for a creation nor for our marks")

	e.edit(configMap("a"), `{"data":{"k":"edited"}}`)
	e.untilAction(l, children.Repaired)
	requireEvent("Normal ChildRepaired", "a")
	_, err := e.kids.Plan(t.Context(), e.owner, l[1:])
	require.NoError(t, err)
	e.apply(l[1:])
	requireEvent("Normal ChildPruned", "a")
	for range 2 {
		for range 3 {
			_, err = e.try(listOf(sealed("2")))
			require.Error(t, err)
		}
		requireEvent("Warning ChildStalled", "sealed")
		e.apply(l[1:])
	}
	e.apply(list{{Object: sealed("2"), Recreate: true}})
	requireEvent("Normal ChildRecreated", "sealed")
	e.deleteChildren()
	assert.Empty(t, recorder.Events)
}

func TestTheServerHasAnEventForEachChild(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.opts.Recorder = nil
	e.start()
	e.apply(listOf(configMap("a"), configMap("b")))
	e.apply(nil)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var all eventsv1.EventList
		require.NoError(c, e.Other.List(t.Context(), &all, client.InNamespace(e.Namespace)))
		require.Len(c, all.Items, 2)
		assert.Equal(c, e.owner.UID, all.Items[0].Regarding.UID)
		assert.NotEqual(c, all.Items[0].Note, all.Items[1].Note)
	}, patience, patience/1000)
}
