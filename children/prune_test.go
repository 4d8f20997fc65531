package children_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestNothingIsDeletedOnTheWordOfAStaleOwner(t *testing.T) {
	for name, change := range map[string]func(*env){
		"spec":     func(e *env) { e.Patch("shop", `{"spec":{"size":2}}`) },
		"label":    func(e *env) { e.Patch("shop", `{"metadata":{"labels":{"tier":"gold"}}}`) },
		"status":   func(e *env) { e.Patch("shop", `{"status":{"phase":"Up"}}`) },
		"replaced": func(e *env) { e.Replace("shop", cleanUp) },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, &corev1.ConfigMap{}, &corev1.Secret{})
			e.addFinalizer()
			stale, far := e.owner, server.Namespace(t)
			fixed := func(v string) children.Child {
				c := in(far, configMap("fixed", "k", v))
				c.Immutable = new(true)
				return children.Child{Object: c, Recreate: true}
			}
			change(e)
			e.owner = e.Get("shop")
			token := in(far, password("a"))
			e.apply(list{fixed("new"), {Object: token, Once: true, Prune: children.PruneAlways}})
			before := []client.Object{stored(e, token), stored(e, fixed("").Object)}

			current := e.owner
			e.owner = stale
			for _, l := range []list{nil, nil, {fixed("old")}} {
				state, _ := e.try(l)
				assert.False(t, state.Ready())
			}
			_, _ = e.kids.Prune(t.Context(), stale, nil)
			assert.Error(t, e.kids.Delete(t.Context(), stale))
			e.requireUntouched(before...)

			e.awaitRequeue()
			e.owner = current
			e.apply(nil, pruned, pruned)
			e.requireRequests(3)
		})
	}
}

func TestAnOwnerWhoseStatusKeepsChangingIsStillPruned(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("a")))
	for i, want := range []children.Action{waiting, pruned} {
		e.owner = e.Get("shop")
		e.Patch("shop", fmt.Sprintf(`{"status":{"count":%d}}`, i+1))
		e.apply(nil, want)
	}
}

func TestAStaleOwnerCreatesNothingThatWouldOutliveIt(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.addFinalizer()
	e.Delete("shop")
	far := in(server.Namespace(t), configMap("a"))
	_, err := e.try(listOf(far))
	require.ErrorContains(t, err, "its owner has been deleted")
	assert.False(t, e.exists(far))
}

func TestAChildThatIsToBeKeptLosesItsReference(t *testing.T) {
	e := newEnv(t, &corev1.PersistentVolumeClaim{}, &corev1.ConfigMap{})
	old := here(e, claim("old", "1Gi"))
	old.OwnerReferences, old.Spec.StorageClassName = e.ownerReference(), new("slow")
	require.NoError(t, server.Client().Create(t.Context(), old, client.FieldOwner("manager")))
	l := list{{Object: claim("listed", "1Gi")}, {Object: claim("always", "1Gi"), Prune: children.PruneAlways}, {Object: configMap("later")}, {Object: configMap("unlisted")}}
	e.apply(l)
	for _, child := range l {
		e.edit(child.Object, fmt.Sprintf(`{"metadata":{"annotations":{"%s/prune":"never"}}}`, e.opts.Domain))
	}
	e.start()

	refused := claim("old", "1Gi")
	refused.Spec.StorageClassName = new("fast")
	l[2].Stage, l[3] = 1, children.Child{Object: refused, Prune: children.PruneNever}
	_, err := e.try(l)
	require.Error(t, err, "neither that nor the stage may hold it up")
	all := []client.Object{old, l[0].Object, l[1].Object, l[2].Object, configMap("unlisted")}
	for _, obj := range all {
		assert.Empty(t, stored(e, obj).GetOwnerReferences(), obj.GetName())
	}

	l[2].Stage, l[3].Object = 0, claim("old", "1Gi")
	e.apply(l)
	e.requireRest(l)
	e.Delete("shop")
	require.NoError(t, server.Settle(t.Context()))
	for _, obj := range all {
		assert.True(t, e.exists(obj), obj.GetName())
	}
}

