// Package workloads decides what a cluster's controllers and its one node do
// about workloads, Pods, claims, disruption budgets and load balancers. It makes
// no request.
//
// A [World] holds the objects. It notes what each plan has read, and an object is
// planned again when any of that changes.
package workloads

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Key names an object.
type Key struct{ Kind, Namespace, Name string }

// KeyOf returns the key of a typed object.
func KeyOf(obj client.Object) Key {
	return Key{reflect.TypeOf(obj).Elem().Name(), obj.GetNamespace(), obj.GetName()}
}

func (k Key) String() string { return k.Kind + " " + path.Join(k.Namespace, k.Name) }

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Revision turns a resourceVersion into a number. Both servers have one etcd, so
// those of different kinds can be compared.
func Revision(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64) // none counts as 0
	return n
}

// query is a question about the objects of one kind and namespace.
type query struct{ kind, namespace, by, value string }

const (
	byNothing    = ""
	byName       = "name"
	byController = "controller" // its UID, which is empty for an orphan
	byLabel      = "label"
	byClaim      = "claim"
	bySetting    = "setting"
)

// queriesFor returns the queries that find obj.
func queriesFor(obj client.Object) []query {
	k := KeyOf(obj)
	all := []query{{k.Kind, k.Namespace, byName, k.Name}, {k.Kind, k.Namespace, byController, string(controllerOf(obj).UID)}}
	if pod, ok := obj.(*corev1.Pod); ok {
		all = append(all, query{k.Kind, k.Namespace, byNothing, ""})
		for name, value := range pod.Labels {
			all = append(all, query{k.Kind, k.Namespace, byLabel, name + "=" + value})
		}
		for _, claim := range claimsOf(pod) {
			all = append(all, query{k.Kind, k.Namespace, byClaim, claim})
		}
	}
	return all
}

// controllerOf returns the zero value for an orphan.
func controllerOf(obj client.Object) metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		return *ref
	}
	return metav1.OwnerReference{}
}

// index is a set of keys for each query.
type index map[query]sets.Set[Key]

func (i index) add(q query, k Key) {
	if i[q] == nil {
		i[q] = sets.New[Key]()
	}
	i[q].Insert(k)
}

func (i index) remove(q query, k Key) {
	if i[q].Delete(k).Len() == 0 {
		delete(i, q)
	}
}

// World is the newest known version of each object. Calls that change it must not overlap with others.
type World struct {
	opts    Options
	objects map[Key]client.Object
	// gone has the objects that were removed, so that a late event cannot bring one back.
	gone sets.Set[types.UID]
	// answers has the objects that a query finds, and readers those whose plans have asked it.
	answers, readers index
	// stale has the objects that need a plan, for each stage.
	stale     [stages]sets.Set[Key]
	failures  map[Key]error
	settings  map[Key]Setting
	addresses map[string]Key
}

// NewWorld returns an empty world.
func NewWorld(opts Options) *World {
	w := &World{
		opts: opts, objects: map[Key]client.Object{}, gone: sets.New[types.UID](), answers: index{}, readers: index{},
		failures: map[Key]error{}, settings: map[Key]Setting{}, addresses: map[string]Key{},
	}
	for i := range w.stale {
		w.stale[i] = sets.New[Key]()
	}
	return w
}

// Get returns nil if there is no such object.
func (w *World) Get(k Key) client.Object { return w.objects[k] }

// Keys returns those of all objects.
func (w *World) Keys() []Key { return slices.Collect(maps.Keys(w.objects)) }

// Put enters obj, unless a newer version is known.
func (w *World) Put(obj client.Object) {
	k := KeyOf(obj)
	old := w.objects[k]
	if w.gone.Has(obj.GetUID()) || old != nil && Revision(old.GetResourceVersion()) >= Revision(obj.GetResourceVersion()) {
		return
	}
	if old != nil {
		w.unindex(old)
		if old.GetUID() != obj.GetUID() || old.GetGeneration() != obj.GetGeneration() {
			delete(w.failures, k)
		}
	}
	w.objects[k] = obj
	for _, q := range queriesFor(obj) {
		w.answers.add(q, k)
		w.wakeReaders(q)
	}
	w.wake(k)
	if pod, ok := obj.(*corev1.Pod); ok && pod.Status.Phase == corev1.PodFailed && w.settings[k] == Failed {
		delete(w.settings, k) // or each replacement of that name would fail too, without end
	}
}

// Remove enters that obj is gone.
func (w *World) Remove(obj client.Object) {
	k := KeyOf(obj)
	w.gone.Insert(obj.GetUID())
	if old := w.objects[k]; old != nil && old.GetUID() == obj.GetUID() {
		w.unindex(old)
		delete(w.objects, k)
		delete(w.failures, k)
	}
}

func (w *World) unindex(obj client.Object) {
	for _, q := range queriesFor(obj) {
		w.answers.remove(q, KeyOf(obj))
		w.wakeReaders(q)
	}
}

func (w *World) wakeReaders(q query) {
	for k := range w.readers[q] {
		w.wake(k)
	}
	delete(w.readers, q)
}

func (w *World) wake(k Key) {
	if stage, ok := w.opts.stageOf(k.Kind); ok {
		w.stale[stage].Insert(k)
	}
}

// Next returns the plans of the first stage that needs any. They can be carried out at the same time.
func (w *World) Next() (plans []Plan) {
	for i, keys := range w.stale {
		w.stale[i] = sets.New[Key]()
		for _, k := range slices.SortedFunc(maps.Keys(keys), Key.compare) {
			if obj := w.objects[k]; obj != nil {
				plans = append(plans, w.plan(obj))
			}
		}
		if len(plans) > 0 {
			break
		}
	}
	return plans
}

// Report enters how a plan ended. A workload's status shows the first failure
// since its spec changed, as later ones may differ in a generated name.
func (w *World) Report(k Key, err error) {
	switch failing := w.failures[k] != nil; {
	case err != nil && !failing && w.objects[k] != nil:
		w.failures[k] = err
		w.wake(k)
	case err == nil && failing:
		delete(w.failures, k)
		w.wake(k)
	}
}

// Failing reports whether the last plan of any object failed.
func (w *World) Failing() bool { return len(w.failures) > 0 }

// Failures joins the errors of those in a namespace.
func (w *World) Failures(namespace string) (err error) {
	for _, k := range slices.SortedFunc(maps.Keys(w.failures), Key.compare) {
		if k.Namespace == namespace {
			err = errors.Join(err, fmt.Errorf("%s: %w", k, w.failures[k]))
		}
	}
	return err
}

// Retry has those objects planned again.
func (w *World) Retry() {
	for k := range w.failures {
		w.wake(k)
	}
}

// address returns a loopback address that only k gets. It follows from the name,
// so it is the same in each run of a test.
func (w *World) address(k Key) string {
	for n := crc32.ChecksumIEEE([]byte(k.String())); ; n++ {
		address := fmt.Sprintf("127.%d.%d.%d", 1+n>>16%254, n>>8%256, 1+n%254)
		if holder, taken := w.addresses[address]; !taken || holder == k {
			w.addresses[address] = k
			return address
		}
	}
}
