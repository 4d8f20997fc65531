package readiness_test

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
)

// states has a line for each state of each kind: the verdict, and the object at generation 2.
// "Type=Status/Reason" stands for a condition.
func states() map[string]string {
	const replicated = `
		waiting+old | spec: {replicas: 2}
		waiting+old | spec: {replicas: 0}
		waiting+old | spec: {replicas: 2}, status: {observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}
		waiting+old | spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 1, availableReplicas: 1}
		waiting+old | spec: {replicas: 2, minReadySeconds: 9}, status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 1}
		waiting+old | spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3}
		waiting+old | spec: {replicas: 2}, status: {observedGeneration: 2, conditions: [ReplicaFailure=True/FailedCreate]}
		ready       | spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}
		ready       | spec: {replicas: 0}, status: {observedGeneration: 2}`
	const atOnce = "ready | status: {}"
	return map[string]string{
		"apps/v1 ReplicaSet":       replicated,
		"v1 ReplicationController": replicated,
		"apps/v1 Deployment": replicated + `
			waiting+old | status: {observedGeneration: 2, replicas: 1, availableReplicas: 1}
			waiting+old | status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1}
			waiting+old | spec: {paused: true}, status: {observedGeneration: 2, replicas: 1, availableReplicas: 1}
			ready       | spec: {paused: true}, status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1}
			stalled+old | status: {observedGeneration: 2, conditions: [Progressing=False/ProgressDeadlineExceeded]}
			waiting+old | status: {observedGeneration: 1, conditions: [Progressing=False/ProgressDeadlineExceeded]}`,
		"apps/v1 StatefulSet": replicated + `
			waiting+old | spec: {replicas: 3}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 2}
			waiting+old | spec: {replicas: 3, updateStrategy: {type: OnDelete}}
			waiting+old | spec: {replicas: 3, updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2}
			ready+old   | spec: {replicas: 3, updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3}
			ready       | spec: {replicas: 3, updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 3}
			waiting+old | spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3}
			ready+old   | spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 1}
			waiting+old | spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 2, currentRevision: a, updateRevision: a}
			ready+old   | spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 9}}}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 2, currentRevision: a, updateRevision: a}
			ready+old   | spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 9}}}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3}`,
		"apps/v1 DaemonSet": `
			waiting+old | status: {}
			ready       | status: {observedGeneration: 2}
			waiting+old | status: {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 1}
			waiting+old | status: {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 2}
			ready       | status: {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}
			waiting+old | spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 2}
			ready+old   | spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, numberAvailable: 2}`,
		"batch/v1 Job": `
			waiting | status: {}
			waiting | status: {active: 1, failed: 1}
			waiting | spec: {suspend: true}, status: {conditions: [Suspended=True]}
			waiting | status: {conditions: [SuccessCriteriaMet=True, Failed=False]}
			ready   | status: {conditions: [SuccessCriteriaMet=True, Complete=True]}
			stalled | status: {conditions: [FailureTarget=True]}
			stalled | status: {conditions: [Failed=True/DeadlineExceeded]}`,
		"batch/v1 CronJob": atOnce + `
			ready     | spec: {suspend: true}
			ready+old | status: {active: [{name: a}]}`,
		"v1 Pod": `
			waiting | status: {}
			waiting | status: {phase: Pending, conditions: [PodScheduled=False/Unschedulable]}
			waiting | status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}
			stalled | status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: InvalidImageName}}}]}
			stalled | status: {phase: Pending, initContainerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}
			stalled | status: {phase: Running, containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}
			waiting | status: {phase: Running, conditions: [Ready=False]}
			waiting | status: {phase: Running, observedGeneration: 1, conditions: [Ready=True]}
			ready   | status: {phase: Running, conditions: [Ready=True]}
			waiting | status: {phase: Unknown}
			ready   | status: {phase: Succeeded, conditions: [Ready=False]}
			stalled | status: {phase: Failed}`,
		"v1 Service": atOnce + `
			ready   | spec: {type: ExternalName}
			waiting | spec: {type: LoadBalancer, clusterIP: 10.0.0.1}
			ready   | spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: a.example.com}]}}`,
		"v1 PersistentVolumeClaim": `
			waiting+pod | status: {phase: Pending}
			waiting     | spec: {volumeName: a}, status: {phase: Pending}
			stalled     | status: {phase: Lost}
			ready       | spec: {resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 2048Mi}}
			ready       | spec: {resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 3Gi}}
			waiting     | spec: {resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 1Gi}}
			waiting+pod | spec: {resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 1Gi}, conditions: [FileSystemResizePending=True]}
			stalled     | spec: {resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 1Gi}, allocatedResources: {storage: 2Gi}, allocatedResourceStatuses: {storage: ControllerResizeInfeasible}}
			waiting     | spec: {resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 1Gi}, allocatedResources: {storage: 9Ti}, allocatedResourceStatuses: {storage: ControllerResizeInfeasible}}
			waiting     | status: {phase: Bound, modifyVolumeStatus: {status: InProgress}}
			waiting     | spec: {volumeAttributesClassName: b}, status: {phase: Bound, currentVolumeAttributesClassName: a}
			ready       | spec: {volumeAttributesClassName: b}, status: {phase: Bound, currentVolumeAttributesClassName: b}
			stalled     | spec: {volumeAttributesClassName: b}, status: {phase: Bound, modifyVolumeStatus: {status: Infeasible, targetVolumeAttributesClassName: b}}
			waiting     | spec: {volumeAttributesClassName: c}, status: {phase: Bound, modifyVolumeStatus: {status: Infeasible, targetVolumeAttributesClassName: b}}
			ready       | spec: {volumeAttributesClassName: a}, status: {phase: Bound, currentVolumeAttributesClassName: a, modifyVolumeStatus: {status: Infeasible, targetVolumeAttributesClassName: b}}`,
		"v1 PersistentVolume": `
			ready   | status: {phase: Pending}
			ready   | status: {phase: Available}
			ready   | status: {phase: Bound}
			waiting | status: {phase: Released}
			stalled | status: {phase: Failed}`,
		"v1 Node": `
			waiting | status: {}
			waiting | status: {conditions: [Ready=Unknown]}
			ready   | status: {conditions: [Ready=True]}`,
		"storage.k8s.io/v1 VolumeAttachment": `
			waiting | status: {}
			ready   | status: {attached: true}`,
		"certificates.k8s.io/v1 CertificateSigningRequest": `
			waiting | status: {conditions: [Approved=True]}
			ready   | status: {conditions: [Approved=True], certificate: YQ==}
			stalled | status: {conditions: [Approved=True, Failed=True]}
			stalled | status: {conditions: [Denied=True]}`,
		"certificates.k8s.io/v1 PodCertificateRequest": `
			waiting | status: {}
			ready   | status: {conditions: [Issued=True]}
			stalled | status: {conditions: [Failed=True]}
			stalled | status: {conditions: [Denied=True]}`,
		"storagemigration.k8s.io/v1 StorageVersionMigration": `
			waiting | status: {conditions: [Running=True]}
			ready   | status: {conditions: [Succeeded=True]}
			stalled | status: {conditions: [Failed=True]}`,
		"apiextensions.k8s.io/v1 CustomResourceDefinition": `
			waiting | status: {}
			waiting | status: {conditions: [NamesAccepted=True, Established=False/Installing]}
			ready   | status: {conditions: [NamesAccepted=True, Established=True]}
			stalled | status: {conditions: [NamesAccepted=False, Established=True]}`,
		"apiregistration.k8s.io/v1 APIService": `
			waiting | status: {conditions: [Available=False/MissingEndpoints]}
			ready   | status: {conditions: [Available=True]}`,
		"networking.k8s.io/v1 ServiceCIDR":                           atOnce + "\n waiting | status: {conditions: [Ready=False]}",
		"policy/v1 PodDisruptionBudget":                              atOnce + "\n waiting | status: {observedGeneration: 1} \n ready | status: {observedGeneration: 2, conditions: [DisruptionAllowed=False]}",
		"autoscaling/v2 HorizontalPodAutoscaler":                     atOnce + "\n ready | status: {conditions: [ScalingActive=False/FailedGetResourceMetric]}",
		"admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy":  atOnce + "\n waiting | status: {observedGeneration: 1}",
		"autoscaling/v1 HorizontalPodAutoscaler":                     atOnce,
		"networking.k8s.io/v1 Ingress":                               atOnce,
		"v1 Namespace":                                               atOnce,
		"v1 ResourceQuota":                                           atOnce,
		"flowcontrol.apiserver.k8s.io/v1 FlowSchema":                 atOnce,
		"flowcontrol.apiserver.k8s.io/v1 PriorityLevelConfiguration": atOnce,
		"resource.k8s.io/v1 ResourceClaim":                           atOnce, // it is allocated for a Pod
		"resource.k8s.io/v1 DeviceTaintRule":                         atOnce,
		"storage.k8s.io/v1 CSINode":                                  atOnce,
		"example.com/v1 Custom": atOnce + `
			ready       | status: text
			ready       | status: {observedGeneration: 2}
			ready       | status: {observedGeneration: "2"}
			ready       | status: {observedGeneration: 5f7c9}
			waiting     | status: {observedGeneration: "1"}
			waiting     | status: {observedGeneration: -1}
			waiting     | status: {observedGeneration: 0}
			waiting     | status: {observedGeneration: 7, conditions: [Ready=True]}
			ready       | status: {conditions: [3, {type: Ready, status: "True", observedGeneration: 2}]}
			waiting     | status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}
			waiting     | status: {observedGeneration: 2, conditions: [{type: Ready, status: "True", observedGeneration: 1}]}
			waiting     | status: {conditions: [{type: Stalled, status: "True", observedGeneration: 1}]}
			waiting     | status: {conditions: [Ready=Unknown]}
			waiting     | status: {conditions: [Ready=True, Reconciling=True]}
			stalled     | status: {conditions: [Ready=False, Stalled=True]}
			waiting     | status: {observedGeneration: 1, conditions: [Stalled=True]}
			waiting+old | spec: {template: {spec: {containers: [{}]}}}, status: {conditions: [Ready=False]}`,
	}
}

