package faults

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const protobufMagic = "k8s\x00"

// object is the metadata of a body of any kind. It is empty for a Status, and
// for a body that cannot be read.
type object struct{ metav1.ObjectMeta }

// decodeObject needs no scheme: in protobuf, too, every kind has its metadata
// in the same place.
func decodeObject(body []byte) object {
	var partial metav1.PartialObjectMetadata
	if wrapped, ok := bytes.CutPrefix(body, []byte(protobufMagic)); ok {
		var envelope runtime.Unknown
		if envelope.Unmarshal(wrapped) != nil || envelope.Kind == "Status" || partial.Unmarshal(envelope.Raw) != nil {
			return object{}
		}
	} else if json.Unmarshal(body, &partial) != nil {
		return object{}
	}
	return object{partial.ObjectMeta}
}

func (o object) key() string { return o.Namespace + "/" + o.Name }

// revision is 0 if there is none. The servers of testenv have one etcd, so
// revisions can be compared across resources.
func (o object) revision() uint64 { return parseRevision(o.ResourceVersion) }

func parseRevision(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}

// goneAfter reports whether o, as the reply to verb, is the last of the object.
func (o object) goneAfter(verb string) bool {
	if o.DeletionTimestamp == nil {
		return verb == "delete" || verb == "deletecollection"
	}
	return len(o.Finalizers) == 0 && (o.DeletionGracePeriodSeconds == nil || *o.DeletionGracePeriodSeconds == 0)
}

func failure(code int, reason metav1.StatusReason, message string) *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	}
}

// stream reads and writes the events of a watch in the format that the server chose.
type stream struct {
	body io.Reader
	json *json.Decoder // nil for protobuf
}

func newStream(contentType string, body io.Reader) (stream, error) {
	switch {
	case strings.HasPrefix(contentType, runtime.ContentTypeJSON):
		return stream{json: json.NewDecoder(body)}, nil
	case strings.HasPrefix(contentType, runtime.ContentTypeProtobuf):
		return stream{body: body}, nil
	}
	return stream{}, fmt.Errorf("cannot follow a watch in %q; have the operator ask for JSON or protobuf", contentType)
}

func (s stream) next() (event metav1.WatchEvent, err error) {
	if s.json != nil {
		err = s.json.Decode(&event)
		return event, err
	}
	var size uint32
	if err := binary.Read(s.body, binary.BigEndian, &size); err != nil {
		return event, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(s.body, frame); err != nil {
		return event, err
	}
	err = event.Unmarshal(frame)
	return event, err
}

func (s stream) encode(event metav1.WatchEvent) ([]byte, error) {
	if s.json != nil {
		frame, err := json.Marshal(event)
		return append(frame, '\n'), err
	}
	frame, err := event.Marshal()
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...), err
}

func (s stream) errorEvent(status *metav1.Status) (metav1.WatchEvent, error) {
	event := metav1.WatchEvent{Type: "ERROR"}
	var err error
	if s.json != nil {
		event.Object.Raw, err = json.Marshal(status)
		return event, err
	}
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Status"}}
	if envelope.Raw, err = status.Marshal(); err != nil {
		return event, err
	}
	wrapped, err := envelope.Marshal()
	event.Object.Raw = append([]byte(protobufMagic), wrapped...)
	return event, err
}
