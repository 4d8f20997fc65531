// Package cachescope tells which objects a controller-runtime cache holds and why it fails to,
// and has it start from the latest version. A cache has no method for that, so this uses its fields.
// A test fails if a later version keeps them differently.
package cachescope

import (
	"reflect"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// Selector is what a cache asks the server for. A nil part selects everything.
type Selector struct {
	Label labels.Selector
	Field fields.Selector
}

// Of returns the selectors that c has for a kind, by namespace. The empty name stands for
// all others. For the zero kind they are the cache's defaults. The result is empty if c
// is neither controller-runtime's nor a struct that embeds one.
func Of(c cache.Cache, kind schema.GroupVersionKind, namespaced bool) map[string]Selector {
	byNamespace := map[string]Selector{}
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		if caches := field(v, "caches"); caches.Kind() == reflect.Map && caches.Type().Key() == reflect.TypeOf(kind) { // it has ByObject
			if own := caches.MapIndex(reflect.ValueOf(kind)); own.IsValid() {
				walk(own)
			} else {
				walk(field(v, "defaultCache"))
			}
		} else if caches := field(v, "namespaceToCache"); caches.Kind() == reflect.Map && namespaced {
			for _, inner := range caches.Seq2() {
				walk(inner)
			}
		} else if inner := field(v, "clusterCache"); inner.IsValid() {
			walk(inner)
		} else if informers := field(v, "Informers"); informers.IsValid() {
			if selector := field(informers, "selector"); selector.IsValid() && selector.CanConvert(reflect.TypeFor[Selector]()) {
				byNamespace[field(informers, "namespace").String()] = selector.Convert(reflect.TypeFor[Selector]()).Interface().(Selector)
			}
		} else if inner := field(v, "Cache"); inner.IsValid() {
			walk(inner)
		}
	}
	walk(reflect.ValueOf(c))
	return byNamespace
}

// Inner returns the cache that c embeds, or nil.
func Inner(c cache.Cache) cache.Cache {
	if f := field(reflect.ValueOf(c), "Cache"); f.IsValid() {
		inner, _ := reflect.TypeAssert[cache.Cache](f)
		return inner
	}
	return nil
}

// eachInformers visits the parts of the cache v that make and hold informers.
func eachInformers(v reflect.Value, visit func(reflect.Value)) {
	for _, name := range []string{"Cache", "defaultCache", "clusterCache", "caches", "namespaceToCache"} {
		if inner := field(v, name); inner.Kind() == reflect.Map {
			for _, each := range inner.Seq2() {
				eachInformers(each, visit)
			}
		} else if inner.IsValid() {
			eachInformers(inner, visit)
		}
	}
	if informers := field(v, "Informers"); informers.IsValid() {
		visit(informers)
	}
}

// eachInformer visits those of one form that exist already, as for an index.
func eachInformer(informers reflect.Value, form string, visit func(reflect.Value)) {
	if made := field(field(informers, "tracker"), form); made.Kind() == reflect.Map {
		for _, entry := range made.Seq2() {
			visit(field(entry, "Informer"))
		}
	}
}

// field returns a field, exported or not, of the struct that v leads to. It is invalid if there is none.
func field(v reflect.Value, name string) reflect.Value {
	for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	f := v.FieldByName(name)
	if f.CanAddr() {
		return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
	}
	return f
}
