package testenv_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
		"a namespace goes with its Pods and claims": func(s *scene) {
			s.create(s.statefulSet())
			s.create(s.job())
			ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
			s.delete(ns)
			require.True(s, apierrors.IsNotFound(s.server.Client().Get(s.Context(), client.ObjectKeyFromObject(ns), ns)))
		},
	}
}

// These make Settle fail, so they do not share their server.
func TestRolloutsAlone(t *testing.T) {
	t.Parallel()
	srv := testenv.NewWith(t, testenv.Options{Controllers: testenv.Rollouts})
	c, ctx := srv.Client(), t.Context()
	t.Run("too many Pods are an error, and none is made", func(t *testing.T) {
		s := newScene(t, srv, srv.Namespace(t))
		for obj, field := range map[client.Object]string{
			s.statefulSet(): "replicas", s.deployment(): "replicas", s.replicaSet(): "replicas", s.job(): "parallelism", s.job(): "completions",
		} {
			require.NoError(t, json.Unmarshal([]byte(`{"spec":{"`+field+`":2147483647}}`), obj))
			require.NoError(t, c.Create(ctx, obj))
			want := "spec." + field + " is 2147483647, and testenv runs at most 1000 Pods"
			require.ErrorContains(t, srv.Settle(ctx), want)
			require.Contains(t, fmt.Sprint(live(s, obj)), want)
			require.Empty(t, s.pods())
			s.delete(obj)
		}
	})
	t.Run("a Pod that is refused shows in the status until it is accepted", func(t *testing.T) {
		s := newScene(t, srv, srv.Namespace(t))
		remove := testenv.Admit(t, srv, s.pod(""), func(*corev1.Pod) error { return errors.New("no room") },
			testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Create}})
		d := s.deployment()
		require.NoError(t, c.Create(ctx, d))
		testenv.WaitFor(t, c, d, func(d *appsv1.Deployment) bool { return strings.Contains(d.Status.String(), "no room") })
		require.ErrorContains(t, srv.Settle(ctx), "no room")
		remove()
		testenv.WaitFor(t, c, d, func(d *appsv1.Deployment) bool { return d.Status.ReadyReplicas == 4 && len(d.Status.Conditions) == 2 })
	})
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
