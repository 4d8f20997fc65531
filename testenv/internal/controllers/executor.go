package controllers

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/testenv/internal/controllers/workloads"
)

// workers is how many plans are carried out at once.
const workers = 16

// executor keeps a world in step with the server, and carries out its plans. The
// reply to each write enters the world at once, so no plan is made twice.
type executor struct {
	cluster *cluster
	world   *workloads.World
	// kinds has those that the world holds, by name.
	kinds map[string]kind
	// listed is a revision of the server up to which the world has every change.
	listed uint64

	mu     sync.Mutex // only for events
	events []sighting
}

// sighting is a version of an object, or its end.
type sighting struct {
	object client.Object
	gone   bool
}

func newExecutor(c *cluster, opts workloads.Options) *executor {
	e := &executor{cluster: c, world: workloads.NewWorld(opts), kinds: map[string]kind{}}
	for _, k := range c.builtin {
		if opts.Reads(k.GroupKind) {
			e.kinds[k.Kind] = k
		}
	}
	return e
}

// watch calls changed after each event, until ctx ends. It returns once it has seen every object.
func (e *executor) watch(ctx context.Context, changed func()) (wait func()) {
	factory := informers.NewSharedInformerFactoryWithOptions(e.cluster.clientset, 0, informers.WithTransform(func(item any) (any, error) {
		if obj, ok := item.(client.Object); ok {
			obj.SetManagedFields(nil)
		}
		return item, nil
	}))
	see := func(item any, gone bool) {
		if last, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = last.Obj
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.events = append(e.events, sighting{item.(client.Object), gone})
		changed()
	}
	for _, k := range e.kinds {
		informer, _ := factory.ForResource(k.resource)                              // it has every built-in kind
		_, _ = informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{ // only a stopped informer refuses
			AddFunc:    func(item any) { see(item, false) },
			UpdateFunc: func(_, item any) { see(item, false) },
			DeleteFunc: func(item any) { see(item, true) },
		})
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSyncWithContext(ctx)
	return factory.Shutdown
}

func (e *executor) enterEvents() {
	e.mu.Lock()
	events := e.events
	e.events = nil
	e.mu.Unlock()
	e.enter(slices.DeleteFunc(events, func(s sighting) bool {
		return !s.gone && workloads.Revision(s.object.GetResourceVersion()) <= e.listed
	}))
}

func (e *executor) enter(sightings []sighting) {
	for _, s := range sightings {
		if s.gone {
			e.world.Remove(s.object)
		} else {
			e.world.Put(s.object)
		}
	}
}

// finish tries again what has failed, and works until no plan is left.
func (e *executor) finish(ctx context.Context) (mayLeaveGarbage bool) {
	e.world.Retry()
	for busy := true; busy && ctx.Err() == nil; {
		var changed bool
		busy, changed = e.step(ctx)
		mayLeaveGarbage = mayLeaveGarbage || changed
	}
	return mayLeaveGarbage
}

// catchUp reads the objects in which the world differs from a snapshot that was listed after revision.
func (e *executor) catchUp(ctx context.Context, live snapshot, revision uint64) error {
	e.enterEvents()
	versions := map[workloads.Key]string{}
	for _, k := range e.world.Keys() {
		versions[k] = ""
	}
	for _, o := range live.objects {
		if e.kinds[o.kind.Kind] == o.kind {
			versions[workloads.Key{Kind: o.kind.Kind, Namespace: o.Namespace, Name: o.Name}] = o.ResourceVersion
		}
	}
	for k, version := range versions {
		if known := e.world.Get(k); known == nil || known.GetResourceVersion() != version {
			news, err := e.read(ctx, k)
			if err != nil {
				return err
			}
			e.enter(news)
		}
	}
	e.listed = revision
	return nil
}