func TestWhatCannotBeMadeAgainIsPrunedOnlyOnRequest(t *testing.T) {
	e := newEnv(t, &corev1.PersistentVolume{}, &corev1.Secret{})
	e.addFinalizer()
	volume := volume(e.Namespace)
	far := in(server.Namespace(t), password("z"))
	e.apply(list{{Object: volume}, {Object: password("a"), Once: true}, {Object: password("b"), Once: true, Prune: children.PruneAlways}, {Object: far, Once: true}})
	assert.ElementsMatch(t, []children.Action{kept, pruned, kept, kept}, actions(e.apply(nil)))
	assert.False(t, e.exists(password("b")))
	e.requireRest(nil)

	require.NoError(t, e.kids.Delete(t.Context(), e.owner))
	assert.False(t, e.exists(far), "a password goes with its owner")
	assert.True(t, e.exists(volume))
}

func TestRecreateDeletesNoVolume(t *testing.T) {
	e := newEnv(t, &corev1.PersistentVolumeClaim{}, &appsv1.StatefulSet{})
	version := func(name string) list {
		c, set := claim("a", "1Gi"), statefulSet("a", "shop:1")
		c.Spec.StorageClassName, set.Spec.ServiceName = &name, name
		set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete"}
		return list{{Object: c, Recreate: true}, {Object: set, Recreate: true}}
	}
	e.apply(version("one"))
	state, _ := e.try(version("two"))
	for i, remedy := range []string{"PruneAlways", "KeepPods"} {
		_, immutable := errors.AsType[*children.ImmutableError](state[i].Err)
		assert.True(t, immutable)
		assert.ErrorContains(t, state[i].Err, remedy)
	}
	assert.True(t, e.exists(claim("a", "1Gi")))
}

func TestAChildThatNothingWouldDeleteIsRefused(t *testing.T) {
	e := newEnv(t, &rbacv1.ClusterRoleBinding{})
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: named(e.Namespace), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"}}
	_, err := e.try(listOf(binding))
	require.ErrorIs(t, err, children.ErrInvalid)
	assert.ErrorContains(t, err, "finalizer")
	e.requireRequests(0)
	e.apply(list{{Object: binding, Prune: children.PruneNever}}, created)
}

func TestConfigurationStaysWhileOldPodsMayNeedIt(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{}, &corev1.ConfigMap{}, &corev1.Service{})
	e.until(listOf(statefulSet("a", "shop:1"), configMap("config-1"), service("dropped")), children.State.Ready)
	next := statefulSet("a", "shop:2")
	require.NoError(t, server.SetRollout(t.Context(), here(e, next), testenv.RolloutHeld))
	l := listOf(next, configMap("config-2"))
	plan, err := e.kids.Plan(t.Context(), e.owner, l)
	require.NoError(t, err)
	assert.Equal(t, actions(e.apply(l, updated, created, pruned, kept)), actions(plan))
	e.catchUp()
	e.apply(l, unchanged, unchanged, kept)
	e.requireRequests(0)

	require.NoError(t, server.SetRollout(t.Context(), here(e, next), testenv.RolloutComplete))
	e.until(l, func(s children.State) bool { return s[2].Action == pruned })
}

func TestAChildCanGoBeforeTheOthersAreApplied(t *testing.T) {
	e := newEnv(t, &corev1.Service{})
	named := func(name string) list { return list{{Object: service(name), Prune: children.PruneFirst}} }
	e.apply(named("old"))
	e.apply(named("new"), created, pruned)
	assert.Equal(t, "delete", e.requests().Writes()[0].Verb)
}

func TestADeletionThatSomeoneKeepsUndoingIsSlowedDown(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("a")))
	again := stored(e, configMap("a"))
	again.UID, again.ResourceVersion = "", ""
	var err error
	deletions := -1
	for ; err == nil && deletions < 20; deletions++ {
		if _, err = e.try(nil); err == nil {
			create(e, again)
			e.awaitRequeue()
		}
	}
	require.ErrorIs(t, err, children.ErrContested)
	assert.GreaterOrEqual(t, deletions, 10)
}

