package workloads

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// What one workload can have.
const (
	// maxPods is the most replicas, parallelism or completions.
	maxPods   = 1000
	maxClaims = 5000
	// maxStrays is the most Pods that were made for it, and have left it.
	maxStrays = 50
)

// Options says which objects are looked after.
type Options struct {
	// Workloads includes disruption budgets. Pods is the scheduler and the node.
	Workloads, Pods, Claims, LoadBalancers bool
	// Before131 is for a server that refuses a Job's condition SuccessCriteriaMet, which later ones require.
	Before131 bool
}

// Reads reports whether a world needs the objects of a kind.
func (o Options) Reads(kind schema.GroupKind) bool {
	switch kind.String() {
	case "Service":
		return o.LoadBalancers
	case "PersistentVolumeClaim", "StorageClass.storage.k8s.io":
		return o.Workloads || o.Claims
	case "Pod":
		return o.Workloads || o.Pods || o.Claims
	case "ReplicaSet.apps":
		return o.Workloads || o.Pods
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ControllerRevision.apps", "Job.batch", "PodDisruptionBudget.policy":
		return o.Workloads
	}
	return false
}

const stages = 5

// stageOf orders the kinds. Each is planned only when those that it counts are at
// rest, so a roll-out that nothing holds changes its workload's status once.
func (o Options) stageOf(kind string) (stage int, planned bool) {
	switch kind {
	case "Service":
		return 0, o.LoadBalancers
	case "PersistentVolumeClaim":
		return 0, o.Claims
	case "Pod":
		return 1, o.Pods
	case "PodDisruptionBudget": // It must see an evicted Pod go before another takes that name.
		return 2, o.Workloads
	case "ReplicaSet", "StatefulSet", "DaemonSet", "Job":
		return 3, o.Workloads
	case "Deployment":
		return 4, o.Workloads
	}
	return 0, false
}

// Verb is a kind of request.
type Verb int

// The verbs. All but Create are refused if the object has changed.
const (
	Create Verb = iota
	Update
	UpdateStatus
	Delete
	// DeleteNow ends a Pod's grace period.
	DeleteNow
	// Bind puts a Pod on the node.
	Bind
)

// Write is one request. Its object is not shared.
type Write struct {
	Verb   Verb
	Object client.Object
}

// Plan is the next step for one object.
type Plan struct {
	Subject Key
	// Confirm has the objects that must be read first. If one has changed, the plan is void.
	Confirm []Key
	Writes  []Write
	// Status is the subject with a new status, or nil. It is to be written if there
	// are no Writes, or if they fail.
	Status client.Object
	// Err says why the subject cannot be served.
	Err error
}

// planner makes one plan.
type planner struct {
	Plan
	world   *World
	subject client.Object
}

func (w *World) plan(obj client.Object) Plan {
	p := &planner{Plan: Plan{Subject: KeyOf(obj)}, world: w, subject: obj}
	next := obj.DeepCopyObject().(client.Object)
	switch o := next.(type) {
	case *corev1.Pod:
		p.pod(o)
	case *corev1.PersistentVolumeClaim:
		p.claim(o)
	case *corev1.Service:
		p.loadBalancer(o)
	case *policyv1.PodDisruptionBudget:
		p.budget(o)
	case *appsv1.ReplicaSet:
		p.replicaSet(o)
	case *appsv1.Deployment:
		p.deployment(o)
	case *appsv1.StatefulSet:
		p.statefulSet(o)
	case *appsv1.DaemonSet:
		p.daemonSet(o)
	case *batchv1.Job:
		p.job(o)
	}
	if !equality.Semantic.DeepEqual(obj, next) {
		p.Status = next
	}
	return p.Plan
}

func (p *planner) read(q query) []Key {
	p.world.readers.add(q, p.Subject)
	return slices.SortedFunc(maps.Keys(p.world.answers[q]), Key.compare)
}

func kindOf[T client.Object]() string { return reflect.TypeFor[T]().Elem().Name() }

// find asks about the subject's namespace. The objects are shared, and must not be changed.
func find[T client.Object](p *planner, by, value string) (found []T) {
	for _, k := range p.read(query{kindOf[T](), p.Subject.Namespace, by, value}) {
		found = append(found, p.world.objects[k].(T))
	}
	return found
}

// get returns nil if there is no such object.
func get[T client.Object](p *planner, namespace, name string) T {
	p.read(query{kindOf[T](), namespace, byName, name})
	obj, _ := p.world.objects[Key{kindOf[T](), namespace, name}].(T)
	return obj
}

// controller returns nil unless a T controls obj.
func controller[T client.Object](p *planner, obj client.Object) (none T) {
	if ref := controllerOf(obj); ref.Kind == kindOf[T]() {
		return get[T](p, obj.GetNamespace(), ref.Name)
	}
	return none
}

func (p *planner) write(verb Verb, obj client.Object) {
	p.Writes = append(p.Writes, Write{verb, obj.DeepCopyObject().(client.Object)})
}

// create waits while another object has that name. Nothing is made for a subject that has been deleted.
func (p *planner) create(obj client.Object) {
	if k := KeyOf(obj); len(p.read(query{k.Kind, k.Namespace, byName, k.Name})) == 0 {
		p.confirm(p.Subject)
		p.write(Create, obj)
	}
}

func (p *planner) confirm(k Key) {
	if !slices.Contains(p.Confirm, k) {
		p.Confirm = append(p.Confirm, k)
	}
}

// update writes a copy of obj, if change alters it.
func update[T client.Object](p *planner, obj T, change func(T)) {
	next := obj.DeepCopyObject().(T)
	change(next)
	if !equality.Semantic.DeepEqual(obj, next) {
		p.write(Update, next)
	}
}

// limit refuses a subject that asks for too many Pods.
func (p *planner) limit(field string, pods int32) {
	if pods > maxPods {
		p.Err = fmt.Errorf("spec.%s is %d, and testenv runs at most %d Pods for a workload; ask for fewer, or leave Rollouts out of Options.Controllers", field, pods, maxPods)
	}
}

// mayAct reports whether the plan can go on to change Pods: what it has read is not about to change.
func (p *planner) mayAct() bool { return len(p.Writes) == 0 && p.Err == nil && !deleting(p.subject) }

// failure returns the message of the condition ReplicaFailure, if the subject needs one.
func (p *planner) failure() (message string, failing bool) {
	for _, err := range []error{p.Err, p.world.failures[p.Subject]} {
		if err != nil {
			return err.Error(), true
		}
	}
	return "", false
}

const replicaFailure, failedCreate = "ReplicaFailure", "FailedCreate"

func deleting(obj client.Object) bool { return obj.GetDeletionTimestamp() != nil }

// keepTimes returns next, with each item that differs from an old one only in its times replaced by that.
func keepTimes[T any](old, next []T) []T {
	timeless := conversion.EqualitiesOrDie(func(_, _ metav1.Time) bool { return true })
	for i := range next {
		if j := slices.IndexFunc(old, func(o T) bool { return timeless.DeepEqual(o, next[i]) }); j >= 0 {
			next[i] = old[j]
		}
	}
	return next
}

func conditionStatus(is bool) corev1.ConditionStatus {
	if is {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func count[T any](items []T, is func(T) bool) int32 { return int32(len(filter(items, is))) }
