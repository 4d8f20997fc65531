// Package uidpatch sends JSON patches that can reach only the object that was
// read, and never one that took its name.
//
// It has to be a JSON patch that tests the UID: the server ignores a UID in a
// merge patch or an apply to /status, and a resourceVersion lock fails on every
// unrelated write.
package uidpatch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/retry"
)

// ErrNoSubresource is exported and documented by package status.
var ErrNoSubresource = errors.New("the CRD has no status subresource; add subresources.status to its version")

// maxRaces bounds the races that a write may lose on the fields that it tests.
const maxRaces = 20

// RequestTimeout ends a request whose reply will never come. The server gives up after 60
// seconds, and may rightly spend much of that in its queues and on webhooks.
const RequestTimeout = 70 * time.Second

// Plan returns the operations that are still needed, or none. It is first
// called with nil, to plan from the caller's copy, and after a failed test with
// the live object.
type Plan func(live *unstructured.Unstructured) ([]Op, error)

// Versions are the resourceVersions that the server showed during some writes.
type Versions struct {
	// Written has the version that each successful patch left.
	Written []string
	// Newest is the last one seen, in a reply or a read. It is empty if there was none.
	Newest string
}

// Writer patches one object, or a subresource of it.
type Writer struct {
	client      client.Client
	obj         client.Object
	subresource string
	versions    Versions
}

// NewWriter returns a Writer for obj, which it never changes.
func NewWriter(c client.Client, obj client.Object, subresource string) *Writer {
	return &Writer{client: c, obj: obj, subresource: subresource}
}

// Versions returns what the server has shown so far.
func (w *Writer) Versions() Versions { return w.versions }

// Write patches until plan succeeds or has nothing left to do. It returns the
// server's reply in the Go type of the object, or nil if no patch was needed.
func (w *Writer) Write(ctx context.Context, plan Plan) (reply client.Object, err error) {
	ops, err := plan(nil)
	if err != nil || len(ops) == 0 {
		return nil, err
	}
	var basis metav1.Object = w.obj
	raced := func(err error) bool { return errors.Is(err, apierror.ErrRaced) }
	backoff := wait.Backoff{Duration: time.Millisecond, Factor: 2, Jitter: 1, Cap: 200 * time.Millisecond, Steps: maxRaces + 1}
	err = retry.OnError(ctx, backoff, raced, func() error {
		var refusal error
		if reply, refusal = w.patch(ctx, ops); refusal == nil {
			return nil
		}
		live, err := apierror.Explain(refusal, basis, func() (*unstructured.Unstructured, error) { return w.read(ctx) })
		switch {
		case live == nil || errors.Is(err, apierror.ErrReplaced):
			return err
		case apierrors.IsNotFound(refusal) && w.lacksSubresource(refusal, live):
			return ErrNoSubresource
		case apierrors.IsNotFound(refusal):
			return err
		}
		next, planErr := plan(live)
		if planErr != nil || len(next) == 0 {
			return planErr
		}
		// A copy does not show all that is stored, so the first plan can be wrong without a race.
		if !reflect.DeepEqual(next, ops) {
			err = fmt.Errorf("%w: %w", apierror.ErrRaced, refusal)
		}
		basis, ops = live, next
		return err
	})
	if raced(err) && ctx.Err() == nil {
		return nil, apierrors.NewConflict(schema.GroupResource{Resource: "object"}, w.obj.GetName(), fmt.Errorf("other writers won %d races; try again: %w", maxRaces, err))
	}
	return reply, err
}

// lacksSubresource tells the server's own 404 for the subresource of an object
// that exists from a refusal by admission. The server puts the name of a
// webhook in front of its message, so a webhook cannot pass for it.
func (w *Writer) lacksSubresource(notFound error, live *unstructured.Unstructured) bool {
	status, ok := errors.AsType[*apierrors.StatusError](notFound)
	if w.subresource == "" || !ok {
		return false
	}
	details := cmp.Or(status.ErrStatus.Details, &metav1.StatusDetails{})
	resource := schema.GroupResource{Group: live.GroupVersionKind().Group, Resource: details.Kind}
	return apierrors.IsUnexpectedServerError(notFound) || status.Error() == apierrors.NewNotFound(resource, live.GetName()).Error()
}

func (w *Writer) patch(ctx context.Context, ops []Op) (client.Object, error) {
	if w.obj.GetUID() == "" {
		return nil, errors.New("the object has no UID; pass one that was read from the server (in a test use testenv, not the fake client)")
	}
	body, err := json.Marshal(append([]Op{Test("/metadata/uid", w.obj.GetUID())}, ops...))
	if err != nil {
		return nil, err
	}
	patch := client.RawPatch(types.JSONPatchType, body)
	// A strict client would have the whole patch refused for one unknown field.
	lenient := client.FieldValidation(metav1.FieldValidationWarn)
	// The client decodes the reply over its argument, so that cannot be obj.
	reply := reflect.New(reflect.TypeOf(w.obj).Elem()).Interface().(client.Object)
	// A patch whose reply was lost is safe to repeat: it changes nothing more, or fails a test.
	err = send(ctx, func(ctx context.Context) error {
		reply.GetObjectKind().SetGroupVersionKind(w.obj.GetObjectKind().GroupVersionKind())
		reply.SetNamespace(w.obj.GetNamespace())
		reply.SetName(w.obj.GetName())
		if w.subresource == "" {
			return w.client.Patch(ctx, reply, patch, lenient)
		}
		return w.client.SubResource(w.subresource).Patch(ctx, reply, patch, lenient)
	})
	if err != nil {
		return nil, withoutObject(err)
	}
	w.versions.Newest = reply.GetResourceVersion()
	w.versions.Written = append(w.versions.Written, w.versions.Newest)
	return reply, nil
}

// withoutObject takes the object out of the refusal of a patch whose result
// cannot be decoded, in which the server quotes all of it.
func withoutObject(err error) error {
	for _, cause := range apierror.Causes(err) {
		rest := strings.TrimPrefix(cause.Message, "Invalid value: ")
		if object, notQuoted := strconv.QuotedPrefix(rest); cause.Field == "patch" && notQuoted == nil {
			detail := strings.TrimPrefix(rest[len(object):], ": ")
			return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, detail)})
		}
	}
	return err
}

// Read gets the object from the server with every field, known to its Go type
// or not. Its errors are those of apierror.Reread.
func (w *Writer) Read(ctx context.Context) (*unstructured.Unstructured, error) {
	return apierror.Reread(w.obj, func() (*unstructured.Unstructured, error) { return w.read(ctx) })
}

func (w *Writer) read(ctx context.Context) (*unstructured.Unstructured, error) {
	gvk, err := w.client.GroupVersionKindFor(w.obj)
	if err != nil {
		return nil, err
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(gvk)
	live.SetNamespace(w.obj.GetNamespace())
	live.SetName(w.obj.GetName())
	// A subresource is never cached, and the empty one is the object itself.
	// So callers cannot get this wrong by handing us a cached reader.
	err = send(ctx, func(ctx context.Context) error { return w.client.SubResource("").Get(ctx, live, live) })
	if err != nil {
		return nil, err
	}
	if live.GetUID() == w.obj.GetUID() {
		w.versions.Newest = live.GetResourceVersion()
	}
	return live, nil
}

// send repeats a request that failed in transit.
func send(ctx context.Context, request func(context.Context) error) error {
	return retry.OnError(ctx, wait.Backoff{Duration: 20 * time.Millisecond, Factor: 4, Jitter: 1, Steps: 4}, apierror.Transient, func() error {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		return request(ctx)
	})
}
