// Package wire reads and makes the HTTP messages of the Kubernetes API, in JSON
// or protobuf, for objects of any kind.
package wire

import (
	"bytes"
	"encoding/json"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const protobufMagic = "k8s\x00"

// Object is the metadata of a body of any kind. It is empty for a Status, and
// for a body that cannot be read.
type Object struct{ metav1.ObjectMeta }

// Decode needs no scheme: in protobuf, too, every kind has its metadata
// in the same place.
func Decode(body []byte) Object {
	var partial metav1.PartialObjectMetadata
	if !decode(body, &partial) {
		return Object{}
	}
	return Object{partial.ObjectMeta}
}

// HasItems reports whether body is a list that is not empty.
func HasItems(body []byte) bool {
	var list metav1.PartialObjectMetadataList
	return decode(body, &list) && len(list.Items) > 0
}

func decode(body []byte, into interface{ Unmarshal([]byte) error }) bool {
	wrapped, ok := bytes.CutPrefix(body, []byte(protobufMagic))
	if !ok {
		return json.Unmarshal(body, into) == nil
	}
	var envelope runtime.Unknown
	return envelope.Unmarshal(wrapped) == nil && envelope.Kind != "Status" && into.Unmarshal(envelope.Raw) == nil
}

// Key is unique among the objects of one resource.
func (o Object) Key() string { return o.Namespace + "/" + o.Name }

// Revision is 0 if there is none. The servers of testenv have one etcd, so
// revisions can be compared across resources.
func (o Object) Revision() uint64 { return ParseRevision(o.ResourceVersion) }

// ParseRevision returns 0 for what is not a number.
func ParseRevision(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}

// GoneAfter reports whether o, as the reply to verb, is the last of the object.
func (o Object) GoneAfter(verb string) bool {
	if o.DeletionTimestamp == nil {
		return verb == "delete" || verb == "deletecollection"
	}
	return len(o.Finalizers) == 0 && (o.DeletionGracePeriodSeconds == nil || *o.DeletionGracePeriodSeconds == 0)
}
