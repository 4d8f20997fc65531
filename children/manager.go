package children

import (
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// controller-runtime has no way to ask a manager for these two settings. A test
// of each fails if a later version keeps it differently.

// isDryRun reports whether c makes each write a dry run. It sends nothing, since
// the client refuses a patch of an object with no name.
func isDryRun(c client.Client, kind schema.GroupVersionKind) bool {
	spy := &optionSpy{seen: &client.PatchOptions{}}
	_ = c.Patch(context.Background(), emptyLike(&metav1.PartialObjectMetadata{}, kind), client.RawPatch(types.MergePatchType, nil),
		spy, client.DisableReadYourWritesConsistency)
	return len(spy.seen.DryRun) > 0
}

// optionSpy is an option that keeps the struct into which all options go.
type optionSpy struct{ seen *client.PatchOptions }

func (s *optionSpy) ApplyToPatch(opts *client.PatchOptions) { s.seen = opts }

// defaultNamespaces returns the keys of the DefaultNamespaces that c was made with.
func defaultNamespaces(c cache.Cache) (names []string) {
	field := func(v reflect.Value, name string) reflect.Value {
		for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		return v.FieldByName(name)
	}
	v := reflect.ValueOf(c)
	if inner := field(v, "defaultCache"); inner.IsValid() { // it has ByObject
		v = inner
	}
	if caches := field(v, "namespaceToCache"); caches.Kind() == reflect.Map {
		for _, name := range caches.MapKeys() {
			names = append(names, name.String())
		}
	}
	return names
}
