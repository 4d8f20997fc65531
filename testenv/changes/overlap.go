package changes

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// lenient lets the server prune a field that the new CRDs have lost.
func lenient(c client.Client) client.Client {
	return client.WithFieldValidation(c, metav1.FieldValidationIgnore)
}

// carrier is a sample with the fields that only the new CRDs have.
type carrier struct {
	subject
	stored *unstructured.Unstructured
	fields []plan.Path
}

// playOverlap has the old release meet objects with every new field set, as it does
// until the new one has replaced it. It notes those that are gone then.
func (u *upgradeSweep) playOverlap(ctx context.Context, s *session) error {
	if err := u.prepare(ctx, s); err != nil {
		return err
	}
	var carriers []carrier
	for i, sample := range u.newCast.subjects {
		c, err := u.createCarrier(ctx, s, sample, u.subjects[i].schema())
		if isRefusal(err) {
			continue // The new installation reports it.
		}
		if err != nil {
			return err
		}
		carriers = append(carriers, c)
	}
	if !slices.ContainsFunc(carriers, func(c carrier) bool { return len(c.fields) > 0 }) {
		return nil
	}
	s.Operator.Main = u.old.operator
	e, err := s.step("overlap", true, func(context.Context) error { return nil })
	if e.Snapshot == nil && e.troubles == nil {
		return err
	}
	u.erased = slices.DeleteFunc(e.troubles, func(s symptom) bool { return s.kind != Crash && !u.isSubject(s.object) })
	for _, c := range carriers {
		id, cause := c.id, ""
		if slices.ContainsFunc(e.log.Operator, func(w runner.Write) bool { return w.Changed && w.ID() == crdID(id.Resource+"."+id.Group) }) {
			id, cause = crdID(id.Resource+"."+id.Group), "is pruned, since the old release puts its own CRD back when it starts"
		}
		now := c.stored.DeepCopy()
		if err := s.client.Get(ctx, client.ObjectKeyFromObject(now), now); err != nil {
			return err
		}
		for _, field := range c.fields {
			is, was := field.In(now.Object), field.In(c.stored.Object)
			if show(is, nil) != show(was, nil) {
				detail := Detail{Path: "." + field.String(), Message: cause}
				detail.Is, detail.Want = state.Excerpts(show(is, s.Secrets()), show(was, s.Secrets()))
				u.erased = append(u.erased, symptomAt(Erased, id, detail, ""))
			}
		}
	}
	return nil
}

func (u *upgradeSweep) createCarrier(ctx context.Context, s *session, sample subject, old plan.Schema) (carrier, error) {
	c, writer := carrier{subject: sample, stored: sample.DeepCopy()}, lenient(s.client)
	err := u.addNewFields(&c, old, "spec", func(doc plan.Object) error {
		obj := sample.with(doc)
		err := writer.Create(ctx, obj.DeepCopy(), client.DryRunAll)
		if err == nil {
			c.stored = obj
		}
		return err
	})
	if err == nil {
		err = writer.Create(ctx, c.stored)
	}
	if err != nil {
		return c, fmt.Errorf("create the sample %s %s: %w", sample.GetKind(), sample.GetName(), err)
	}
	return c, u.addNewFields(&c, old, "status", func(doc plan.Object) error {
		body, err := json.Marshal(plan.Object{"status": doc["status"]})
		if err != nil {
			return err
		}
		if sub := sample.version.Subresources; sub != nil && sub.Status != nil {
			return writer.Status().Patch(ctx, c.stored, client.RawPatch(types.MergePatchType, body))
		}
		return writer.Patch(ctx, c.stored, client.RawPatch(types.MergePatchType, body))
	})
}

// addNewFields calls store with one more new field each time. In a status it takes only
// those at the top: the old release may rightly replace the value of a field that it knows.
func (u *upgradeSweep) addNewFields(c *carrier, old plan.Schema, root string, store func(plan.Object) error) error {
	p, err := plan.New(c.schema(), c.stored.Object, root, plan.Sources{Values: u.opts.Values})
	if err != nil {
		return err
	}
	isNew := func(field plan.Path) bool { return field.NewIn(old) && (root == "spec" || len(field) == 2) }
	for _, field := range p.Unknown {
		if isNew(field) {
			u.leftOut = append(u.leftOut, Omission{Name: field.String(), Why: noValue})
		}
	}
	for _, change := range p.Changes {
		if !change.First || !isNew(change.Field) {
			continue
		}
		switch err := store(change.Field.Graft(c.stored.Object, change.To)); {
		case isRefusal(err):
			u.leftOut = append(u.leftOut, Omission{change.Field.String(), "the server refuses the new field in the sample", err.Error()})
		case err != nil:
			return err
		default:
			c.fields = append(c.fields, change.Field)
		}
	}
	return nil
}
