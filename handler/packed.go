package handler

import (
	"reflect"
	"unique"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// version gives back an object that waits for a retry.
type version[T client.Object] func() (T, error)

// whole holds obj itself.
func whole[T client.Object](obj T) version[T] {
	return func() (T, error) { return obj, nil }
}

// packed holds an object that came from the server as pieces of its JSON. Equal
// pieces are in memory once, so a further version costs about what has changed.
func packed[T client.Object](obj T) version[T] {
	kind := reflect.TypeOf(obj)
	data, err := json.Marshal(obj)
	_, untyped := any(obj).(runtime.Unstructured) // which is not decoded without its kind
	if err != nil || kind.Kind() != reflect.Pointer || untyped && obj.GetObjectKind().GroupVersionKind().Kind == "" {
		return whole(obj)
	}
	var pieces []unique.Handle[string]
	for len(data) > 0 {
		n := pieceLength(data)
		pieces, data = append(pieces, unique.Make(string(data[:n]))), data[n:]
	}
	return func() (T, error) {
		var data []byte
		for _, piece := range pieces {
			data = append(data, piece.Value()...)
		}
		obj := reflect.New(kind.Elem()).Interface().(T)
		return obj, json.Unmarshal(data, obj)
	}
}

// pieceLength cuts where a hash of the last 64 bytes says so, about every 600
// bytes. An insertion therefore does not move the cuts that follow it.
func pieceLength(data []byte) int {
	const shortest, longest, multiplier = 64, 4096, 0x9e3779b97f4a7c15
	var hash uint64
	for i, b := range data {
		hash = hash<<1 + uint64(b)*multiplier
		if i >= shortest && hash>>55 == 0 || i == longest {
			return i
		}
	}
	return len(data)
}
