package handler

import (
	"fmt"
	"hash/fnv"
	"reflect"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxVersions bounds the retries of one object.
const maxVersions = 64

// backlog holds the retries of a handler.
type backlog[T client.Object] struct {
	size    prometheus.Gauge
	mu      sync.Mutex
	objects map[subject][]*retry[T] // oldest first
}

// subject is one object, as one controller sees it.
type subject struct {
	client.ObjectKey
	queue queue
}

func (r *retry[T]) subject() subject {
	s := subject{ObjectKey: client.ObjectKeyFromObject(r.obj)}
	if reflect.ValueOf(r.to.queue).Comparable() {
		s.queue = r.to.queue
	}
	return s
}

// add makes room, if need be, at the cost of another version of the same object.
func (b *backlog[T]) add(r *retry[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size.Inc()
	versions := append(b.objects[r.subject()], r)
	b.objects[r.subject()] = versions
	if len(versions) > maxVersions {
		b.drop(plainest(versions))
	}
}

func (b *backlog[T]) remove(r *retry[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drop(r)
}

func (b *backlog[T]) drop(r *retry[T]) {
	r.cancel()
	s := r.subject()
	if i := slices.Index(b.objects[s], r); i >= 0 {
		b.size.Dec()
		b.objects[s] = slices.Delete(b.objects[s], i, i+1)
	}
	if len(b.objects[s]) == 0 {
		delete(b.objects, s)
	}
}

// plainest returns the version that is least likely to map to a request of its
// own, but neither the first nor the latest. It weighs the values that no other
// version has. One counts for less the more values its field takes, as a
// heartbeat does.
func plainest[T client.Object](versions []*retry[T]) (plainest *retry[T]) {
	holders, variety := map[value]int{}, map[uint64]int{}
	for _, r := range versions {
		if r.values == nil {
			content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(r.obj) // it came from the server
			r.values = appendValues(nil, "", content)
		}
		for _, v := range r.values {
			if holders[v]++; holders[v] == 1 {
				variety[v.field]++
			}
		}
	}
	var least float64
	for _, r := range versions[1 : len(versions)-1] {
		var weight float64
		for _, v := range r.values {
			if holders[v] == 1 {
				weight += 1 / float64(variety[v.field])
			}
		}
		if plainest == nil || weight < least {
			plainest, least = r, weight
		}
	}
	return plainest
}

// value is the hashes of a field's path and of its content.
type value struct{ field, content uint64 }

func appendValues(values []value, path string, content any) []value {
	switch content := content.(type) {
	case map[string]any:
		for key, field := range content {
			values = appendValues(values, path+"."+key, field)
		}
	case []any:
		for i, item := range content {
			values = appendValues(values, fmt.Sprint(path, ".", i), item)
		}
	default:
		values = append(values, value{hash(path), hash(content)})
	}
	return values
}

func hash(v any) uint64 {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, v) // a hash takes any write
	return h.Sum64()
}
