package children_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// disks is a test of the StatefulSet db, on a server that binds and grows claims.
type disks struct {
	*env
	server *testenv.Server
	// refuseDeletion stops a growth just before it deletes the set.
	refuseDeletion atomic.Bool
	// noRights forbids the requests for claims and Pods, and forbidden counts them.
	noRights  atomic.Bool
	forbidden atomic.Int32
}

func expandable(ctx context.Context, c client.Client) error {
	return c.Create(ctx, &storagev1.StorageClass{ObjectMeta: named("disk"), Provisioner: "example.com/disk", AllowVolumeExpansion: new(true)})
}

func database(size string, replicas int32) *appsv1.StatefulSet {
	set, data := statefulSet("db", "shop:1"), claim("data", size)
	data.Spec.StorageClassName = new("disk")
	set.Spec.Replicas, set.Spec.VolumeClaimTemplates = &replicas, []corev1.PersistentVolumeClaim{*data}
	return set
}

func deletingClaims(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete"}
	return set
}

func pod(name string) *corev1.Pod { return &corev1.Pod{ObjectMeta: named(name)} }

func (e *disks) ready(l list) { e.t.Helper(); e.until(l, children.State.Ready) }

func (e *disks) settle() { e.t.Helper(); require.NoError(e.t, e.server.Settle(e.t.Context())) }

func (e *disks) rollout(obj client.Object, setting testenv.Rollout) {
	e.t.Helper()
	require.NoError(e.t, e.server.SetRollout(e.t.Context(), here(e.env, obj), setting))
}

// admit has a webhook change each StatefulSet.
func (e *disks) admit(change func(*appsv1.StatefulSetSpec)) {
	testenv.Admit(e.t, e.server, here(e.env, &appsv1.StatefulSet{}), func(set *appsv1.StatefulSet) error {
		change(&set.Spec)
		return nil
	}, testenv.AdmitOptions{})
}

// message applies l until the state says text.
func (e *disks) message(l list, text string) children.State {
	e.t.Helper()
	return e.until(l, func(s children.State) bool {
		require.False(e.t, s.Ready(), "it never said %q", text)
		return strings.Contains(s.Message(), text)
	})
}

// interrupt leaves a growth at the point where the set has gone.
func (e *disks) interrupt(l list) {
	e.t.Helper()
	e.settle()
	require.Equal(e.t, waiting, e.apply(l)[0].Action)
	e.settle()
	require.False(e.t, e.exists(database("1Gi", 0)))
	e.start()
}

func (e *disks) sets() []appsv1.StatefulSet {
	var all appsv1.StatefulSetList
	require.NoError(e.t, e.Other.List(e.t.Context(), &all, client.InNamespace(e.Namespace)))
	return all.Items
}

func (e *disks) podUIDs() (uids []types.UID) {
	var all corev1.PodList
	require.NoError(e.t, e.Other.List(e.t.Context(), &all, client.InNamespace(e.Namespace)))
	for _, p := range all.Items {
		uids = append(uids, p.UID)
	}
	return uids
}

func (e *disks) requireCapacity(size string, names ...string) {
	e.t.Helper()
	for _, name := range names {
		require.Equal(e.t, size, stored(e.env, claim(name, size)).Status.Capacity.Storage().String(), name)
	}
}

