package changes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// judge finds the symptoms in the lanes of one trial. It makes no request.
type judge struct {
	*cast
	// sample is the reference for the samples as they are.
	sample reference
	// collects means that the server has a garbage collector.
	collects bool
}

// judging is one trial before the judge.
type judging struct {
	judge
	*trial
}

func (j judge) decide(t *trial, own *lane, from, to reference) {
	g := judging{j, t}
	t.verdict = verdict{played: own.ends[starting].Snapshot != nil && !slices.ContainsFunc(slices.Concat(from, to), func(l *lane) bool { return l.secrets == nil })}
	if !t.played {
		t.omission = &Omission{Name: t.title(), Why: timeIsOver}
		return
	}
	for _, l := range slices.Concat(reference{own}, j.sample, from, to) {
		g.secrets = g.secrets.With(l.secrets)
	}
	switch {
	case t.drop != nil:
		g.decideLoss(own)
	case t.isChange():
		g.decideChange(own, from, to)
	default:
		g.see("when the samples are created", own.ends[creating].troubles)
		g.see("after the samples are deleted", g.afterDeletion(own))
	}
}

// refusal returns nil unless the server has refused what the sweep did.
func (g judging) refusal(name, action string, denied error) *Omission {
	if denied == nil {
		return nil
	}
	return &Omission{name, "the server refuses the " + action, g.secrets.Redact(denied.Error())}
}

func (g judging) decideLoss(own *lane) {
	g.omission = g.refusal(g.title(), "deletion", own.denied[changing])
	before, after := own.ends[creating], own.ends[changing]
	symptoms := g.novel(after.troubles)
	if len(symptoms) == 0 && after.Snapshot != nil && childCounts(own, after)[g.drop.resource] < childCounts(own, before)[g.drop.resource] {
		symptoms = append(symptoms, symptomAt(NotRestored, own.dropped, Detail{Message: "does not come back"}, string(NotRestored)+g.drop.resource))
	}
	g.see("after someone deletes "+own.dropped.String(), symptoms)
}

func (g judging) decideChange(own *lane, from, to reference) {
	g.omission = g.refusal(g.name, "update", own.denied[changing])
	g.see("after the change", g.afterUpdate(own.ends[changing], to))
	g.see("after the change is reverted", g.afterUpdate(own.ends[reverting], from))
	g.see("when an object is created with the new value", g.novel(to.created().troubles))
	g.see("when an object is created with the old value", g.novel(own.ends[creating].troubles))
	g.see("after the change, its reversal and the object's deletion", g.afterDeletion(own))
	if to[0].to == nil && to[0].drop == nil { // Otherwise its own trial reports it.
		g.see("after an object with the new value is deleted", g.afterDeletion(to[0]))
	}
	if !from.complete() || !to.complete() {
		return
	}
	if text := g.notReady(to); text != "" {
		hint := symptom{kind: NotReady, Detail: Detail{Path: g.Field.String(), Message: "as in " + g.name + ": " + text}}
		g.hints = append(g.hints, sighting{fields: g.fields(), symptoms: []symptom{hint}})
	} else if want, err := to.expected(); err == nil && !g.pointsToACopy() {
		g.noEffect = len(g.novel(to.created().troubles)) == 0 && !g.hasEffect(want, from.created().Snapshot)
	}
}

// pointsToACopy reports whether the change is from a fixture to one with the same contents.
func (g judging) pointsToACopy() bool {
	return slices.ContainsFunc(g.copies, func(name string) bool { return strings.Contains(show(g.Field.In(g.To), nil), `"`+name+`"`) })
}

// afterUpdate leaves out the differences that follow from a crash or a refusal, and
// those from a spec that the operator does not carry out: it may then keep what it had.
func (g judging) afterUpdate(got end, fresh reference) []symptom {
	if troubles := g.novel(got.troubles); len(troubles) > 0 || got.Snapshot == nil || !fresh.complete() {
		return troubles
	}
	if g.notReady(fresh) != "" || len(g.novel(fresh.created().troubles)) > 0 {
		return nil
	}
	want, err := fresh.expected()
	if err != nil {
		g.doubt = err
		return nil
	}
	g.random = append(g.random, want.RandomPaths()...)
	children, own := g.compare(want, got.Snapshot, nil)
	if len(children) == 0 {
		return own
	}
	return children
}

// afterDeletion leaves out a leak of what was already left over.
func (g judging) afterDeletion(l *lane) []symptom {
	got := l.ends[deleting]
	g.undeleted = cmp.Or(g.undeleted, g.refusal("the end of "+g.name, "deletion", l.denied[deleting]))
	if troubles := g.novel(got.troubles); len(troubles) > 0 || got.Snapshot == nil {
		return troubles
	}
	return slices.DeleteFunc(g.leaks(l.ends[starting].Snapshot, got.Snapshot, g.collects), func(leak symptom) bool {
		return slices.ContainsFunc(g.sightings, func(seen sighting) bool {
			return slices.ContainsFunc(seen.symptoms, func(s symptom) bool { return s.kind == LeftOver && s.object == leak.object && s.Path == "" })
		})
	})
}

// novel leaves out the refusals that the sample has too.
func (g judging) novel(troubles []symptom) []symptom {
	return without(troubles, g.sample.created().troubles)
}

// notReady returns a new object's complaint, unless the sample has the same.
func (g judging) notReady(fresh reference) string {
	id := g.subjects[g.subject].id
	hasReady := func(r reference) bool { return r.created().Value(id, ".status.conditions[Ready]", ".status") != "" }
	if hasReady(g.sample) && !hasReady(fresh) {
		return "there is no Ready condition"
	}
	if text := complaint(fresh.created().Snapshot, id); text != complaint(g.sample.created().Snapshot, id) {
		return g.secrets.Redact(text)
	}
	return ""
}

func (g judging) see(when string, symptoms []symptom) {
	if len(symptoms) == 0 {
		return
	}
	seen := sighting{change: g.name, when: when, fields: g.fields(), symptoms: symptoms}
	if g.To != nil {
		for _, e := range plan.Edits(g.From, g.To) {
			from, to := state.Excerpts(show(e.From, g.secrets), show(e.To, g.secrets))
			seen.edits = append(seen.edits, Edit{e.Path.String(), from, to})
		}
	}
	g.sightings = append(g.sightings, seen)
}

// show returns a value of a spec as JSON, without what a Secret holds of it.
func show(v plan.Value, secrets state.Secrets) string {
	var parts []string
	switch v := v.(type) {
	case nil:
		return state.Absent
	case plan.Object:
		for key, inner := range v {
			parts = append(parts, fmt.Sprintf("%s:%s", show(key, nil), show(inner, secrets)))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	case []plan.Value:
		for _, inner := range v {
			parts = append(parts, show(inner, secrets))
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	text, _ := json.Marshal(v) // It came from JSON.
	return secrets.Mask(string(text))
}
