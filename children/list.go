package children

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// item is a checked child. It holds no document, since those of a long list
// would not fit in memory together.
type item struct {
	Child
	target
	presence presence   // of its kind
	index    int        // in the list
	handOver [][]string // HandOver, split
	configs  map[string]config
	// restarts says that this is a Secret whose data restarts a workload. Revision is
	// set if this call gives it a new one.
	restarts bool
	revision string
	// stored is the version that its apply has left.
	stored *store.Version
	// wouldRoll says that a plan, or the end of a hold, would change this workload.
	wouldRoll bool
	// blocker is the child that this one waits for, if any.
	blocker *item
}

func (it *item) handsOver(path ...string) bool {
	return slices.ContainsFunc(it.handOver, func(p []string) bool { return len(p) <= len(path) && slices.Equal(p, path[:len(p)]) })
}

func (it *item) isJob() bool { return it.key.Kind == schema.GroupKind{Group: "batch", Kind: "Job"} }

func (it *item) waitingFor(other *item) Result {
	r := it.result()
	r.Action, r.Message = Waiting, "waiting for "+other.result().name()
	return r
}

// config is a value of RestartOn.
type config struct {
	listed *item // nil if it is no child
	// The Value is empty if it depends on the stored child.
	restart
}

// items are the children of a list, by key.
type items map[store.Key]*item

// inOrder puts lower stages first, and configuration before its workloads.
func (is items) inOrder() []*item {
	sorted := make([]*item, len(is))
	for _, it := range is {
		sorted[it.index] = it
	}
	slices.SortStableFunc(sorted, func(a, b *item) int {
		return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(min(len(a.RestartOn), 1), min(len(b.RestartOn), 1)))
	})
	return sorted
}

// listCheck finds the mistakes in an owner's list, before anything is written.
type listCheck struct {
	kinds kinds
	marks marks.Scheme
	owner client.Object
}

func (l listCheck) check(list []Child) (items, error) {
	all, err := l.locateAll(list)
	if err != nil {
		return nil, err
	}
	hashes := dataHashes{}
	for _, it := range all {
		if err := cmp.Or(l.checkOptions(it), l.findConfigs(it, all, hashes), checkContents(it)); err != nil {
			return nil, fmt.Errorf("%w: %s: %w", ErrInvalid, it.result().name(), err)
		}
	}
	return all, nil
}

func (l listCheck) locateAll(list []Child) (items, error) {
	all := make(items, len(list))
	for i, child := range list {
		it, err := l.newItem(child)
		if err != nil {
			return nil, fmt.Errorf("%w at index %d: %w", ErrInvalid, i, err)
		}
		if all[it.key] != nil {
			return nil, fmt.Errorf("%w: %s is in the list twice", ErrInvalid, it.result().name())
		}
		it.index, all[it.key] = i, it
	}
	return all, nil
}

func (l listCheck) newItem(child Child) (it *item, err error) {
	if (child.Object == nil) == (child.ApplyConfiguration == nil) {
		return nil, errors.New("set either Object or ApplyConfiguration")
	}
	if child.ApplyConfiguration != nil {
		if child.Object, err = intent.Decode(child.ApplyConfiguration); err != nil {
			return nil, err
		}
	}
	it = &item{Child: child}
	if it.target, it.presence, err = l.kinds.locate(child.Object, l.owner); err == nil && it.Prune == "" {
		it.Prune = PrunePolicy(l.marks.Get(child.Object, marks.Prune))
	}
	it.Detached = it.Detached && it.Prune != PruneNever && marks.CanRefer(l.owner, it.key.Namespace) // or it has no reference anyway
	return it, err
}

func (l listCheck) checkOptions(it *item) error {
	controller := metav1.GetControllerOfNoCopy(it.Object)
	switch {
	case controller != nil && controller.UID != l.owner.GetUID():
		return errors.New("it names another controller")
	case it.Once && (it.Recreate || len(it.RestartOn) > 0 || it.Rollout != ""):
		return errors.New("with Once it never changes, so it cannot have Recreate, RestartOn or Rollout")
	case (it.needsValues() || len(it.Rotate) > 0) && !it.generates():
		return errors.New("only a Secret with Once can have Derive, Rotate or Provision")
	case it.KeepPods && !it.Recreate:
		return errors.New("KeepPods needs Recreate")
	case it.Rollout != "" && it.Rollout != RolloutStaged && it.Rollout != RolloutHeld:
		return fmt.Errorf("there is no RolloutPolicy %q", it.Rollout)
	case it.Prune.keeps() && it.Prune != PruneNever:
		return fmt.Errorf("there is no PrunePolicy %q", it.Prune)
	case it.Detached && !hasFinalizer(l.owner):
		return errors.New("no garbage collector deletes a child with Detached; give the owner a finalizer and call Delete in its clean-up")
	case !marks.CanRefer(l.owner, it.key.Namespace) && prunable(it.key.Kind, it.Prune, false) && !hasFinalizer(l.owner):
		return errors.New("it cannot refer to its owner, so no garbage collector would delete it; " +
			"give the owner a finalizer and call Delete in its clean-up, or set PruneNever")
	}
	return nil
}