func TestTheManagersDryRunHoldsForChildren(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("changed"), configMap("dropped"), configMap("held")))
	e.edit(configMap("held"), fmt.Sprintf(`{"metadata":{"annotations":{"%s/prune":"never"}}}`, e.opts.Domain))
	before := []client.Object{stored(e, configMap("changed")), stored(e, configMap("dropped")), stored(e, configMap("held"))}
	e.manager.Client = client.Options{DryRun: new(true), FieldOwner: "wrapped", Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}}
	e.start()
	e.apply(listOf(configMap("changed", "k", "v"), configMap("new")), updated, created, pruned, kept)
	_, err := e.kids.Prune(t.Context(), e.owner, nil)
	require.NoError(t, errors.Join(err, e.kids.Delete(t.Context(), e.owner)))
	assert.Empty(t, e.requests().Writes())
	e.requireUntouched(before...)
}

func TestTheManagersNamespacesHoldForChildren(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.addFinalizer()
	far := listOf(in(server.Namespace(t), configMap("a")))
	e.manager.Cache.DefaultNamespaces = map[string]cache.Config{e.Namespace: {}}
	for _, byObject := range []map[client.Object]cache.ByObject{nil, {&Shop{}: {}}} {
		e.manager.Cache.ByObject = byObject
		e.start()
		for _, r := range e.Counter.Requests().For("configmaps") {
			assert.Equal(t, e.Namespace, r.Namespace)
		}
		_, err := e.try(far)
		require.ErrorIs(t, err, children.ErrInvalid)
	}
	shard := manager.Options{Scheme: e.Other.Scheme(), Cache: e.manager.Cache}
	require.NoError(t, app.Shard(&shard, "shard=a", &Shop{}))
	e.manager.Cache, e.manager.NewCache = shard.Cache, shard.NewCache
	e.start()
	_, err := e.try(far)
	require.ErrorIs(t, err, children.ErrInvalid, "in a shard")

	e.opts.Namespaces = []string{corev1.NamespaceAll}
	e.start()
	e.apply(far, created)
}

func TestACleanUpCanRunAJobInAnotherNamespace(t *testing.T) {
	e := newEnv(t, &batchv1.Job{})
	e.addFinalizer()
	e.Delete("shop")
	e.owner = e.Get("shop")
	e.apply(listOf(in(server.Namespace(t), job("last-backup", "backup:1"))))
}

func TestAChildThatAUserKeepsIsNotRecreated(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{})
	set := statefulSet("a", "shop:1")
	l := list{{Object: set, Recreate: true, KeepPods: true}}
	e.apply(l)
	e.edit(set, fmt.Sprintf(`{"metadata":{"annotations":{"%s/prune":"never"}}}`, e.opts.Domain))
	e.catchUp()
	e.apply(l)
	set.Spec.ServiceName = "other"
	_, err := e.try(l)
	require.ErrorContains(t, err, "its prune annotation keeps it")
	assert.Equal(t, "never", stored(e, set).Annotations[e.opts.Domain+"/prune"])
	assert.Empty(t, stored(e, set).OwnerReferences)
}

func TestConfigurationStaysWithAReadinessOfOurOwn(t *testing.T) {
	opts := serverOptions()
	opts.Controllers = testenv.GarbageCollection
	e := prepareOn(t, testenv.NewWith(t, opts), &corev1.ConfigMap{}, &appsv1.Deployment{})
	e.opts.Readiness = map[client.Object]func(client.Object) children.Readiness{&appsv1.Deployment{}: func(o client.Object) children.Readiness {
		return children.Readiness{Ready: o.(*appsv1.Deployment).Status.AvailableReplicas > 0}
	}}
	e.start()
	e.apply(listOf(configMap("v1"), deployment("a", "shop:1")))
	l := listOf(configMap("v2"), deployment("a", "shop:2"))
	e.apply(l)
	require.True(t, e.exists(configMap("v1")))
	d := stored(e, deployment("a", ""))
	patch := fmt.Sprintf(`{"status":{"observedGeneration":%d,"replicas":3,"updatedReplicas":1,"readyReplicas":2,"availableReplicas":2}}`, d.Generation)
	require.NoError(t, e.Other.Status().Patch(t.Context(), d, client.RawPatch(types.MergePatchType, []byte(patch))))
	e.start()
	e.apply(l)
	assert.True(t, e.exists(configMap("v1")))
}