func (e *disks) claimStatus(name, status string) {
	e.t.Helper()
	require.NoError(e.t, e.Other.Status().Patch(e.t.Context(), here(e.env, claim(name, "1")), client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

// requireStalled shows that l fails for good, and that the server has stored no write.
func (e *disks) requireStalled(l list, cause string) {
	e.t.Helper()
	state, err := e.try(l)
	require.ErrorContains(e.t, err, cause)
	var permanent interface{ Permanent() bool }
	require.ErrorAs(e.t, err, &permanent)
	require.True(e.t, state.Stalled())
	for _, r := range e.requests().Writes() {
		require.GreaterOrEqual(e.t, r.Code, http.StatusBadRequest, r)
	}
}

func startDisks(t *testing.T, controllers testenv.Controllers) *testenv.Server {
	opts := serverOptions()
	opts.Controllers = controllers
	s := testenv.NewWith(t, opts)
	require.NoError(t, expandable(t.Context(), s.Client()))
	return s
}

func newDisks(t *testing.T, s *testenv.Server) *disks {
	e := &disks{env: prepareOn(t, s, &appsv1.StatefulSet{}, &corev1.ConfigMap{}), server: s}
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if e.noRights.Load() && (strings.Contains(r.URL.Path, "/persistentvolumeclaims") || strings.Contains(r.URL.Path, "/pods")) {
			e.forbidden.Add(1)
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
		}
		if r.Method == http.MethodDelete && e.refuseDeletion.Load() {
			return nil, errors.New("no deletion")
		}
		return next.RoundTrip(r)
	})
	e.start()
	return e
}

func TestVolumesGrow(t *testing.T) {
	t.Parallel()
	s := startDisks(t, testenv.AllControllers)
	run := func(name string, test func(*testing.T, *disks)) {
		t.Run(name, func(t *testing.T) { test(t, newDisks(t, s)) })
	}
	small, large := listOf(database("1Gi", 2)), listOf(database("2Gi", 2))

	run("with no Pod restarted, and then rest", func(t *testing.T, e *disks) {
		e.ready(listOf(database("1Gi", 3)))
		e.ready(small)
		e.settle()
		e.start()
		pods := e.podUIDs()
		var seen []children.Action
		var requests testenv.Requests
		for range 3 {
			state := e.apply(large)
			seen, requests = append(seen, state[0].Action), append(requests, e.requests()...)
			e.settle()
		}
		e.start()
		e.ready(large)
		t.Log(len(requests), "requests:", requests)
		assert.Len(t, slices.DeleteFunc(seen, func(a children.Action) bool { return a != recreated }), 1)
		assert.Len(t, requests.For("persistentvolumeclaims").Writes(), 3)
		assert.Len(t, requests.For("pods").Writes(), 2)
		assert.Len(t, slices.DeleteFunc(requests.For("statefulsets").Writes(), func(r testenv.Request) bool { return r.Code >= 400 }), 7)
		e.requireCapacity("2Gi", "data-db-0", "data-db-1", "data-db-2")
		assert.Equal(t, pods, e.podUIDs())
		assert.Len(t, stored(e.env, pod("db-0")).OwnerReferences, 1)
		require.Len(t, e.sets(), 1)
		assert.NotContains(t, e.sets()[0].Annotations, e.opts.Domain+"/growing")
		e.requireRest(large)
	})
	run("only for a larger size, and nothing else takes their rights", func(t *testing.T, e *disks) {
		e.noRights.Store(true)
		e.ready(small)
		uid := e.sets()[0].UID
		e.apply(listOf(database("1073741824", 2)))
		other := database("1Gi", 2)
		other.Spec.ServiceName = "other"
		e.requireStalled(listOf(other), "cannot be changed in place")
		e.requireStalled(listOf(database("1Mi", 2)), "cannot shrink")
		e.apply(list{{Object: database("2Gi", 2), HandOver: []string{"spec.volumeClaimTemplates"}}})
		assert.Equal(t, uid, e.sets()[0].UID)
		e.ready(list{{Object: other, Recreate: true, KeepPods: true}})
		assert.EqualValues(t, 1, e.forbidden.Load(), "only the first creation asks")
	})
	run("and keep what others wrote, across a restart", func(t *testing.T, e *disks) {
		version := func(size string) list {
			set := database(size, 1)
			if size == "1Gi" {
				set.Spec.MinReadySeconds = 5
			}
			return list{{Object: set, HandOver: []string{"spec.replicas"}}}
		}
		e.ready(version("1Gi"))
		e.edit(small[0].Object, `{"metadata":{"labels":{"team":"a"}},"spec":{"replicas":2,"template":{"metadata":{"annotations":{"restartedAt":"noon"}}}}}`)
		e.settle()
		pods := e.podUIDs()
		e.interrupt(version("2Gi"))
		e.ready(version("2Gi"))
		e.settle()
		set := e.sets()[0]
		assert.Equal(t, pods, e.podUIDs())
		assert.Equal(t, "a", set.Labels["team"])
		assert.Zero(t, set.Spec.MinReadySeconds, "a field that the list drops is still removed")
	})
	run("and are not ready before they have the capacity", func(_ *testing.T, e *disks) {
		e.ready(small)
		e.rollout(claim("data-db-1", "1"), testenv.RolloutHeld)
		e.message(large, "claim data-db-1: it has 1Gi of 2Gi")
		e.settle()
		e.start()
		e.message(large, "claim data-db-1: it has 1Gi of 2Gi")
		e.rollout(claim("data-db-1", "1"), testenv.RolloutComplete)
		e.awaitRequeue()
		e.ready(large)
	})
	run("but never shrink", func(t *testing.T, e *disks) {
		e.ready(large)
		for _, recreate := range []bool{false, true} {
			e.requireStalled(list{{Object: database("1Gi", 3), Recreate: recreate}}, "data cannot shrink from 2Gi to 1Gi")
			assert.Empty(t, e.requests().For("persistentvolumeclaims"), "that takes no right")
		}
	})
	run("all or none, if a class cannot expand", func(_ *testing.T, e *disks) {
		create(e.env, claim("data-db-1", "1Gi"))
		e.ready(small)
		for _, recreate := range []bool{false, true} {
			e.requireStalled(list{{Object: database("2Gi", 2), Recreate: recreate}}, "claim data-db-1 cannot be resized to 2Gi")
		}
	})
	run("not beside a change that is refused", func(_ *testing.T, e *disks) {
		e.ready(small)
		next := database("2Gi", 2)
		next.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = new("other")
		e.requireStalled(listOf(next), "cannot be changed in place")
	})
	run("before Recreate changes another field", func(t *testing.T, e *disks) {
		e.ready(small)
		e.rollout(claim("data-db-1", "1"), testenv.RolloutHeld)
		next := database("2Gi", 2)
		next.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
		l := list{{Object: next, Recreate: true, KeepPods: true}}
		e.message(l, "claim data-db-1")
		e.rollout(claim("data-db-1", "1"), testenv.RolloutComplete)
		e.ready(l)
		assert.Equal(t, appsv1.ParallelPodManagement, e.sets()[0].Spec.PodManagementPolicy)
	})
	run("not in a plan or a dry run", func(t *testing.T, e *disks) {
		e.ready(small)
		e.Counter.Reset()
		state, err := e.kids.Plan(t.Context(), e.owner, large)
		require.NoError(t, err)
		assert.Equal(t, recreated, state[0].Action)
		assert.Empty(t, e.requests().Writes())
		e.manager.Client.DryRun = new(true)
		e.start()
		e.apply(large, recreated)
		assert.Empty(t, e.requests().Writes())
	})
	run("not on the word of a stale or deleted owner", func(t *testing.T, e *disks) {
		e.addFinalizer()
		e.ready(small)
		e.Patch("shop", `{"spec":{"size":2}}`)
		assert.Contains(t, e.apply(large, waiting).Message(), "its owner has changed")
		e.Delete("shop")
		e.owner = e.Get("shop")
		e.apply(large)
		e.settle()
		e.requireCapacity("1Gi", "data-db-0")
		assert.Len(t, e.sets(), 1)
	})
	run("and leave larger claims and those of other sets", func(_ *testing.T, e *disks) {
		for name, size := range map[string]string{"data-db-1-0": "1Gi", "data-db-01": "1Gi", "data-db-7": "1Gi", "data-db-6": "5Gi"} {
			c := claim(name, size)
			if c.Spec.StorageClassName = new("disk"); name == "data-db-7" {
				c.Labels = map[string]string{"app": "other"}
			}
			create(e.env, c)
		}
		version := func(size string) list {
			set := database(size, 2)
			set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5}
			return listOf(set)
		}
		e.ready(version("1Gi"))
		e.ready(version("2Gi"))
		e.requireCapacity("2Gi", "data-db-5")
		e.requireCapacity("5Gi", "data-db-6")
		e.requireCapacity("1Gi", "data-db-1-0", "data-db-01", "data-db-7")
	})
	run("once they are bound", func(_ *testing.T, e *disks) {
		late := claim("data-db-2", "1Gi")
		late.Spec.StorageClassName = new("disk")
		e.rollout(late, testenv.RolloutHeld)
		create(e.env, late)
		e.ready(small)
		e.ready(large)
		e.requireRest(large)
		e.message(listOf(database("2Gi", 3)), "claim data-db-2: it is not bound")
		e.rollout(late, testenv.RolloutComplete)
		e.ready(listOf(database("2Gi", 3)))
		e.requireCapacity("2Gi", "data-db-2")
	})
	run("and still go with their set", func(t *testing.T, e *disks) {
		e.ready(listOf(deletingClaims(database("1Gi", 2))))
		e.ready(listOf(deletingClaims(database("1Gi", 1))))
		e.ready(listOf(deletingClaims(database("2Gi", 1))))
		e.settle()
		e.requireCapacity("2Gi", "data-db-0", "data-db-1")
		e.apply(nil)
		e.settle()
		assert.False(t, e.exists(claim("data-db-0", "1")))
		assert.False(t, e.exists(claim("data-db-1", "1")))
	})
	run("once no partition holds Pods back", func(_ *testing.T, e *disks) { e.waitsForAPartition() })
	for name, end := range map[string]func(*disks){
		"owner is deleted":    func(e *disks) { e.Delete("shop") },
		"set leaves the list": func(e *disks) { e.apply(nil) },
	} {
		run("and leave no Pod if the "+name, func(t *testing.T, e *disks) {
			e.ready(small)
			e.interrupt(large)
			end(e)
			e.settle()
			assert.Empty(t, e.podUIDs())
			assert.Empty(t, e.sets())
		})
	}
	run("while nothing that they need is pruned", func(t *testing.T, e *disks) {
		e.ready(listOf(database("1Gi", 2), configMap("old")))
		e.interrupt(large)
		assert.True(t, e.exists(configMap("old")))
		_, err := e.kids.Prune(t.Context(), e.owner, large)
		require.NoError(t, err)
		e.settle()
		assert.Len(t, e.podUIDs(), 2)
	})
	run("and the set comes back while its stage waits", func(t *testing.T, e *disks) {
		e.ready(small)
		e.interrupt(large)
		never := statefulSet("first", "shop:1")
		e.rollout(never, testenv.RolloutHeld)
		e.apply(list{{Object: never}, {Object: database("2Gi", 2), Stage: 1}}, created, waiting)
		assert.True(t, e.exists(large[0].Object))
	})
	run("in a detached set, which Delete still takes with its Pods", func(t *testing.T, e *disks) {
		e.addFinalizer()
		detached := func(size string) list { return list{{Object: database(size, 2), Detached: true}} }
		e.ready(detached("1Gi"))
		e.ready(detached("2Gi"))
		assert.Empty(t, e.sets()[0].OwnerReferences)
		e.interrupt(detached("3Gi"))
		require.NoError(t, e.kids.Delete(t.Context(), e.owner))
		e.settle()
		assert.Empty(t, e.podUIDs())
	})
	run("while a roll-out is held", func(t *testing.T, e *disks) {
		version := func(size, image string) list {
			set := database(size, 2)
			set.Spec.Template.Spec.Containers[0].Image = image
			return list{{Object: set, Rollout: children.RolloutHeld}}
		}
		e.ready(version("1Gi", "shop:1"))
		pods := e.podUIDs()
		for _, size := range []string{"2Gi", "3Gi"} { // the hold begins with the first growth, and outlasts the second
			e.message(version(size, "shop:2"), "its roll-out is held")
			e.settle()
			e.requireCapacity(size, "data-db-0", "data-db-1")
		}
		assert.Equal(t, pods, e.podUIDs())
		e.requireRest(version("3Gi", "shop:2"))
	})
	run("or leave nothing behind if the size is taken back", func(t *testing.T, e *disks) {
		e.ready(small)
		pods := e.podUIDs()
		e.refuseDeletion.Store(true)
		_, err := e.try(large)
		require.ErrorContains(t, err, "no deletion")
		e.refuseDeletion.Store(false)
		e.ready(small)
		e.settle()
		assert.Len(t, e.sets(), 1)
		assert.Equal(t, pods, e.podUIDs())
	})
	run("but Pods that are kept cannot gain one", func(_ *testing.T, e *disks) {
		e.ready(listOf(statefulSet("db", "shop:1")))
		e.requireStalled(list{{Object: database("1Gi", 2), Recreate: true, KeepPods: true}}, "drop KeepPods")
		e.ready(list{{Object: database("1Gi", 2), Recreate: true}})
	})
	run("under a new set that finds smaller ones", func(_ *testing.T, e *disks) {
		e.ready(small)
		e.apply(nil)
		e.settle()
		e.rollout(claim("data-db-1", "1"), testenv.RolloutHeld)
		e.message(large, "claim data-db-1: it has 1Gi of 2Gi")
		e.remove(large[0].Object) // now the claim has the size, but not the capacity
		e.settle()
		e.start()
		e.apply(large, created)
		scaled := listOf(database("2Gi", 3))
		e.apply(scaled, updated)
		e.settle()
		e.start()
		e.message(scaled, "claim data-db-1: it has 1Gi of 2Gi")
		e.rollout(claim("data-db-1", "1"), testenv.RolloutComplete)
		e.ready(scaled)
		e.requireCapacity("2Gi", "data-db-0", "data-db-1")
		e.requireRest(scaled)
	})
	run("though a second replica has not seen the placeholder", func(t *testing.T, e *disks) {
		e.ready(small)
		e.edit(small[0].Object, `{"spec":{"template":{"metadata":{"annotations":{"restartedAt":"noon"}}}}}`)
		e.settle()
		e.start()
		pods, second := e.podUIDs(), e.kids
		e.stop = nil // it runs on
		e.start()
		release := e.holdEvents()
		e.apply(large, waiting)
		e.settle()
		_, err := second.Apply(t.Context(), e.owner, large)
		require.NoError(t, err)
		release()
		e.ready(large)
		assert.Equal(t, pods, e.podUIDs())
	})
	run("after a restore into another namespace", func(t *testing.T, e *disks) {
		e.ready(small)
		e.interrupt(large)
		backup := e.sets()[0]
		e.remove(&backup)
		e.settle()
		backup.ObjectMeta = metav1.ObjectMeta{Name: backup.Name, Labels: backup.Labels, Annotations: backup.Annotations}
		for key, value := range backup.Annotations {
			backup.Annotations[key] = strings.NewReplacer(e.Namespace+"/", "elsewhere/", e.Namespace+`"`, `elsewhere"`).Replace(value)
		}
		create(e.env, &backup)
		e.start()
		e.ready(large)
		require.Len(t, e.sets(), 1)
		assert.True(t, metav1.IsControlledBy(&e.sets()[0], e.owner))
		e.ready(listOf(database("3Gi", 2)))
	})
	for _, size := range []string{"1Gi", "5Gi"} {
		run("not if a webhook turns "+size+" into the size that they have", func(_ *testing.T, e *disks) {
			e.admit(func(set *appsv1.StatefulSetSpec) {
				set.VolumeClaimTemplates[0].Spec.Resources.Requests["storage"] = resource.MustParse("2Gi")
			})
			next := database(size, 2)
			e.ready(listOf(next))
			next.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
			e.apply(list{{Object: next, Recreate: true}}, recreated)
			e.ready(listOf(next))
			e.requireCapacity("2Gi", "data-db-0")
		})
	}
	run("only as far as a webhook lets them", func(_ *testing.T, e *disks) {
		e.ready(small)
		e.admit(func(set *appsv1.StatefulSetSpec) {
			if requests := set.VolumeClaimTemplates[0].Spec.Resources.Requests; requests.Storage().Value() > 2<<30 {
				requests["storage"] = resource.MustParse("2Gi")
			}
		})
		e.ready(listOf(database("5Gi", 2)))
		e.requireCapacity("2Gi", "data-db-0", "data-db-1")
	})
	run("not if a webhook would give the placeholder a Pod", func(_ *testing.T, e *disks) {
		e.admit(func(set *appsv1.StatefulSetSpec) { set.Replicas = new(max(*set.Replicas, 1)) })
		e.ready(small)
		e.requireStalled(large, "gives replicas to its placeholder")
	})
	run("not if a webhook would restart the Pods", func(_ *testing.T, e *disks) {
		e.ready(small)
		e.admit(func(set *appsv1.StatefulSetSpec) { set.Template.Annotations = map[string]string{"created": "now"} })
		e.requireStalled(large, "would restart its Pods")
	})
	run("after an adoption", func(_ *testing.T, e *disks) {
		create(e.env, database("1Gi", 2))
		e.settle()
		e.ready(list{{Object: database("2Gi", 2), Adopt: true}})
		e.requireCapacity("2Gi", "data-db-0", "data-db-1")
	})
	for _, kind := range []client.Object{&unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}} {
		run(fmt.Sprintf("if the kind is a %T", kind), func(_ *testing.T, e *disks) {
			kind.GetObjectKind().SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("StatefulSet"))
			e.opts.Kinds = []client.Object{kind}
			e.start()
			e.ready(small)
			e.settle()
			e.ready(large)
			e.requireCapacity("2Gi", "data-db-0", "data-db-1")
			e.requireRest(large)
		})
	}
}

