package changes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

type phase int

const (
	starting phase = iota
	creating
	changing
	reverting
	deleting
	phases
)

func (p phase) String() string {
	return [...]string{"start", "create", "change", "revert", "delete"}[p]
}

// lane is the life of one copy of the samples. They are created with the spec from for
// one of them, which is changed and changed back, or loses a child. Then they are deleted.
type lane struct {
	subject  int
	from, to plan.Object // to is nil if the spec stays
	drop     *child

	outcome
}

type outcome struct {
	// ends are as they would be in the samples' own namespace.
	ends [phases]end
	// denied has the server's refusals of what the sweep did. Such a phase has no end, and a change that is refused is not reverted.
	denied  [phases]error
	dropped state.ID
	// admitted is the sample as it was stored, and filled what the operator then made of it.
	admitted, filled plan.Object
	secrets          state.Secrets
}

// child is the nth by name of the objects of one resource that the operator created.
type child struct {
	resource string
	n        int
}

// errSpoiled means that the lanes of a wave cannot be told apart.
var errSpoiled = errors.New("the operator wrote outside the namespaces of its objects")

const placePrefix = "sweep-lane-"

// wave plays lanes in step on one server. Several lanes each get a namespace, and a step
// ends when all are quiet: one that waits in the operator's queue looks to be at rest.
type wave struct {
	*cast
	lanes []*lane
	// last is the phase with which it ends, and patient tells which wait for Options.Patience.
	last    phase
	patient func(phase) bool
}

// places has the namespace of each lane, or nothing if that is the samples' own.
func (w wave) places() []string {
	places := make([]string, len(w.lanes))
	for i := range places {
		if len(places) > 1 {
			places[i] = fmt.Sprintf("%s%02d", placePrefix, i)
		}
	}
	return places
}

// play returns no error for a crash that it can put down to a lane.
func (w wave) play(s *session) error {
	places, shared := w.places(), len(w.lanes) > 1
	s.onChange = func(write runner.Write) {
		if shared && !slices.Contains(places, write.Namespace) && s.Log.Current().Name != starting.String() {
			s.Abort(errSpoiled)
		}
	}
	for p := starting; p <= w.last; p++ {
		if !slices.ContainsFunc(w.lanes, func(l *lane) bool { return l.takesPartIn(p) }) {
			continue
		}
		e, err := s.step(p.String(), w.patient(p), func(ctx context.Context) error { return w.do(ctx, s, p) })
		switch {
		case isCrash(err) && p == starting:
			return fmt.Errorf("the operator does not start: %w", err)
		case shared && (errors.Is(err, runner.ErrPanicked) || errors.Is(err, runner.ErrExited)):
			return waveCrash{e.troubles[0]}
		case err != nil && (shared || !isCrash(err)):
			return err
		}
		secrets := s.Secrets()
		for i, l := range w.lanes {
			l.secrets = secrets
			if l.takesPartIn(p) {
				l.ends[p] = e.in(places[i], w.home)
			}
		}
		if e.Snapshot == nil {
			break
		}
	}
	return nil
}

func (l *lane) takesPartIn(p phase) bool {
	switch {
	case l.denied[p] != nil:
		return false
	case p == changing:
		return l.to != nil || l.drop != nil
	case p == reverting:
		return l.to != nil && l.denied[changing] == nil
	}
	return true
}