// step carries out the next plans, if there are any.
func (e *executor) step(ctx context.Context) (busy, mayLeaveGarbage bool) {
	plans := e.world.Next()
	news, errs := make([][]sighting, len(plans)), make([]error, len(plans))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, plan := range plans {
		group.Go(func() error {
			news[i], errs[i] = e.carryOut(ctx, plan)
			return nil
		})
	}
	_ = group.Wait()
	for i, plan := range plans {
		e.enter(news[i])
		e.world.Report(plan.Subject, errors.Join(plan.Err, errs[i]))
		mayLeaveGarbage = mayLeaveGarbage || len(news[i]) > 0 && slices.ContainsFunc(plan.Writes, func(w workloads.Write) bool {
			return w.Verb != workloads.Create && w.Verb != workloads.Bind
		})
	}
	return len(plans) > 0, mayLeaveGarbage
}

// carryOut returns what it has learnt. A lost race is no error: the news leads to another plan.
func (e *executor) carryOut(ctx context.Context, plan workloads.Plan) (all []sighting, err error) {
	for _, k := range plan.Confirm {
		if news, err := e.read(ctx, k); err != nil || len(news) > 0 {
			return news, err
		}
	}
	for _, w := range plan.Writes {
		news, lost, failure := e.write(ctx, w)
		if all, err = append(all, news...), failure; lost || err != nil {
			break
		}
	}
	if plan.Status != nil && (err != nil || len(plan.Writes) == 0) {
		news, _, failure := e.write(ctx, workloads.Write{Verb: workloads.UpdateStatus, Object: plan.Status})
		all, err = append(all, news...), errors.Join(err, failure)
	}
	return all, err
}

func (e *executor) write(ctx context.Context, w workloads.Write) (news []sighting, lost bool, err error) {
	obj, c := w.Object, e.cluster.typed
	unchanged := client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())}
	switch w.Verb {
	case workloads.Create:
		err = c.Create(ctx, obj)
	case workloads.Update:
		err = c.Update(ctx, obj)
	case workloads.UpdateStatus:
		err = c.Status().Update(ctx, obj)
	case workloads.Delete:
		err = c.Delete(ctx, obj, unchanged)
	case workloads.DeleteNow:
		err = c.Delete(ctx, obj, unchanged, client.GracePeriodSeconds(0))
	case workloads.Bind:
		err = e.cluster.clientset.CoreV1().Pods(obj.GetNamespace()).Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: obj.GetName(), UID: obj.GetUID()}, Target: corev1.ObjectReference{Kind: "Node", Name: workloads.Node},
		}, metav1.CreateOptions{})
	}
	switch {
	case namespaceIsGoing(err):
		return nil, true, nil
	case err == nil && (w.Verb == workloads.Create || w.Verb == workloads.Update || w.Verb == workloads.UpdateStatus):
		obj.SetManagedFields(nil)
		return []sighting{{object: obj}}, false, nil
	case obj.GetName() == "":
		return nil, false, apierror.Refused(err)
	}
	news, readErr := e.read(ctx, workloads.KeyOf(obj))
	if len(news) > 0 {
		return news, err != nil, nil
	}
	return nil, false, errors.Join(apierror.Refused(err), readErr)
}

func namespaceIsGoing(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// read returns nothing if the world has the object as the server does.
func (e *executor) read(ctx context.Context, k workloads.Key) ([]sighting, error) {
	empty, err := scheme.Scheme.New(e.kinds[k.Kind].resource.GroupVersion().WithKind(k.Kind))
	if err != nil {
		return nil, err
	}
	live, known := empty.(client.Object), e.world.Get(k)
	switch err := e.cluster.typed.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: k.Name}, live); {
	case apierrors.IsNotFound(err) && known != nil:
		return []sighting{{known, true}}, nil
	case err != nil || known != nil && known.GetResourceVersion() == live.GetResourceVersion():
		return nil, client.IgnoreNotFound(err)
	}
	live.SetManagedFields(nil)
	return []sighting{{object: live}}, nil
}

// createNode makes the Node that Pods are bound to.
func createNode(ctx context.Context, c client.Client) error {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: workloads.Node, Labels: map[string]string{corev1.LabelHostname: workloads.Node, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
		},
	}
	if err := c.Create(ctx, node); err != nil || len(node.Spec.Taints) == 0 {
		return err
	}
	node.Spec.Taints = nil // kube-apiserver takes a new node to be not ready
	return c.Update(ctx, node)
}
