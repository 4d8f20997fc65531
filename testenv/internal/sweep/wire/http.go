package wire

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// ReadRequest returns a copy of req that may be changed, and what it asks for.
// The name of an object to be created is in the body.
func ReadRequest(req *http.Request) (*http.Request, apirequest.Request, error) {
	parsed := apirequest.Parse(req)
	req = req.Clone(req.Context())
	if req.Body == nil || req.Body == http.NoBody {
		return req, parsed, req.Context().Err()
	}
	body, err := Buffer(&req.Body)
	if err != nil {
		return nil, parsed, err
	}
	if parsed.Verb == "create" && parsed.Name == "" {
		parsed.Name = Decode(body).Name
	}
	return req, parsed, req.Context().Err()
}

// Exchange sends req and reads the whole reply, which stays readable.
func Exchange(next http.RoundTripper, req *http.Request) (*http.Response, []byte, error) {
	resp, err := next.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	body, err := Buffer(&resp.Body)
	if err != nil {
		return nil, nil, err
	}
	return resp, body, nil
}

// Buffer reads a whole body, and leaves it readable.
func Buffer(body *io.ReadCloser) ([]byte, error) {
	if *body == nil {
		return nil, nil
	}
	all, err := io.ReadAll(*body)
	_ = (*body).Close()
	*body = io.NopCloser(bytes.NewReader(all))
	return all, err
}

// ObjectPath is the URL path of the object that a write is about. Its name is
// needed only for a create.
func ObjectPath(req *http.Request, parsed apirequest.Request, name string) string {
	switch {
	case parsed.Subresource != "":
		return strings.TrimSuffix(req.URL.Path, "/"+parsed.Subresource)
	case parsed.Verb == "create":
		return req.URL.Path + "/" + name
	}
	return req.URL.Path
}

// Failure is the body of a reply that refuses req.
func Failure(req apirequest.Request, code int32, reason metav1.StatusReason, message string) *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: message,
		Details: &metav1.StatusDetails{Group: req.Group, Kind: req.Resource, Name: req.Name},
	}
}

// DecodeFailure reads the body of a refusal. If that is no Status, it has only the code.
func DecodeFailure(code int, body []byte) *metav1.Status {
	status := &metav1.Status{Code: int32(code), Message: StatusLine(code)}
	_ = runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, status)
	return status
}

// Reply answers req in the server's stead.
func Reply(req *http.Request, status *metav1.Status) (*http.Response, error) {
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", runtime.ContentTypeJSON)
	reply.WriteHeader(int(status.Code))
	err := json.NewEncoder(reply).Encode(status)
	resp := reply.Result()
	resp.Request = req
	return resp, err
}

// StatusLine is a code with its text, such as "404 Not Found".
func StatusLine(code int) string { return strconv.Itoa(code) + " " + http.StatusText(code) }
