package children_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
)

func TestACopyOfAChildIsAStranger(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	l := listOf(secret("a", "1"))
	e.apply(l)
	copies := []client.Object{
		duplicate(e, secret("a", ""), func(s *corev1.Secret) { s.Name = "with-reference" }),
		duplicate(e, secret("a", ""), func(s *corev1.Secret) { s.Name, s.OwnerReferences = "without", nil }),
		restore(e, secret("a", ""), server.Namespace(t)),
	}
	e.setManagedFields(copies[0], stored(e, secret("a", "")).ManagedFields)
	copies[0] = stored(e, copies[0])
	e.start()
	e.apply(l, unchanged)
	_, err := e.try(append(l, children.Child{Object: secret("with-reference", "1")}))
	require.ErrorIs(t, err, children.ErrNameTaken)
	require.ErrorIs(t, e.kids.Read(t.Context(), e.owner, secret("without", "")), children.ErrNameTaken)
	require.NoError(t, e.kids.Delete(t.Context(), e.owner))
	e.requireUntouched(copies...)
	assert.False(t, e.exists(secret("a", "")))
}

func TestChildrenRestoredIntoAnotherNamespaceBelongToTheOwnerThere(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &corev1.PersistentVolumeClaim{})
	l := func() list {
		return list{{Object: password("a"), Once: true}, {Object: claim("a", "1Gi")}, {Object: claim("kept", "1Gi"), Prune: children.PruneNever}}
	}
	e.apply(l())
	second, first := server.Namespace(t), stored(e, password("a"))
	restored := []client.Object{restore(e, first, second), restore(e, claim("a", "1Gi"), second), restore(e, claim("kept", "1Gi"), second)}
	e.start()
	e.apply(l(), unchanged, unchanged, unchanged)
	e.requireUntouched(restored...)

	e.Namespace = second
	e.owner = e.Create("another-name")
	_, err := e.try(l())
	require.ErrorIs(t, err, children.ErrNameTaken)
	e.owner = e.Create("shop")
	got := password("a")
	require.NoError(t, e.kids.Read(t.Context(), e.owner, got))
	assert.Equal(t, first.Data, got.Data)
	e.apply(l(), adopted, adopted, adopted)
	assert.Equal(t, first.Data, stored(e, password("a")).Data)
	assert.True(t, metav1.IsControlledBy(stored(e, password("a")), e.owner))
	e.requireRest(l())
	e.requireUntouched(first)
}

func TestAppliersOfTwoDomainsLeaveEachOthersChildren(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.opts.MatchLabels = map[string]string{"managed-by": e.Namespace}
	one, two := e.opts.Domain, "second."+e.opts.Domain
	for range 2 {
		for domain, name := range map[string]string{one: "a", two: "b"} {
			e.opts.Domain = domain
			e.start()
			assert.Len(t, e.apply(listOf(configMap(name))), 1)
		}
	}
	a, b := stored(e, configMap("a")), stored(e, configMap("b"))
	e.opts.Domain = two
	e.start()
	_, err := e.try(list{{Object: configMap("a"), Adopt: true}})
	require.ErrorIs(t, err, children.ErrNameTaken)
	require.NoError(t, e.kids.Delete(t.Context(), e.owner))
	e.requireUntouched(a)
	assert.False(t, e.exists(b))
}

func TestAdoptTakesAnotherOwnersChildOnlyOnceThatOwnerIsGone(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(list{{Object: configMap("a"), Prune: children.PruneNever}})
	theirs, l := stored(e, configMap("a")), list{{Object: configMap("a"), Adopt: true}}
	e.owner = e.Create("second")
	_, err := e.try(l)
	require.ErrorIs(t, err, children.ErrNameTaken)
	e.requireUntouched(theirs)

	e.Delete("shop")
	e.apply(l, adopted)
	e.requireRest(l)
}

func TestAUsersKeepSurvivesARestore(t *testing.T) {
	e := newEnv(t, &corev1.PersistentVolumeClaim{})
	l := list{{Object: claim("a", "1Gi"), Prune: children.PruneAlways}}
	e.apply(l)
	e.edit(claim("a", "1Gi"), fmt.Sprintf(`{"metadata":{"annotations":{"%s/prune":"never"}}}`, e.opts.Domain))
	e.start()
	e.apply(l)
	second := server.Namespace(t)
	restored := restore(e, claim("a", "1Gi"), second)
	e.Namespace = second
	e.owner = e.Create("shop")
	for range 2 {
		e.start()
		e.apply(l)
	}
	assert.Equal(t, "never", stored(e, restored).Annotations[e.opts.Domain+"/prune"])
	assert.Empty(t, stored(e, restored).OwnerReferences)
}
