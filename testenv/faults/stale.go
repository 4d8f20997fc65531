package faults

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
)

type conflict struct{ undisturbed }

func (conflict) fits(s site) bool {
	return s.write != nil && s.write.Verb != runner.VerbCall && !s.write.Created && s.write.Name != ""
}

func (conflict) describe() string {
	return "someone else wrote the object just before this request"
}

func (conflict) intercept(t *trial, req *request) error {
	if !req.candidate || t.fired() {
		return req.send()
	}
	err := touch(req)
	if err != nil {
		t.Trace.Note("the unrelated write failed: " + err.Error())
	} else {
		t.fire(req.Entry)
	}
	return req.send()
}

// touch gives the object of a write a new resourceVersion. It adds only an entry to
// managedFields, since an operator may record or copy anything else.
func touch(req *request) error {
	_, rest, _ := strings.Cut(req.Path, path.Join("/apis", req.Group)+"/")
	version, _, _ := strings.Cut(cmp.Or(rest, "v1"), "/")
	entry := fmt.Sprintf(`{"manager":"faults.reconcilekit.dev","operation":"Update","apiVersion":%q,"fieldsType":"FieldsV1",`+
		`"fieldsV1":{"f:metadata":{"f:annotations":{"f:faults.reconcilekit.dev/touched":{}}}}}`, path.Join(req.Group, version))
	err := req.PatchObject(`[{"op":"add","path":"/metadata/managedFields/-","value":` + entry + `}]`)
	if apierrors.IsInvalid(err) { // An object without fields has no such list.
		return req.PatchObject(`[{"op":"add","path":"/metadata/managedFields","value":[` + entry + `]}]`)
	}
	return err
}

// A cache catches up when the operator is at rest. It may never be while its cache
// is stale, so the cache also catches up at one of these limits.
const (
	lagFailures = 3 // of one request
	lagRequests = 100
)

type lag struct{ undisturbed }

func (lag) fits(s site) bool { return s.write != nil && s.write.Watched }

func (lag) describe() string {
	return "the operator's cache did not show this request's effect for a while"
}

func (l lag) intercept(t *trial, req *request) error {
	switch {
	case t.fired():
		err := req.send()
		endStalenessAtLimit(t, req)
		return err
	case req.candidate:
		return l.begin(t, req)
	}
	return req.send()
}

func (lag) begin(t *trial, req *request) error {
	t.Watches.Hold(req.Write.Request)
	resync := t.Watches.PrepareResync(req.Context(), req.Write.Request)
	err := req.send()
	if req.Changed && req.Watched {
		t.fire(req.Entry)
		resync()
	}
	if !t.fired() {
		t.Watches.Release()
	}
	return err
}

func endStalenessAtLimit(t *trial, req *request) {
	requests := t.Log.Count("sent in a lag")
	if requests == lagRequests || (req.Failed && t.Log.Count("failed in a lag: "+req.Entry.Text) == lagFailures) {
		t.Watches.Release()
	}
}

type gap struct{ undisturbed }

func (gap) fits(s site) bool { return s.isStep() && s.step.seen }

func (gap) describe() string {
	return "the operator's watches missed the test's changes, and it had to list again"
}

func (gap) playStep(ctx context.Context, t *trial, step Step) error {
	here := step.Name == t.point.Step
	if here {
		t.Watches.HoldAll()
	}
	if err := t.do(ctx, step); err != nil {
		return err
	}
	if here && t.plan.after(step.Name).recreates {
		t.unfinished = true // The gap also hides the next step.
		return nil
	}
	err := t.Watches.Expire(ctx, func(watch *trace.Entry) { t.fire(watch) })
	if err != nil {
		return err
	}
	return t.settle(ctx, step)
}