func parse(t *testing.T, kind, fields string) *unstructured.Unstructured {
	apiVersion, name, _ := strings.Cut(kind, " ")
	fields = regexp.MustCompile(`(\w+)=(True|False|Unknown)/?(\w*)`).ReplaceAllString(fields, `{type: $1, status: "$2", reason: "$3"}`)
	u := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{metadata: {generation: 2}, "+fields+"}"), &u.Object), fields)
	u.SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, name))
	return u
}

func verdict(r readiness.Result) string {
	text := map[[2]bool]string{{true, false}: "ready", {false, false}: "waiting", {false, true}: "stalled"}[[2]bool{r.Ready, r.Stalled}]
	if r.OldPods {
		text += "+old"
	}
	if r.NeedsPod {
		text += "+pod"
	}
	return text
}

func TestEachStateOfEachKindHasOneVerdictWhetherTypedOrNot(t *testing.T) {
	for name, lines := range states() {
		for line := range strings.Lines(strings.TrimSpace(lines)) {
			want, fields, _ := strings.Cut(line, "|")
			u := parse(t, name, fields)
			kind := readiness.Kind{GroupKind: u.GroupVersionKind().GroupKind()}
			got := kind.Of(u)
			assert.Equal(t, strings.TrimSpace(want), verdict(got), "%s %s", name, fields)
			assert.Equal(t, got.Ready, got.Message == "", "%s %s", name, fields)
			if typed, err := scheme.Scheme.New(u.GroupVersionKind()); err == nil {
				require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed))
				assert.Equal(t, got, kind.Of(typed.(client.Object)), "typed %s %s", name, fields)
			}
			u.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
			assert.Equal(t, "waiting", verdict(kind.Of(u)), "terminating %s %s", name, fields)
		}
	}
}

