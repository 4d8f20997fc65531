package testenv_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func (s *scene) class(patch string) string {
	s.create(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: s.ns}, Provisioner: "example.com/disk"}, patch)
	return `{"spec":{"storageClassName":"` + s.ns + `"}}`
}

func podTests() map[string]func(*scene) {
	return map[string]func(*scene){
		"each Pod and load balancer has a loopback address of its own": func(s *scene) {
			s.create(s.deployment())
			service := &corev1.Service{ObjectMeta: s.named("web")}
			s.set(service, testenv.RolloutHeld)
			s.create(service, `{"spec":{"type":"LoadBalancer","ports":[{"port":80}]}}`)
			require.Empty(s, live(s, service).Status.LoadBalancer.Ingress)
			s.set(service, testenv.RolloutComplete)
			addresses := sets.New(live(s, service).Status.LoadBalancer.Ingress[0].IP)
			for _, pod := range s.pods() {
				addresses.Insert(pod.Status.PodIP)
				live(s, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}})
			}
			require.Len(s, addresses, 5)
			for address := range addresses {
				require.True(s, netip.MustParseAddr(address).IsLoopback(), address)
			}
		},
		"a Pod that fails is replaced by one that runs": func(s *scene) {
			set := s.statefulSet()
			s.create(set)
			old := live(s, s.pod("db-1"))
			s.set(old, testenv.RolloutFailed)
			require.NotEqual(s, old.UID, live(s, s.pod("db-1")).UID)
			require.EqualValues(s, 3, live(s, set).Status.ReadyReplicas)
		},
		"a StatefulSet is stuck on an adopted Pod that lacks a volume": func(s *scene) {
			old, set := s.statefulSet(), s.statefulSet()
			old.Spec.VolumeClaimTemplates = nil
			s.create(old)
			s.delete(old, client.PropagationPolicy(metav1.DeletePropagationOrphan))
			s.create(set)
			s.image(set, "new")
			require.Zero(s, live(s, set).Status.UpdatedReplicas)
		},
		"a Pod's own setting comes before its workload's": func(s *scene) {
			set := s.statefulSet()
			s.create(set)
			s.set(s.pod("db-1"), testenv.RolloutComplete)
			s.set(set, testenv.RolloutCrashing)
			require.EqualValues(s, 1, live(s, set).Status.ReadyReplicas)
			require.Equal(s, "CrashLoopBackOff", live(s, s.pod("db-0")).Status.ContainerStatuses[0].State.Waiting.Reason)
			s.set(set, testenv.RolloutComplete)
			status := live(s, s.pod("db-0")).Status.ContainerStatuses[0]
			require.Equal(s, []any{true, int32(1)}, []any{status.Ready, status.RestartCount})
		},
		"a Pod waits for its claim and its readiness gate": func(s *scene) {
			pod := s.pod("a")
			s.create(pod, `{"spec":{"readinessGates":[{"conditionType":"example.com/in"}],"volumes":[{"name":"a","persistentVolumeClaim":{"claimName":"a"}}]}}`)
			require.Equal(s, corev1.PodReasonUnschedulable, live(s, pod).Status.Conditions[0].Reason)
			s.create(s.claim("a"))
			require.Equal(s, "ReadinessGatesNotReady", live(s, pod).Status.Conditions[3].Reason)
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: "example.com/in", Status: corev1.ConditionTrue})
			s.then(s.server.Client().Status().Update(s.Context(), pod))
			require.Equal(s, corev1.ConditionTrue, live(s, pod).Status.Conditions[3].Status)
		},
		"a claim waits for its first consumer, and outlasts it": func(s *scene) {
			claim := s.claim("a")
			s.create(claim, s.class(`{"volumeBindingMode":"WaitForFirstConsumer"}`))
			require.Equal(s, corev1.ClaimPending, live(s, claim).Status.Phase)
			pod := s.create(s.pod("a"), `{"spec":{"volumes":[{"name":"a","persistentVolumeClaim":{"claimName":"a"}}]}}`)
			s.delete(claim)
			require.Equal(s, corev1.ClaimBound, live(s, claim).Status.Phase)
			s.delete(pod)
			require.True(s, apierrors.IsNotFound(s.server.Client().Get(s.Context(), client.ObjectKeyFromObject(claim), claim)))
		},
		"an eviction honours the budget": func(s *scene) {
			set := s.create(s.statefulSet())
			s.create(s.budget(), `{"spec":{"maxUnavailable":1}}`)
			s.set(set, testenv.RolloutHeld)
			s.then(s.evict("db-0"))
			require.True(s, apierrors.IsTooManyRequests(s.evict("db-1")))
			s.set(set, testenv.RolloutComplete)
			s.then(s.evict("db-1"))
		},
		"too many Pods or claims are an error in their namespace alone, and none is made": func(s *scene) {
			const huge, limit = ":2147483647", " is 2147483647, and testenv runs at most 1000 Pods"
			wide, long, claims := s.job(), s.job(), s.statefulSet()
			long.Name, claims.Name, claims.Spec.Replicas = "long", "claims", new(int32(1000))
			for i := range 5 {
				claims.Spec.VolumeClaimTemplates = append(claims.Spec.VolumeClaimTemplates, *s.claim(fmt.Sprint("more", i)))
			}
			reasons := map[client.Object]string{claims: "ask for 6000 claims"}
			for obj, field := range map[client.Object]string{
				s.statefulSet(): "replicas", s.deployment(): "replicas", s.replicaSet(): "replicas", wide: "parallelism", long: "completions",
			} {
				require.NoError(s, json.Unmarshal([]byte(`{"spec":{"`+field+`"`+huge+`}}`), obj))
				reasons[obj] = "spec." + field + limit
			}
			for obj := range reasons {
				require.NoError(s, s.server.Client().Create(s.Context(), obj))
			}
			s.set(deployment("elsewhere", "a"), testenv.RolloutComplete)
			err := s.rollout(wide, testenv.RolloutComplete)
			for obj, reason := range reasons {
				require.Contains(s, fmt.Sprint(live(s, obj)), reason)
				require.ErrorContains(s, err, reason)
			}
			require.Empty(s, s.pods())
		},
		"a huge surge is no obstacle": func(s *scene) {
			d := s.deployment()
			s.create(d, `{"spec":{"strategy":{"rollingUpdate":{"maxSurge":"60000000000%"}}}}`)
			require.EqualValues(s, 4, live(s, d).Status.ReadyReplicas)
		},
		"a Pod that is refused shows in the status until it is accepted": func(s *scene) {
			var room atomic.Bool
			testenv.Admit(s, s.server, s.pod(""), func(*corev1.Pod) error {
				if !room.Load() {
					return errors.New("no room")
				}
				return nil
			}, testenv.AdmitOptions{})
			d, set := s.deployment(), s.replicaSet()
			s.create(d)
			require.Contains(s, live(s, d).Status.String(), "no room")
			s.create(set, `{"spec":{"replicas":1001}}`)
			s.patch(set, `{"spec":{"replicas":1}}`)
			require.Contains(s, live(s, set).Status.String(), "no room", "the earlier reason no longer holds")
			room.Store(true)
			s.rest()
			require.EqualValues(s, 4, live(s, d).Status.ReadyReplicas)
			require.Len(s, d.Status.Conditions, 2)
		},
		"a refused deletion of a Pod comes to rest": func(s *scene) {
			set := s.statefulSet()
			s.create(set)
			testenv.Admit(s, s.server, s.pod(""), func(*corev1.Pod) error { return errors.New("it leads") },
				testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Delete}})
			s.patch(set, `{"spec":{"replicas":1}}`)
			require.Contains(s, live(s, set).Status.String(), "it leads")
		},
		"Pods that a webhook takes from their workload are not made without end": func(s *scene) {
			testenv.Admit(s, s.server, s.pod(""), func(pod *corev1.Pod) error {
				pod.Labels = map[string]string{"injected": "true"}
				return nil
			}, testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Create}})
			set := s.replicaSet()
			s.create(set, `{"spec":{"replicas":25}}`)
			require.Contains(s, live(s, set).Status.String(), "no longer match")
			require.Len(s, s.pods(), 50)
		},
		"the Pods that a Job has left are no obstacle to the next": func(s *scene) {
			s.delete(s.create(s.job(), `{"spec":{"completions":50,"parallelism":50}}`))
			s.create(s.job())
			require.Len(s, s.pods(), 51)
		},
		"a workload whose Pods would end and be replaced without end is refused": func(s *scene) {
			d, set, replicas, daemons := s.deployment(), s.statefulSet(), s.replicaSet(), s.daemonSet()
			for _, obj := range []client.Object{d, set, replicas, daemons} {
				require.NoError(s, json.Unmarshal([]byte(`{"spec":{"template":{"spec":{"restartPolicy":"Never"}}}}`), obj))
				require.ErrorContains(s, s.server.Client().Create(s.Context(), obj, client.DryRunAll),
					`spec.template.spec.restartPolicy: Unsupported value: "Never": supported values: "Always"`)
			}
		},
		"a deleted Pod stops, though a finalizer keeps it": func(s *scene) {
			set, pod := s.statefulSet(), s.pod("db-1")
			s.create(set)
			s.patch(pod, `{"metadata":{"finalizers":["example.com/drain"]}}`)
			s.delete(pod)
			require.Equal(s, corev1.PodSucceeded, live(s, pod).Status.Phase)
			require.False(s, pod.Status.ContainerStatuses[0].Ready)
			require.EqualValues(s, 2, live(s, set).Status.ReadyReplicas)
			s.patch(pod, `{"metadata":{"finalizers":null}}`)
			require.EqualValues(s, 3, live(s, set).Status.ReadyReplicas)
		},
		"a Job's deleted Pod is neither a success nor a failure": func(s *scene) {
			job := s.job()
			s.set(job, testenv.RolloutHeld)
			s.create(job, `{"spec":{"template":{"metadata":{"finalizers":["example.com/drain"]}}}}`)
			s.patch(job, `{"spec":{"suspend":true}}`)
			require.Equal(s, corev1.PodFailed, s.pods()[0].Status.Phase)
			require.Zero(s, live(s, job).Status.Failed+job.Status.Succeeded)
		},
		"a database grows its claims, and keeps its Pods": func(s *scene) {
			s.class(`{"allowVolumeExpansion":true}`)
			sized := func(size string) *appsv1.StatefulSet {
				set := s.statefulSet()
				set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
				claim := &set.Spec.VolumeClaimTemplates[0].Spec
				claim.StorageClassName, claim.Resources.Requests[corev1.ResourceStorage] = &s.ns, resource.MustParse(size)
				return set
			}
			s.create(sized("1Gi"), `{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Delete"}}}`)
			leader, claim := s.pod("db-0"), s.claim("data-db-0")
			s.patch(leader, `{"metadata":{"labels":{"role":"leader"}}}`)
			s.patch(claim, `{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`)
			s.delete(sized("1Gi"), client.PropagationPolicy(metav1.DeletePropagationOrphan))
			set := sized("2Gi")
			s.create(set, `{"spec":{"replicas":4}}`)
			s.image(set, "b")
			s.delete(s.pod("db-1"))
			require.Equal(s, "leader", live(s, leader).Labels["role"])
			require.True(s, metav1.IsControlledBy(leader, set))
			require.Equal(s, []int32{4, 1}, []int32{live(s, set).Status.ReadyReplicas, set.Status.UpdatedReplicas})
			for _, name := range []string{"data-db-0", "data-db-3"} {
				require.Equal(s, "2Gi", live(s, s.claim(name)).Status.Capacity.Storage().String())
			}
		},
		"a namespace goes with its Pods and claims": func(s *scene) {
			s.create(s.statefulSet())
			s.create(s.job())
			ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
			s.delete(ns)
			require.True(s, apierrors.IsNotFound(s.server.Client().Get(s.Context(), client.ObjectKeyFromObject(ns), ns)))
		},
	}
}

func TestRolloutsAlone(t *testing.T) {
	t.Parallel()
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.Rollouts})
	c, ctx := srv.Client(), t.Context()
	t.Run("a StatefulSet that is made again gets new Pods, and no claim is bound", func(t *testing.T) {
		s := newScene(t, srv, srv.Namespace(t))
		s.delete(s.create(s.statefulSet()))
		s.create(s.statefulSet())
		require.EqualValues(t, 3, live(s, s.statefulSet()).Status.ReadyReplicas)
		require.Equal(t, corev1.ClaimPending, live(s, s.claim("data-db-0")).Status.Phase)
	})
	t.Run("a roll-out that nothing holds changes the status once", func(t *testing.T) {
		s := newScene(t, srv, srv.Namespace(t))
		set := s.statefulSet()
		s.create(set)
		events, err := c.Watch(ctx, &appsv1.StatefulSetList{}, client.InNamespace(s.ns), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: set.ResourceVersion}})
		require.NoError(t, err)
		defer events.Stop()
		require.EqualValues(t, 3, (<-events.ResultChan()).Object.(*appsv1.StatefulSet).Status.ReadyReplicas)
	})
}
