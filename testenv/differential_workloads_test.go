package testenv_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers"
	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers/workloads"
)

// Each scenario is played on the stand-ins first. After each of its writes,
// kube-controller-manager must come to the same objects.
func TestEachWorkloadAgreesWithACluster(t *testing.T) {
	p := startPair(t, testenv.AllControllers, "garbage-collector", "statefulset", "deployment", "replicaset", "daemonset", "job", "disruption")
	// The cluster has no node and no storage, so those two stand-ins run there too.
	node, err := controllers.New(t.Context(), p.cluster.Config(), controllers.Options{Options: workloads.Options{Pods: true, Claims: true}})
	require.NoError(t, err)
	stop := node.Start()
	defer func() { require.NoError(t, stop()) }()
	cached, err := cache.New(p.cluster.Config(), cache.Options{})
	require.NoError(t, err)
	testenv.Run(t, cached.Start)
	require.True(t, cached.WaitForCacheSync(t.Context()))

	play := func(t *testing.T, scenario func(*scene)) {
		var states [][]string
		ours := newScene(t, p.embedded, p.embedded.Namespace(t))
		settle := ours.rest
		ours.rest = func() {
			settle()
			states = append(states, ours.describe(p.embedded.Client()))
		}
		scenario(ours)

		theirs, step := newScene(t, p.cluster, p.cluster.Namespace(t)), 0
		theirs.rollout = func(obj client.Object, end testenv.Rollout) error {
			return node.Set(t.Context(), workloads.KeyOf(obj), workloads.Setting(end))
		}
		theirs.rest = func() {
			agreed := 0
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				if agreed++; !assert.Equal(t, states[step], theirs.describe(cached), "expected is the stand-ins', after write %d", step+1) {
					agreed = 0
				}
				assert.GreaterOrEqual(t, agreed, 4, "it must go no further")
			}, 90*time.Second, 100*time.Millisecond)
			step++
		}
		scenario(theirs)
	}
	// They wait for much of their time, so more run at once than t.Parallel would allow.
	var group errgroup.Group
	group.SetLimit(16)
	for name, scenario := range workloadScenarios() {
		group.Go(func() error {
			t.Run(name, func(t *testing.T) { play(t, scenario) })
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

var timeField = regexp.MustCompile(`,?"\w+":"\d{4}-\d\d-\d\dT[^"]+",?`)

// describe returns the namespace's objects, without what differs by chance.
func (s *scene) describe(c client.Reader) (lines []string) {
	masks := []string{s.ns, "<namespace>"}
	add := func(obj client.Object, name string, details ...any) {
		var owners []string
		for _, ref := range obj.GetOwnerReferences() {
			owners = append(owners, fmt.Sprint(ref.APIVersion, " ", ref.Kind, " ", ref.Name, " ", *ref.Controller, *ref.BlockOwnerDeletion))
		}
		text, err := json.Marshal(details)
		assert.NoError(s, err)
		lines = append(lines, fmt.Sprintf("%T %s deleting=%t labels=%v annotations=%v owners=%v %s",
			obj, name, obj.GetDeletionTimestamp() != nil, obj.GetLabels(), obj.GetAnnotations(), owners, timeField.ReplaceAll(text, []byte(" <time> "))))
	}
	for _, list := range []client.ObjectList{
		&corev1.PodList{}, &corev1.PersistentVolumeClaimList{}, &appsv1.ControllerRevisionList{}, &appsv1.StatefulSetList{},
		&appsv1.ReplicaSetList{}, &appsv1.DeploymentList{}, &appsv1.DaemonSetList{}, &batchv1.JobList{}, &policyv1.PodDisruptionBudgetList{},
	} {
		assert.NoError(s, c.List(s.Context(), list, client.InNamespace(s.ns)))
		assert.NoError(s, meta.EachListItem(list, func(item runtime.Object) error {
			switch o := item.(type) {
			case *corev1.Pod:
				name := o.Name
				if o.Labels[appsv1.StatefulSetPodNameLabel] == "" && o.GenerateName != "" {
					name = o.GenerateName + "*"
				}
				if hash := o.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" {
					masks = append(masks, hash, "<"+o.Spec.Containers[0].Image+">")
				}
				if uid := o.Labels[batchv1.ControllerUidLabel]; uid != "" {
					masks = append(masks, uid, "<UID>")
				}
				add(o, name, o.GenerateName, o.Spec.Hostname, o.Spec.Subdomain, o.Spec.Volumes, o.Spec.Containers[0].Image, o.Status.Phase)
			case *corev1.PersistentVolumeClaim:
				add(o, o.Name, o.Spec.Resources, o.Status.Phase)
			case *appsv1.ControllerRevision:
				if hash := o.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]; hash != "" {
					masks = append(masks, hash, fmt.Sprintf("<%d>", o.Revision))
				}
				add(o, o.Name, o.Revision, o.Data)
			case *appsv1.StatefulSet:
				add(o, o.Name, o.Status)
			case *appsv1.ReplicaSet:
				if hash := o.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" {
					masks = append(masks, hash, "<"+o.Spec.Template.Spec.Containers[0].Image+">")
				}
				o.Status.ObservedGeneration -= o.Generation // the steps of a roll-out differ
				add(o, o.Name, o.Spec.Replicas, o.Spec.Selector, o.Status)
			case *appsv1.Deployment:
				slices.SortFunc(o.Status.Conditions, func(a, b appsv1.DeploymentCondition) int { return cmp.Compare(a.Type, b.Type) })
				add(o, o.Name, o.Status)
			case *appsv1.DaemonSet:
				add(o, o.Name, o.Status)
			case *batchv1.Job:
				masks = append(masks, string(o.UID), "<UID>")
				add(o, o.Name, o.Status)
			case *policyv1.PodDisruptionBudget:
				add(o, o.Name, o.Status)
			}
			return nil
		}))
	}
	mask := strings.NewReplacer(masks...)
	for i := range lines {
		lines[i] = mask.Replace(lines[i])
	}
	slices.Sort(lines)
	return lines
}
