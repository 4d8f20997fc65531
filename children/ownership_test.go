package children_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestAStrangerIsNeverTouchedHoweverStaleTheCache(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("replaced"), configMap("given")))
	e.holdEvents()
	e.remove(configMap("replaced"))
	e.edit(configMap("given"), fmt.Sprintf(`{"metadata":{"ownerReferences":[
		{"apiVersion":"test.example.com/v1","kind":"Widget","name":"other","uid":%q,"controller":true}]}}`, e.Create("other").UID))
	strangers := []*corev1.ConfigMap{create(e, configMap("unseen")), create(e, configMap("replaced")), stored(e, configMap("given"))}

	state, err := e.try(listOf(configMap("unseen", "k", "v"), configMap("replaced", "k", "v"), configMap("given", "k", "v"), configMap("free")))
	require.ErrorIs(t, err, children.ErrNameTaken)
	assert.Equal(t, []children.Action{failed, failed, failed, created}, actions(state))
	assert.ErrorIs(t, e.kids.Read(t.Context(), e.owner, configMap("unseen")), children.ErrNameTaken)
	_, err = e.try(list{{Object: configMap("given"), Adopt: true}})
	assert.ErrorIs(t, err, children.ErrNameTaken, "it has a controller")
	e.apply(nil, pruned)
	require.NoError(t, e.kids.Delete(t.Context(), e.owner))
	for _, stranger := range strangers {
		assert.Equal(t, stranger.ResourceVersion, stored(e, stranger).ResourceVersion, stranger.Name)
	}
}

func TestPruningIsPinnedToTheVersionThatWasOurs(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("replaced"), configMap("kept"), configMap("gone")))
	e.holdEvents()
	e.remove(configMap("gone"))
	e.remove(configMap("replaced"))
	create(e, configMap("replaced"))
	e.edit(configMap("kept"), fmt.Sprintf(`{"metadata":{"annotations":{"%s/prune":"never"}}}`, e.opts.Domain))
	e.apply(nil, kept)
	assert.True(t, e.exists(configMap("replaced")))
	assert.True(t, e.exists(configMap("kept")))
}

func TestAnObjectWithOnlyACopyOfOurLabelIsAStranger(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("a")))
	copied := configMap("copied")
	copied.Labels = stored(e, configMap("a")).Labels
	create(e, copied)
	e.start()
	e.apply(listOf(configMap("a")), unchanged)
}

func TestChildrenRestoredFromABackupAreAdopted(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{}, &corev1.Secret{})
	e.addFinalizer()
	far := configMap("far", "k", "v")
	far.Namespace = server.Namespace(t)
	l := func(pairs ...string) list {
		return list{{Object: password("a"), Once: true}, {Object: configMap("a", pairs...)}, {Object: far}}
	}
	e.apply(l("k", "v", "old", "v"))
	token := stored(e, password("a"))
	backup := []client.Object{token.DeepCopy(), stored(e, configMap("a")), stored(e, far)}
	for _, obj := range backup {
		e.remove(obj)
	}
	e.owner = e.Replace("shop", cleanUp)
	for _, obj := range backup {
		obj.SetUID("")
		obj.SetResourceVersion("")
		obj.SetOwnerReferences(nil)
		obj.SetManagedFields(nil)
		create(e, obj)
	}
	e.start()
	e.apply(l("k", "v", "old", "v"), adopted, adopted, repaired)
	assert.Equal(t, token.Data, stored(e, token).Data)
	assert.True(t, metav1.IsControlledBy(stored(e, token), e.owner))
	e.requireRest(l("k", "v", "old", "v"))

	e.apply(l("k", "v"), unchanged, updated, unchanged)
	assert.Equal(t, map[string]string{"k": "v"}, stored(e, configMap("a")).Data, "the restore shared the dropped field")
}

func TestAdoptingAnotherObjectIsAChoice(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	create(e, configMap("a", "k", "old", "theirs", "v"))
	e.apply(list{{Object: configMap("a", "k", "new"), Adopt: true}}, adopted)
	assert.Equal(t, map[string]string{"k": "new", "theirs": "v"}, stored(e, configMap("a")).Data)
	e.requireRest(listOf(configMap("a", "k", "new")))
}

func TestChildrenWrittenWithCreateAreTakenOverUnchanged(t *testing.T) {
	e := prepare(t, &appsv1.StatefulSet{}, &corev1.Service{}, &corev1.Secret{}, &batchv1.Job{})
	e.opts.MatchLabels, e.opts.FormerFieldManagers = map[string]string{"managed-by": e.Namespace}, []string{"manager"}
	set, svc, token := statefulSet("a", "shop:1"), service("a"), password("a")
	for _, obj := range []client.Object{set, svc, token, job("a", "shop:1"), service("dropped")} {
		obj = here(e, obj)
		obj.SetLabels(e.opts.MatchLabels)
		obj.SetOwnerReferences(e.ownerReference())
		require.NoError(t, server.Client().Create(t.Context(), obj, client.FieldOwner("manager")))
	}
	before, address := stored(e, set), stored(e, svc).Spec
	e.catchUp()
	l := list{{Object: set}, {Object: svc}, {Object: password("a"), Once: true}, {Object: job("a", "shop:1")}}
	e.apply(l, updated, updated, repaired, updated, pruned)
	assert.EqualValues(t, 1, stored(e, job("a", "")).Generation)
	assert.Equal(t, before.Spec, stored(e, set).Spec)
	assert.Equal(t, before.Generation, stored(e, set).Generation)
	assert.Equal(t, address, stored(e, svc).Spec)
	assert.Equal(t, token.Data, stored(e, token).Data)
	assert.Equal(t, e.opts.MatchLabels, stored(e, token).Labels)
	e.requireRest(l)

	set.Spec.Template.Spec.Containers[0].Env = nil
	e.apply(l)
	assert.Empty(t, stored(e, set).Spec.Template.Spec.Containers[0].Env)
}

