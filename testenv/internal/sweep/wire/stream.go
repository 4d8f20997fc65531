package wire

import (
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/client-go/kubernetes/scheme"
)

// Stream reads the events of a watch, and writes events in the same format.
type Stream struct {
	objects runtime.Serializer
	in      streaming.Decoder
	out     streaming.Encoder
}

// NewStream returns a stream for the content type that the server chose.
func NewStream(contentType string, in io.ReadCloser, out io.Writer) (*Stream, error) {
	mediaType, _, _ := strings.Cut(contentType, ";")
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	events := format.StreamSerializer
	if events == nil {
		return nil, fmt.Errorf("cannot follow a watch in %q; have the operator ask for JSON or protobuf", contentType)
	}
	return &Stream{
		objects: format.Serializer,
		in:      streaming.NewDecoder(events.NewFrameReader(in), events.Serializer),
		out:     streaming.NewEncoder(events.NewFrameWriter(out), events.Serializer),
	}, nil
}

// Read waits for the next event.
func (s *Stream) Read() (event metav1.WatchEvent, err error) {
	_, _, err = s.in.Decode(nil, &event)
	return event, err
}

// Message returns that of an ERROR event, or nothing if it cannot be read.
func (s *Stream) Message(event metav1.WatchEvent) string {
	var status metav1.Status
	_ = runtime.DecodeInto(s.objects, event.Object.Raw, &status)
	return status.Message
}

// Write writes an event.
func (s *Stream) Write(event metav1.WatchEvent) error { return s.out.Encode(&event) }

// WriteError writes the event with which a server ends a watch.
func (s *Stream) WriteError(status *metav1.Status) error {
	raw, err := runtime.Encode(s.objects, status)
	if err != nil {
		return err
	}
	return s.Write(metav1.WatchEvent{Type: "ERROR", Object: runtime.RawExtension{Raw: raw}})
}
