package children_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
)

// awaitNextSecond lets managedFields tell a later write from the creation of obj.
func awaitNextSecond(t *testing.T, obj client.Object) {
	require.Eventually(t, func() bool { return time.Since(obj.GetCreationTimestamp().Time) > time.Second }, patience, 10*time.Millisecond)
}

// restoreAll replaces the owner and the objects with those of a backup.
func (e *env) restoreAll(objects ...client.Object) {
	e.t.Helper()
	for i, obj := range objects {
		objects[i] = stored(e, obj)
		e.remove(obj)
	}
	e.owner = e.Replace("shop")
	for _, obj := range objects {
		obj.SetUID("")
		obj.SetResourceVersion("")
		obj.SetOwnerReferences(nil)
		obj.SetManagedFields(nil)
		create(e, obj)
	}
	e.catchUp()
}

func TestAGeneratedValueRestartsItsWorkloadsWhenItChangesAndOnlyThen(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &appsv1.Deployment{})
	e.addFinalizer()
	marks, c := map[string]bool{}, login()
	restarts := func() int {
		l := list{c, restartsOn(password("a"))}
		e.apply(l)
		e.catchUp()
		e.requireRest(l)
		marks[e.restartMark()] = true
		return len(marks) - 1
	}
	assert.Equal(t, 0, restarts())
	e.edit(password("a"), `{"metadata":{"labels":{"a":"b"}}}`)
	e.catchUp()
	c.Detached = true
	assert.Equal(t, 0, restarts())

	awaitNextSecond(t, stored(e, password("a")))
	e.edit(password("a"), `{"stringData":{"password":"by-hand"}}`)
	e.catchUp()
	assert.Equal(t, 1, restarts(), "while the operator was down")
	e.edit(password("a"), `{"stringData":{"password":"again"}}`) // maybe within the same second
	e.until(list{c, restartsOn(password("a"))}, func(s children.State) bool { return s[1].Action == updated })
	assert.Equal(t, 2, restarts())

	c = rotated(c, "may")
	plan, err := e.kids.Plan(t.Context(), e.owner, list{c, restartsOn(password("a"))})
	require.NoError(t, err)
	assert.Equal(t, []children.Action{updated, updated}, actions(plan))
	broken := restartsOn(password("a"))
	broken.Object = deployment("a", "")
	_, err = e.try(list{c, broken})
	require.Error(t, err)
	e.start()
	assert.Equal(t, 3, restarts())
}

func TestNeitherOnceNorARestoreRestartsAWorkload(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &appsv1.Deployment{})
	s := secret("a", "1234")
	e.apply(list{{Object: s}, restartsOn(s)})
	before, l := e.restartMark(), list{{Object: s, Once: true}, restartsOn(s)}
	e.catchUp()
	e.apply(l)
	assert.Equal(t, before, e.restartMark())
	e.restoreAll(s, deployment("a", ""))
	e.apply(l, adopted, adopted)
	assert.Equal(t, before, e.restartMark())
}

func TestAValueThatIsHandedOverRestartsNothingUntilItIsChanged(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &corev1.ConfigMap{}, &appsv1.Deployment{})
	fresh := func() list {
		s, settings := password("a"), configMap("a", "id", rand.Text())
		workload := restartsOn(s)
		workload.RestartOn["settings"] = settings
		return list{workload, {Object: s, HandOver: []string{"data.password"}}, {Object: settings, HandOver: []string{"data.id"}}}
	}
	e.apply(fresh())
	e.apply(fresh(), unchanged, unchanged, unchanged)
	e.catchUp()
	e.apply(fresh(), unchanged, unchanged, unchanged)
	before := e.restartMark()
	e.edit(password("a"), `{"stringData":{"password":"by-hand"}}`)
	e.untilAction(fresh(), updated)
	assert.NotEqual(t, before, e.restartMark())
}

func TestADirectApplierSeesEachOfSeveralQuickEdits(t *testing.T) {
	e := prepare(t, &corev1.Secret{}, &appsv1.Deployment{})
	var err error
	e.kids, err = children.NewDirect(e.Config, e.Other.Scheme(), &Shop{}, e.opts)
	require.NoError(t, err)
	l, marks := list{login(), restartsOn(password("a"))}, map[string]bool{}
	e.apply(l)
	for range 4 {
		e.edit(password("a"), `{"stringData":{"password":"`+rand.Text()+`"}}`)
		e.apply(l)
		marks[e.restartMark()] = true
	}
	assert.Len(t, marks, 4)
}