func TestTheTableHasEveryStableKindWithAStatus(t *testing.T) {
	table, stable := states(), regexp.MustCompile(`^v\d+$`)
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		_, hasStatus := goType.FieldByName("Status")
		stored := scheme.Scheme.Recognizes(gvk.GroupVersion().WithKind(gvk.Kind+"List")) && reflect.PointerTo(goType).Implements(reflect.TypeFor[client.Object]())
		if hasStatus && stored && stable.MatchString(gvk.Version) {
			name := gvk.GroupVersion().String() + " " + gvk.Kind
			assert.NotEmpty(t, table[name], name)
		}
	}
}

func TestAKindThatDeclaresReadyWaitsForItsController(t *testing.T) {
	const described = "Custom resource definition column (in JSONPath format): "
	columns := [][]metav1.TableColumnDefinition{
		{{Name: "Age"}, {Name: "Synced", Description: described + `.status.conditions[?(@.type=="Synced")].status`}},
		{{Name: "READY", Description: "The number of ready replicas"}},
		{{Name: "Status", Description: described + `.status.conditions[?(@.type == 'Ready')].reason`}},
	}
	for fields, want := range map[string][3]bool{
		"spec: {}":                              {true, false, false},
		"status: {replicas: 0, conditions: []}": {true, false, false},
		"status: {ready: false, id: a}":         {true, false, false},
		"status: {replicas: 1}":                 {true, true, false},
		"status: {conditions: [Issuing=True]}":  {true, true, false},
		"status: {conditions: [Ready=True]}":    {true, true, true},
	} {
		for i, c := range columns {
			assert.Equal(t, want[i], readiness.Kind{Declares: readiness.DeclaredBy(c)}.Of(parse(t, "a/v1 A", fields)).Ready, "%s with %v", fields, c)
		}
	}
}