func (l listCheck) findConfigs(it *item, all items, hashes dataHashes) error {
	if len(it.RestartOn) > 0 {
		it.configs = map[string]config{}
	}
	for annotation, obj := range it.RestartOn {
		c, err := l.findConfig(it, obj, all, hashes)
		if err == nil && len(validation.IsQualifiedName(annotation)) > 0 {
			err = errors.New("that is no valid name for an annotation")
		}
		if err != nil {
			return fmt.Errorf("RestartOn[%q]: %w", annotation, err)
		}
		it.configs[annotation] = c
	}
	return nil
}

func (l listCheck) findConfig(workload *item, obj client.Object, all items, hashes dataHashes) (config, error) {
	gvk, err := gvkOf(l.kinds.client, obj)
	if err != nil {
		return config{}, err
	}
	if !holdsData(gvk) {
		return config{}, errors.New("it must be a ConfigMap or a Secret")
	}
	name := client.ObjectKey{Namespace: cmp.Or(obj.GetNamespace(), workload.key.Namespace), Name: obj.GetName()}
	c := config{listed: all[store.Key{Kind: gvk.GroupKind(), NamespacedName: name}]}
	if c.listed != nil {
		if c.listed.Stage > workload.Stage {
			return c, errors.New("it is in a later stage than the workload")
		}
		if c.Secret = gvk.Kind == "Secret"; c.listed.Once {
			return c, nil
		}
		obj = c.listed.Object
	}
	data, err := hashes.of(obj, gvk, &workload.kind.converter)
	if err != nil {
		return c, err
	}
	switch {
	case c.Secret:
		c.listed.restarts, c.Released = true, data.hash
	case c.listed != nil && len(c.listed.HandOver) > 0:
		c.Released = data.hash
		c.Value, err = c.listed.ownHash()
	case gvk.Kind != "Secret" || data.empty:
		c.Value = data.hash
	case obj.GetResourceVersion() == "":
		err = errors.New("that Secret is not in the list and has no resourceVersion; pass it as you read it from the cluster")
	default:
		c.restart = restart{Secret: true, Value: opaque(string(obj.GetUID()), obj.GetResourceVersion()), Hash: data.hash, Released: data.hash}
	}
	return c, err
}

// hasFinalizer leaves out the garbage collector's own.
func hasFinalizer(owner client.Object) bool {
	return slices.ContainsFunc(owner.GetFinalizers(), func(name string) bool {
		return name != metav1.FinalizerOrphanDependents && name != metav1.FinalizerDeleteDependents
	})
}

// checkContents builds the document only where it can show a mistake.
func checkContents(it *item) error {
	if !it.isJob() && len(it.HandOver) == 0 && len(it.configs) == 0 && len(it.Rotate) == 0 && it.Rollout == "" {
		return nil
	}
	doc, err := it.kind.converter.Of(it.Object, it.kind.gvk)
	if err != nil {
		return err
	}
	if _, set, _ := unstructured.NestedFieldNoCopy(doc.Object, "spec", "ttlSecondsAfterFinished"); set && it.isJob() {
		return errors.New("with ttlSecondsAfterFinished the Job would be deleted and run again; take it off the list instead")
	}
	if (len(it.configs) > 0 || it.Rollout != "") && intent.PodTemplate(doc.Object) == nil {
		return errors.New("it has no Pod template, which RestartOn and Rollout need")
	}
	for _, field := range it.HandOver {
		names := strings.Split(field, ".")
		if names[0] == "" || strings.HasSuffix(field, ".") || strings.ContainsAny(field, "[]") || strings.Contains(names[0], "/") ||
			slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, names[0]) {
			return fmt.Errorf("HandOver has %q; it takes paths like spec.replicas, outside lists, metadata and the status", field)
		}
		if names[0] == "stringData" && it.kind.isSecret() { // it is sent as data
			names[0] = "data"
		}
		path, err := intent.Path(strings.Join(names, "."), it.kind.goType, doc.Object)
		if err != nil {
			return fmt.Errorf("HandOver has %q: %w", field, err)
		}
		it.handOver = append(it.handOver, path)
	}
	for key := range it.Rotate {
		if _, set := valuesOf(doc.Unstructured)[key]; !set || it.handsOver("data", key) {
			return fmt.Errorf("its Rotate has %q, for which the Secret has no value of its own", key)
		}
	}
	return nil
}