func TestAChildThatWasAppliedBeforeTheLibraryIsPruned(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.opts.MatchLabels = map[string]string{"managed-by": e.Namespace}
	ref := e.ownerReference()[0]
	old := corev1ac.ConfigMap("old", e.Namespace).WithLabels(e.opts.MatchLabels).WithOwnerReferences(
		metav1ac.OwnerReference().WithAPIVersion(ref.APIVersion).WithKind(ref.Kind).WithName(ref.Name).WithUID(ref.UID).WithController(true))
	require.NoError(t, server.Client().Apply(t.Context(), old, client.FieldOwner("shop")))
	e.start()
	e.apply(nil)
	assert.False(t, e.exists(configMap("old")))
}

func TestAStaleOwnerDeletesNothingOnItsSecondTry(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("a")))
	first := e.owner
	e.Patch("shop", `{"metadata":{"labels":{"a":"off"}}}`)
	second := e.Get("shop")
	e.owner = first
	e.apply(nil, waiting)
	e.Patch("shop", `{"metadata":{"labels":{"a":"on"}}}`)
	e.owner = second
	e.apply(nil)
	assert.True(t, e.exists(configMap("a")))
}

func TestAStaleOwnerGivesAKeptClaimNoReference(t *testing.T) {
	e := newEnv(t, &corev1.PersistentVolumeClaim{})
	e.apply(listOf(claim("a", "1Gi")))
	stale := e.owner
	e.Patch("shop", `{"spec":{"size":2}}`)
	e.owner = e.Get("shop")
	e.apply(list{{Object: claim("a", "1Gi"), Prune: children.PruneNever}})
	e.owner = stale
	_, _ = e.try(listOf(claim("a", "1Gi")))
	e.Delete("shop")
	require.NoError(t, server.Settle(t.Context()))
	assert.True(t, e.exists(claim("a", "1Gi")))
}

func TestAGeneratedValueThatLostItsFingerprintIsKept(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	e.apply(list{{Object: password("a"), Once: true}})
	e.apply(nil, kept)
	e.edit(password("a"), fmt.Sprintf(`{"metadata":{"annotations":{"%s/fingerprint":null}}}`, e.opts.Domain))
	e.start()
	e.apply(nil)
	assert.True(t, e.exists(password("a")))
}

func TestAnAdoptedGeneratedValueThatLostItsAnnotationsIsKept(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	create(e, password("a"))
	e.apply(list{{Object: password("a"), Once: true, Adopt: true}})
	e.apply(nil, kept)
	e.edit(password("a"), `{"metadata":{"annotations":null}}`)
	e.start()
	e.apply(nil)
	assert.True(t, e.exists(password("a")))
}

func TestAUsersKeepSurvivesATakeover(t *testing.T) {
	e := prepare(t, &corev1.PersistentVolumeClaim{})
	e.opts.FormerFieldManagers = []string{"manager"}
	old := here(e, claim("a", "1Gi"))
	old.OwnerReferences, old.Annotations = e.ownerReference(), map[string]string{e.opts.Domain + "/prune": "never"}
	require.NoError(t, server.Client().Create(t.Context(), old, client.FieldOwner("manager")))
	e.start()
	for range 2 {
		e.apply(listOf(claim("a", "1Gi")))
		e.start()
	}
	assert.Equal(t, "never", stored(e, old).Annotations[e.opts.Domain+"/prune"])
	assert.Empty(t, stored(e, old).OwnerReferences)
}