func TestAKindIsNotReadyWhileItsReadyColumnSaysSo(t *testing.T) {
	const available = `.status.conditions[?(@.type=="Available")].status`
	for _, c := range []struct {
		path, fields string // a column with a description of its own has no path
		ready        bool
	}{
		{available, "status: {conditions: [Available=False]}", false},
		{available, "status: {conditions: [Progressing=True]}", false},
		{available, `status: {conditions: [{type: Available, status: "True", observedGeneration: 1}]}`, false},
		{available, "status: {conditions: [Available=True]}", true},
		{".status.readyReplicas", "spec: {replicas: 3}, status: {replicas: 3}", false},
		{".status.readyReplicas", "spec: {replicas: 3}, status: {replicas: 3, readyReplicas: 2}", false},
		{".status.readyReplicas", "spec: {replicas: 3}, status: {replicas: 3, readyReplicas: 3}", true},
		{".status.readyReplicas", "spec: {replicas: 0}, status: {replicas: 0}", true},
		{".status.nodes.ready", "status: {nodes: {all: 2, ready: 0}}", false},
		{".status.nodes.ready", "status: {nodes: {all: 2, ready: 2}}", true},
		{".status.nodes.ready", "status: {observedGeneration: 2, nodes: {all: 0, ready: 0}}, spec: {replicas: 0}", true},
		{".status.pods", "status: {pods: 1/3}", false},
		{".status.pods", "status: {pods: 3/3}", true},
		{".status.pods", "status: {pods: 0/0}", true},
		{".status.up", "status: {id: a}", false},
		{".status.up", `status: {up: "False"}`, false},
		{".status.up", "status: {up: true}", true},
		{".status.phase", "status: {phase: Running}", true},
		{".status.shards[0].ready", "status: {shards: [{ready: true}]}", true},
		{"", "spec: {replicas: 3}, status: {replicas: 3, readyReplicas: 0}", false},
		{"", "spec: {replicas: 0}, status: {replicas: 0, readyReplicas: 0}", true},
	} {
		column := metav1.TableColumnDefinition{Name: "Ready", Description: "Custom resource definition column (in JSONPath format): " + c.path}
		if c.path == "" {
			column.Description = "The number of ready Pods"
		}
		kind := readiness.Kind{Declares: readiness.DeclaredBy([]metav1.TableColumnDefinition{column})}
		assert.Equal(t, c.ready, kind.Of(parse(t, "a/v1 A", c.fields)).Ready, "%s with %s", c.fields, c.path)
	}
}

func TestACheckIsNotAskedAboutAStatusOfAnEarlierGeneration(t *testing.T) {
	always := readiness.Kind{Check: func(client.Object) readiness.Result { return readiness.Result{Ready: true} }}
	for status, want := range map[string]bool{
		`{}`:                        true,
		`{observedGeneration: 2}`:   true,
		`{observedGeneration: "1"}`: false,
		`{conditions: [{type: Ready, status: "False", observedGeneration: 2}]}`: true,
		`{conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`:  false,
	} {
		assert.Equal(t, want, always.Of(parse(t, "a/v1 A", "status: "+status)).Ready, status)
	}
}

func TestATypedWorkloadIsJudgedWithoutACopy(t *testing.T) {
	kind, ready := readiness.Kind{GroupKind: schema.GroupKind{Group: "apps", Kind: "Deployment"}}, false
	d := &appsv1.Deployment{Status: appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}}
	assert.LessOrEqual(t, testing.AllocsPerRun(10, func() { ready = kind.Of(d).Ready }), 1.0)
	assert.True(t, ready)
}