func TestACopyThatHasOnlyTheOwnersUIDAsALabelIsTakenOver(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.addFinalizer()
	old := configMap("a", "k", "v", "dropped", "v")
	old.Namespace, old.Labels = server.Namespace(t), map[string]string{e.opts.Domain + "/owner": string(e.owner.UID)}
	require.NoError(t, server.Client().Create(t.Context(), old, client.FieldOwner("shop")))
	e.start()
	want := configMap("a", "k", "v")
	want.Namespace = old.Namespace
	e.apply(listOf(want), updated)
	assert.Equal(t, want.Data, stored(e, want).Data)
	assert.Equal(t, old.UID, stored(e, want).UID)
}

func TestDeleteRemovesWhatNoReferenceCanThoughTheCacheIsBehind(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{}, custom("Global", "", nil))
	e.addFinalizer()
	near, far, global, staying := configMap("a"), configMap("a"), custom("Global", e.Namespace, nil), configMap("staying")
	far.Namespace = server.Namespace(t)
	behind := e.kids
	e.start()
	e.apply(append(listOf(near, far, global), children.Child{Object: staying, Prune: children.PruneNever}))
	assert.True(t, metav1.IsControlledBy(stored(e, near), e.owner))
	for _, obj := range []client.Object{far, global, staying} {
		assert.Empty(t, stored(e, obj).GetOwnerReferences())
	}
	e.remove(far)
	assert.Equal(t, client.ObjectKeyFromObject(e.owner), e.awaitRequeue().NamespacedName)
	e.apply(append(listOf(near, far, global), children.Child{Object: staying, Prune: children.PruneNever}), unchanged, created, unchanged, unchanged)

	require.NoError(t, behind.Delete(t.Context(), e.owner))
	assert.Equal(t, []bool{false, false, false, true}, []bool{e.exists(near), e.exists(far), e.exists(global), e.exists(staying)})
}

func TestAClusterScopedOwnerControlsChildrenAnywhere(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.ownerKind = custom("Global", "", nil)
	e.start()
	owner := create(e, custom("Global", e.Namespace, nil))
	_, err := e.kids.Apply(t.Context(), owner, listOf(configMap("a")))
	require.ErrorContains(t, err, "needs a namespace")
	_, err = e.kids.Apply(t.Context(), owner, listOf(here(e, configMap("a"))))
	require.NoError(t, err)
	assert.True(t, metav1.IsControlledBy(stored(e, configMap("a")), owner))
	e.remove(configMap("a"))
	assert.Equal(t, client.ObjectKeyFromObject(owner), e.awaitRequeue().NamespacedName)
}

func TestAnOrphaningDeletionKeepsTheChildren(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.addFinalizer()
	c := configMap("a")
	e.apply(listOf(c))
	orphaning := e.owner.DeepCopy()
	orphaning.Finalizers = []string{metav1.FinalizerOrphanDependents}
	require.NoError(t, e.kids.Delete(t.Context(), orphaning))

	require.NoError(t, e.Other.Delete(t.Context(), e.owner.DeepCopy(), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	e.catchUp()
	_, err := e.try(listOf(c)) // with a stale owner
	require.ErrorContains(t, err, "its owner has been deleted")
	require.NoError(t, e.kids.Delete(t.Context(), e.Get("shop")))
	assert.Empty(t, stored(e, c).OwnerReferences)
}

func TestPruningSparesStorageAndTakesAJobsPods(t *testing.T) {
	e := newEnv(t, &corev1.PersistentVolumeClaim{}, &batchv1.Job{})
	e.apply(list{{Object: job("a", "shop:1")}, {Object: claim("data", "1Gi")}, {Object: claim("scratch", "1Gi"), Prune: children.PruneAlways}})
	pod := e.dependent(job("a", ""), "batch/v1", "Job")
	e.apply(nil, pruned, kept, pruned)
	testenv.WaitGone(t, e.Other, here(e, pod))
	assert.True(t, e.exists(claim("data", "1Gi")))
	assert.False(t, e.exists(claim("scratch", "1Gi")))
	e.requireRest(nil)
}

func TestOnlyPruneDeletesAfterAFailure(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("a", "k", "v"), configMap("b")))
	_, err := e.try(listOf(create(e, configMap("theirs"))))
	require.Error(t, err)
	state, err := e.kids.Prune(t.Context(), e.owner, list{{Object: configMap("a"), KeepPods: true}}) // which Apply would refuse
	require.NoError(t, err)
	assert.Equal(t, []children.Action{pruned}, actions(state))
	assert.Equal(t, "v", stored(e, configMap("a")).Data["k"])
}

func TestARefusedWriteIsReportedWhateverItsCode(t *testing.T) {
	for _, code := range []int32{http.StatusNotFound, http.StatusConflict, http.StatusForbidden} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			e := newEnv(t, &corev1.ConfigMap{})
			e.apply(listOf(configMap("a")))
			testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.Method == http.MethodDelete { // Deny takes patches
					r = r.Clone(r.Context())
					r.Method = http.MethodPatch
				}
				return testfixture.Deny(code, "not today")(r, next)
			})
			e.start()
			for _, l := range []list{listOf(configMap("new")), listOf(configMap("a", "k", "v")), nil} {
				state, err := e.try(l)
				require.ErrorContains(t, err, "not today")
				assert.False(t, apierrors.IsNotFound(err))
				assert.Contains(t, state.Message(), "not today")
			}
			require.ErrorContains(t, e.kids.Delete(t.Context(), e.owner), "not today")
		})
	}
}