func (e *disks) waitsForAPartition() {
	version := func(size, image string, partition int32) list {
		set := database(size, 2)
		set.Spec.Template.Spec.Containers[0].Image = image
		set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: "RollingUpdate", RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}}
		return listOf(set)
	}
	e.ready(version("1Gi", "shop:1", 1))
	e.ready(version("1Gi", "shop:2", 1))
	require.Contains(e.t, e.apply(version("2Gi", "shop:2", 1), waiting).Message(), "a partition holds Pods")
	for _, r := range e.requests().Writes() {
		require.GreaterOrEqual(e.t, r.Code, http.StatusBadRequest, r)
	}
	e.ready(version("2Gi", "shop:2", 0))
	e.requireCapacity("2Gi", "data-db-0", "data-db-1")
}

// The test plays the storage driver.
func TestVolumesGrowAsTheirDriverReports(t *testing.T) {
	t.Parallel()
	s := startDisks(t, testenv.GarbageCollection|testenv.Rollouts)
	run := func(name string, test func(*testing.T, *disks)) {
		t.Run(name, func(t *testing.T) {
			e := newDisks(t, s)
			e.ready(listOf(database("1Gi", 2)))
			e.ready(listOf(database("1Gi", 1)))
			for _, name := range []string{"data-db-0", "data-db-1"} {
				e.claimStatus(name, `{"phase":"Bound","capacity":{"storage":"1Gi"}}`)
			}
			test(t, e)
		})
	}
	run("a file system waits for a Pod only if there is to be one", func(_ *testing.T, e *disks) {
		l := listOf(database("2Gi", 1))
		for _, name := range []string{"data-db-0", "data-db-1"} {
			e.claimStatus(name, `{"conditions":[{"type":"FileSystemResizePending","status":"True"}]}`)
		}
		e.message(l, "claim data-db-0: it has 1Gi of 2Gi, until its node resizes the file system")
		e.claimStatus("data-db-0", `{"capacity":{"storage":"2Gi"},"conditions":null}`)
		e.ready(l)
		e.requireRest(l)
	})
	run("an infeasible size stalls, and can be corrected", func(t *testing.T, e *disks) {
		e.message(listOf(database("900Gi", 1)), "1Gi of 900Gi")
		e.claimStatus("data-db-1", `{"allocatedResources":{"storage":"900Gi"},"allocatedResourceStatuses":{"storage":"ControllerResizeInfeasible"}}`)
		assert.True(t, e.message(listOf(database("900Gi", 1)), "claim data-db-1: it cannot grow").Stalled())
		e.requireStalled(listOf(database("1Gi", 1)), "status.capacity")
		assert.False(t, e.message(listOf(database("9Gi", 1)), "1Gi of 9Gi").Stalled())
		assert.Equal(t, "9Gi", stored(e.env, claim("data-db-1", "1")).Spec.Resources.Requests.Storage().String())
	})
}
