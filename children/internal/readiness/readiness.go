// Package readiness says whether an object can do its job at its present spec.
// The verdict depends on the object and its kind alone: on no clock and no request.
package readiness

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
)

// Result is the readiness of one version of an object.
type Result struct {
	Ready, Stalled bool
	Message        string
	// OldPods says that Pods of an earlier template may still run.
	OldPods bool
	// NeedsPod says that a claim may not become ready before a Pod uses it.
	NeedsPod bool
	// Panicked says that [Kind.Check] did.
	Panicked bool
}

func waiting(format string, args ...any) Result { return Result{Message: fmt.Sprintf(format, args...)} }

func stalled(format string, args ...any) Result {
	return Result{Stalled: true, Message: fmt.Sprintf(format, args...)}
}

func unseen(obj metav1.Object) Result {
	return waiting("its controller has yet to see generation %d", obj.GetGeneration())
}

// Kind judges the objects of one kind.
type Kind struct {
	schema.GroupKind
	// Declares is what the columns of a custom kind say of its status.
	Declares Declared
	// Check, if it is set, replaces the verdict on a status of the present generation.
	Check func(client.Object) Result
}

// Of judges obj, which is typed, unstructured or only metadata.
func (k Kind) Of(obj client.Object) Result {
	if obj.GetDeletionTimestamp() != nil {
		return waiting("it is being deleted")
	}
	r := Result{Ready: true}
	if _, partial := obj.(*metav1.PartialObjectMetadata); !partial {
		r = k.judge(obj)
	}
	if k.Check == nil {
		return r
	}
	own := k.check(obj)
	own.OldPods, own.NeedsPod = r.OldPods, r.NeedsPod // it may be content with a roll-out that is under way
	return own
}

func (k Kind) check(obj client.Object) (r Result) {
	if observed, _ := statusOf(obj).observed(k.Declares); observed != 0 && observed < obj.GetGeneration() {
		return unseen(obj)
	}
	defer func() {
		if v := recover(); v != nil {
			r = Result{Panicked: true, Stalled: true, Message: fmt.Sprint("its function in Options.Readiness panicked: ", v)}
		}
	}()
	return k.Check(obj)
}

func (k Kind) judge(obj client.Object) Result {
	switch k.String() {
	case "Deployment.apps":
		return as(obj, deployment)
	case "StatefulSet.apps":
		return as(obj, statefulSet)
	case "DaemonSet.apps":
		return as(obj, daemonSet)
	case "ReplicaSet.apps":
		return as(obj, replicaSet)
	case "ReplicationController":
		return as(obj, replicationController)
	case "Job.batch":
		return as(obj, job)
	case "CronJob.batch":
		return as(obj, cronJob)
	case "Pod":
		return as(obj, pod)
	case "Service":
		return as(obj, service)
	case "PersistentVolumeClaim":
		return as(obj, claim)
	case "PersistentVolume":
		return as(obj, volume)
	case "VolumeAttachment.storage.k8s.io":
		return as(obj, attachment)
	case "CertificateSigningRequest.certificates.k8s.io":
		return as(obj, signingRequest)
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return statusOf(obj).definition()
	case "APIService.apiregistration.k8s.io":
		return statusOf(obj).needs("Available")
	case "PodCertificateRequest.certificates.k8s.io":
		return statusOf(obj).needs("Issued", "Denied", "Failed")
	case "StorageVersionMigration.storagemigration.k8s.io":
		return statusOf(obj).needs("Succeeded", "Failed")
	case "Node":
		return statusOf(obj).needs("Ready")
	}
	r := statusOf(obj).byConvention(obj, k.Declares)
	if !r.Ready { // it may be a workload
		contents, _ := intent.Contents(obj)
		spec, _ := intent.PodTemplate(contents)["spec"].(map[string]any)
		r.OldPods = spec["containers"] != nil
	}
	return r
}

// as calls judge with obj in its Go type. Only an unstructured one is converted.
func as[T any](obj client.Object, judge func(*T) Result) Result {
	if typed, ok := any(obj).(*T); ok {
		return judge(typed)
	}
	typed := new(T)
	contents, err := intent.Contents(obj)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(contents, typed)
	}
	if err != nil {
		return waiting("its status cannot be read: %v", err)
	}
	return judge(typed)
}
