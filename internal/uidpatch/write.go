// Package uidpatch sends JSON patches that can reach only the object that was read,
// and never one that took its name.
//
// It has to be a JSON patch that tests the UID: the server ignores a UID in a
// merge patch or an apply to /status, and a resourceVersion lock fails on every
// unrelated write.
package uidpatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// The errors of Write. Packages finalizer and status export and document them.
var (
	ErrGone          = errors.New("the object is gone")
	ErrReplaced      = errors.New("the object was deleted, and another has taken its name")
	ErrNoSubresource = errors.New("the CRD has no status subresource; add subresources.status to its version")
)

const (
	maxRaces  = 20 // lost races on the patched members
	maxFaults = 4  // failures of the server or the network
)

// Op is one operation of a JSON patch.
type Op struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Test fails the patch unless path holds value. A nil value matches an absent member.
func Test(path string, value any) Op { return Op{"test", path, value} }

// Add sets a member of an object, or inserts into a list.
func Add(path string, value any) Op { return Op{"add", path, value} }

// Remove deletes what is at path, which must exist.
func Remove(path string) Op { return Op{Op: "remove", Path: path} }

// Plan returns the operations that are still needed, or none. It is first
// called with nil, to plan from the caller's copy, and after a failed test with
// the live object.
type Plan func(live *unstructured.Unstructured) ([]Op, error)

// Observer is a client that wants to know what Write learns from the server:
// the reply to a patch (wrote is true), or a live read.
type Observer interface {
	Observe(stored client.Object, wrote bool)
}

// Write patches obj, or its subresource, until plan succeeds or has nothing
// left to do. It returns the server's reply in the Go type of obj, or nil if no
// patch was needed. It does not change obj.
func Write(ctx context.Context, c client.Client, obj client.Object, subresource string, plan Plan) (client.Object, error) {
	var live *unstructured.Unstructured
	for races := 0; ; races++ {
		ops, err := plan(live)
		if err != nil || len(ops) == 0 {
			return nil, err
		}
		reply, err := patch(ctx, c, obj, subresource, ops)
		missing := apierrors.IsNotFound(err)
		switch {
		case missing && subresource == "":
			return nil, notFound(err)
		case !missing && !lostRace(err):
			return reply, err
		case races == maxRaces:
			return nil, apierrors.NewConflict(schema.GroupResource{Resource: "object"}, obj.GetName(), fmt.Errorf("other writers won %d races; try again", maxRaces))
		case races > 0:
			if err := sleep(ctx, min(2*time.Millisecond<<races, 200*time.Millisecond)); err != nil {
				return nil, err
			}
		}

		// Neither a 404 nor a failed test says what is wrong.
		previous, refusal := live, err
		if live, err = read(ctx, c, obj); err != nil {
			return nil, err
		}
		if missing {
			return nil, ErrNoSubresource // not wrapping the 404, which callers would ignore
		}
		if previous != nil && previous.GetResourceVersion() == live.GetResourceVersion() {
			return nil, refusal // nobody wrote, so it was no race
		}
	}
}

func patch(ctx context.Context, c client.Client, obj client.Object, subresource string, ops []Op) (client.Object, error) {
	if obj.GetUID() == "" {
		return nil, errors.New("the object has no UID; pass one that was read from the server")
	}
	body, err := json.Marshal(append([]Op{Test("/metadata/uid", obj.GetUID())}, ops...))
	if err != nil {
		return nil, err
	}
	// The client decodes the reply over its argument, so that cannot be obj.
	reply := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
	err = retry(ctx, func() error {
		reply.GetObjectKind().SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
		reply.SetNamespace(obj.GetNamespace())
		reply.SetName(obj.GetName())
		if subresource == "" {
			return c.Patch(ctx, reply, client.RawPatch(types.JSONPatchType, body))
		}
		return c.SubResource(subresource).Patch(ctx, reply, client.RawPatch(types.JSONPatchType, body))
	})
	if err != nil {
		return nil, err
	}
	if o, ok := c.(Observer); ok {
		o.Observe(reply, true)
	}
	return reply, nil
}

// read gets obj from the server with every field, known to its Go type or not.
func read(ctx context.Context, c client.Client, obj client.Object) (*unstructured.Unstructured, error) {
	gvk, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return nil, err
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(gvk)
	live.SetNamespace(obj.GetNamespace())
	live.SetName(obj.GetName())
	// A subresource is never cached, and the empty one is the object itself.
	// So callers cannot get this wrong by handing us a cached reader.
	err = retry(ctx, func() error { return c.SubResource("").Get(ctx, live, live) })
	switch {
	case apierrors.IsNotFound(err):
		return nil, notFound(err)
	case err != nil:
		return nil, fmt.Errorf("read after a refused patch: %w", err)
	case live.GetUID() != obj.GetUID():
		return nil, ErrReplaced
	}
	if o, ok := c.(Observer); ok {
		o.Observe(live, false)
	}
	return live, nil
}

// notFound tells a deleted object from a kind that is not served, as after an
// edit of its CRD. Such an object may well exist, so that is no NotFound.
func notFound(err error) error {
	if !apirequest.ObjectGone(err) {
		return errors.New("the server does not serve this kind and version at present; check its CRD")
	}
	return fmt.Errorf("%w: %w", ErrGone, err)
}

// lostRace reports a patch that did not apply. That is a 422 like a rejection
// by the schema, but without causes.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsInvalid(err) && len(Causes(err)) == 0
}

// Causes returns what the server objected to, if err is a 422.
func Causes(err error) []metav1.StatusCause {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}

// retry repeats a request that failed in transit. A patch whose reply was lost
// is safe to repeat: it changes nothing more, or fails a test.
func retry(ctx context.Context, request func() error) error {
	for faults := 1; ; faults++ {
		err := request()
		if err == nil || faults == maxFaults || !transient(err) {
			return err
		}
		if sleep(ctx, 5*time.Millisecond<<(2*faults)) != nil {
			return errors.Join(err, ctx.Err())
		}
	}
}

func transient(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code == http.StatusTooManyRequests || status.ErrStatus.Code >= http.StatusInternalServerError
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(wait.Jitter(d, 1)):
		return nil
	}
}