func (w wave) do(ctx context.Context, s *session, p phase) error {
	if p == starting {
		return w.prepare(ctx, s, w.places()...)
	}
	for i, place := range w.places() {
		var err error
		l := w.lanes[i]
		switch {
		case !l.takesPartIn(p):
		case p == creating:
			err = w.create(ctx, s, l, place)
		case p == changing && l.drop != nil:
			err = w.dropChild(ctx, s, l, place)
		case p == changing:
			err = w.update(ctx, s, l, place, l.to)
		case p == reverting:
			err = w.update(ctx, s, l, place, l.from)
		default:
			err = w.delete(ctx, s, place)
		}
		if p > creating && isRefusal(err) {
			l.denied[p] = err
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (w wave) create(ctx context.Context, s *session, l *lane, place string) error {
	for i, sample := range w.subjects {
		obj := sample.Unstructured
		if i == l.subject {
			obj = sample.with(l.from)
		}
		stored, err := createAt(ctx, s.client, obj, place)
		if err != nil {
			return err
		}
		if i == l.subject {
			l.admitted = stored.Object
		}
	}
	return nil
}

// update replaces the whole spec, so that defaults are filled in as for a new object. As
// with kubectl apply, a field that the operator has added stays.
func (w wave) update(ctx context.Context, s *session, l *lane, place string, doc plan.Object) error {
	obj := moved(w.subjects[l.subject].Unstructured, place)
	if l.filled == nil {
		if err := s.client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		l.filled = obj.DeepCopy().Object
	}
	for _, e := range plan.Edits(l.admitted, l.filled) {
		_, hasParent := e.Path[:len(e.Path)-1].In(doc).(plan.Object)
		if e.From == nil && plan.Within(e.Path.String(), "spec") && e.Path.In(doc) == nil && hasParent {
			doc = e.Path.Graft(doc, l.filled)
		}
	}
	patch, err := json.Marshal([]plan.Object{{"op": "add", "path": "/spec", "value": doc["spec"]}})
	if err != nil {
		return err
	}
	return s.client.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, patch))
}

// dropChild deletes nothing if the lane has fewer children this time.
func (w wave) dropChild(ctx context.Context, s *session, l *lane, place string) error {
	made := slices.DeleteFunc(slices.Clone(l.ends[creating].log.Operator), func(write runner.Write) bool {
		return !write.Created || write.Subresource != "" || write.Resource != l.drop.resource
	})
	slices.SortFunc(made, func(a, b runner.Write) int { return cmp.Compare(a.Path, b.Path) })
	n := 0
	for _, write := range slices.CompactFunc(made, func(a, b runner.Write) bool { return a.Path == b.Path }) {
		body, err := s.Server.GetJSON(ctx, write.Path)
		switch {
		case err != nil:
			return err
		case body != nil && n == l.drop.n:
			l.dropped = write.ID()
			if place != "" {
				l.dropped.Namespace = w.home
			}
			err := s.Server.Delete(ctx, write.Path)
			if err == nil && write.Resource == "persistentvolumeclaims" { // as when its Pods have gone
				_, err = s.Server.Patch(ctx, write.Path, types.MergePatchType, `{"metadata":{"finalizers":null}}`)
			}
			return client.IgnoreNotFound(err)
		case body != nil:
			n++
		}
	}
	return nil
}

// delete goes backwards, since a sample may need those before it. One may have gone with another.
func (w wave) delete(ctx context.Context, s *session, place string) error {
	for _, sample := range slices.Backward(w.subjects) {
		if err := s.client.Delete(ctx, moved(sample.Unstructured, place)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// in returns e without the other lanes, and with the lane's namespace named home. What is
// outside all of them has been there since the start, or is a refusal that any may have caused.
func (e end) in(place, home string) end {
	if place == "" {
		return e
	}
	others := func(namespace string) bool { return namespace != place && strings.HasPrefix(namespace, placePrefix) }
	part := end{Snapshot: new(e.Moved(place, home, others)), late: e.late, log: e.log}
	part.log.Operator = slices.DeleteFunc(slices.Clone(e.log.Operator), func(w runner.Write) bool { return others(w.Namespace) })
	for _, s := range e.troubles {
		if s.object.Namespace == place {
			s.object.Namespace = home
		}
		if !others(s.object.Namespace) {
			part.troubles = append(part.troubles, symptomAt(s.kind, s.object, s.Detail, s.cause))
		}
	}
	return part
}
