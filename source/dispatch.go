package source

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// dispatcher turns an informer's untyped notifications into typed events. An
// informer over several namespaces calls it from several goroutines.
type dispatcher[T client.Object, R comparable] struct {
	source *informerSource[T, R]
	ctx    context.Context
	queue  workqueue.TypedRateLimitingInterface[R]

	// shape is that of the first object seen. T alone does not give it: T may be
	// an interface, or a type that holds any kind.
	shape atomic.Pointer[shape]

	mismatchOnce sync.Once
	mismatch     error // set before mismatched is closed
	mismatched   chan struct{}
}

type shape struct {
	goType reflect.Type
	kind   schema.GroupVersionKind
}

// String keeps client-go from printing the whole struct in its errors.
func (d *dispatcher[T, R]) String() string { return d.source.String() }

func (d *dispatcher[T, R]) OnAdd(payload any, isInInitialList bool) {
	obj, ok := as[T](payload)
	if !ok {
		d.drop(payload, isInInitialList)
		return
	}
	if d.shape.Load() == nil {
		d.shape.Store(&shape{reflect.TypeOf(obj), obj.GetObjectKind().GroupVersionKind()})
	}
	e := event.TypedCreateEvent[T]{Object: obj, IsInInitialList: isInInitialList}
	if d.source.predicate.Create(e) {
		d.source.handler.Create(d.ctx, e, d.queue)
	}
}

func (d *dispatcher[T, R]) OnUpdate(oldPayload, newPayload any) {
	newObj, ok := as[T](newPayload)
	if !ok {
		d.drop(newPayload, false)
		return
	}
	oldObj, ok := as[T](oldPayload)
	if !ok {
		// The old object was dropped when it came, so to the handler this one is new.
		d.OnAdd(newPayload, false)
		return
	}
	e := event.TypedUpdateEvent[T]{ObjectOld: oldObj, ObjectNew: newObj}
	if d.source.predicate.Update(e) {
		d.source.handler.Update(d.ctx, e, d.queue)
	}
}

func (d *dispatcher[T, R]) OnDelete(payload any) {
	tombstone, missed := payload.(toolscache.DeletedFinalStateUnknown)
	if missed {
		if payload = tombstone.Obj; isNil(payload) {
			payload = d.objectFromKey(tombstone.Key)
		}
	}
	obj, ok := as[T](payload)
	if !ok {
		d.drop(payload, false)
		return
	}
	e := event.TypedDeleteEvent[T]{Object: obj, DeleteStateUnknown: missed}
	if d.source.predicate.Delete(e) {
		d.source.handler.Delete(d.ctx, e, d.queue)
	}
}

// objectFromKey returns an object that has only the namespace and name in key,
// or nil if key is not an object's key.
func (d *dispatcher[T, R]) objectFromKey(key string) client.Object {
	name, err := toolscache.ParseObjectName(key)
	if err != nil || name.Name == "" {
		return nil
	}
	s := d.shape.Load()
	if s == nil {
		s = &shape{goType: reflect.TypeFor[T]()}
	}
	var obj client.Object = &metav1.PartialObjectMetadata{}
	if s.goType.Kind() == reflect.Pointer {
		obj = reflect.New(s.goType.Elem()).Interface().(client.Object)
	}
	obj.GetObjectKind().SetGroupVersionKind(s.kind)
	obj.SetNamespace(name.Namespace)
	obj.SetName(name.Name)
	return obj
}

// drop reports a payload that is not a T. It never prints it: it may be a Secret.
func (d *dispatcher[T, R]) drop(payload any, isInInitialList bool) {
	d.source.dropped.Inc()
	got, want := typeName(reflect.TypeOf(payload)), typeName(reflect.TypeFor[T]())
	if isNil(payload) {
		got = "nil"
	}
	err := fmt.Errorf("%w: the informer holds %s, but the handler takes %s", ErrWrongType, got, want)
	logger := log.FromContext(d.ctx)
	if !isInInitialList {
		logger.Error(err, "Dropped an event")
		return
	}
	d.mismatchOnce.Do(func() {
		logger.Error(err, "Dropping the initial objects")
		d.mismatch = err
		close(d.mismatched)
	})
}

func as[T client.Object](payload any) (T, bool) {
	obj, ok := payload.(T)
	return obj, ok && !isNil(payload)
}

// typeName adds the import path, since many API packages are called v1.
func typeName(t reflect.Type) string {
	if t != nil && t.Kind() == reflect.Pointer {
		return fmt.Sprintf("%v (%s)", t, t.Elem().PkgPath())
	}
	return fmt.Sprint(t)
}
