package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Limits of a report.
const maxLines, maxValue = 30, 120

// minDistinct is the length from which two values are not equal by chance.
const minDistinct = 8

// Expected is what two reference runs had in common after a step.
//
// A field in which they differ is random. It may have any value, but it must be
// there; it must keep its value where both kept theirs, and get a new one where
// both did; and it must equal the fields that it equalled in both.
type Expected struct {
	label   string
	names   names
	objects []pair
	lives   []life // of the first run
	secrets Secrets
	// collected has the resources of which the operator leaves objects to a
	// garbage collector. On a server without one, how many there are is chance.
	collected sets.Set[ID]
}

// pair is one object in two runs.
type pair struct{ a, b object }

// Learn fails if the two runs did not end with the same objects. The label says
// in a report which runs they were: it follows "the runs" and "which it keeps".
func Learn(a, b Snapshot, label string) (*Expected, error) {
	e := &Expected{label: label, names: stableNames(a, b), lives: a.lives, secrets: a.secrets.With(b.secrets), collected: sets.New[ID]()}
	for _, obj := range slices.Concat(a.objects, b.objects) {
		if obj.garbage {
			e.collected.Insert(ID{Group: obj.id.Group, Resource: obj.id.Resource})
		}
	}
	a, b = e.withoutGarbage(a), e.withoutGarbage(b)
	var lines []string
	for _, m := range e.match(a.objects, b.objects, func(i, j int) int {
		return len(pair{a.objects[i], a.objects[i]}.differences(b.objects[j]))
	}) {
		switch {
		case m.got < 0:
			lines = append(lines, a.objects[m.want].id.String()+": only in the first")
		case m.want < 0:
			lines = append(lines, b.objects[m.got].id.String()+": only in the second")
		default:
			e.objects = append(e.objects, pair{a.objects[m.want], b.objects[m.got]})
		}
	}
	return e, report("the two runs "+label+" ended with different objects", lines)
}

// Compare returns an error that lists the differences, if there are any. If the
// run had not finished the step before, it is not asked when random values changed,
// nor for an object that it never made and that only that step would have left.
func (e *Expected) Compare(got Snapshot, finishedStepBefore bool) error {
	var lines []string
	copies := copies{}
	differences := e.differences(got, func(p pair, obj object) {
		for _, f := range p.randomFields(obj) {
			if problem := cmp.Or(p.checkChange(obj, f, finishedStepBefore), copies.check(p, obj, f)); problem != "" {
				lines = append(lines, fmt.Sprintf("%s: %s %s %s", obj.id, f, problem, e.label))
			}
		}
	})
	for _, d := range differences {
		switch {
		case d.Path != "":
			lines = append(lines, fmt.Sprintf("%s: %s is %s, want %s", d.Object, d.Path, d.Is, d.Want))
		case d.Want == Absent:
			lines = append(lines, d.Object.String()+": should not exist")
		case finishedStepBefore || !e.leftByEarlierSteps(d.Object, got):
			lines = append(lines, d.Object.String()+": is missing")
		}
	}
	return report("the cluster differs from the runs "+e.label, lines)
}

// differences also calls matched for each object of got that has a counterpart.
func (e *Expected) differences(got Snapshot, matched func(pair, object)) (all []Difference) {
	got = e.withoutGarbage(got)
	want := make([]object, len(e.objects))
	for i, p := range e.objects {
		want[i] = p.a
	}
	secrets := e.secrets.With(got.secrets)
	for _, m := range e.match(want, got.objects, func(i, j int) int { return len(e.objects[i].differences(got.objects[j])) }) {
		switch {
		case m.got < 0:
			all = append(all, Difference{Object: e.names.class(want[m.want].id), Is: Absent, Want: present, borrowed: !want[m.want].created})
		case m.want < 0:
			all = append(all, Difference{Object: got.objects[m.got].id, Is: present, Want: Absent, borrowed: !got.objects[m.got].created, Garbage: got.objects[m.got].garbage})
		default:
			p, obj := e.objects[m.want], got.objects[m.got]
			for _, f := range p.differences(obj) {
				all = append(all, differenceAt(obj.id, f, show(obj, f, secrets), p.show(f, secrets)))
			}
			matched(p, obj)
		}
	}
	return all
}

// leftByEarlierSteps reports whether neither got nor this step of the reference made such an object.
func (e *Expected) leftByEarlierSteps(id ID, got Snapshot) bool {
	made := func(l life) bool { return l.begins && e.names.class(l.id) == e.names.class(id) }
	return !slices.ContainsFunc(got.lives, made) && !slices.ContainsFunc(e.lives, func(l life) bool { return made(l) && !l.earlier })
}

func (e *Expected) withoutGarbage(s Snapshot) Snapshot {
	s.objects = slices.DeleteFunc(slices.Clone(s.objects), func(obj object) bool {
		return obj.garbage && e.collected.Has(ID{Group: obj.id.Group, Resource: obj.id.Resource})
	})
	return s
}

// match holds an index into each of two lists, or -1 if there is no counterpart.
type match struct{ want, got, distance int }

// match pairs the objects of each class, the most alike first.
func (e *Expected) match(want, got []object, distance func(i, j int) int) []match {
	const unmatched = 1 << 30
	var candidates []match
	classes := map[ID][]int{}
	for j, obj := range got {
		classes[e.names.class(obj.id)] = append(classes[e.names.class(obj.id)], j)
		candidates = append(candidates, match{-1, j, unmatched})
	}
	for i, obj := range want {
		for _, j := range classes[e.names.class(obj.id)] {
			candidates = append(candidates, match{i, j, distance(i, j)})
		}
		candidates = append(candidates, match{i, -1, unmatched})
	}
	slices.SortStableFunc(candidates, func(x, y match) int { return x.distance - y.distance })
	var matches []match
	wantTaken, gotTaken := map[int]bool{}, map[int]bool{}
	for _, m := range candidates {
		if !wantTaken[m.want] && !gotTaken[m.got] {
			wantTaken[m.want], gotTaken[m.got] = m.want >= 0, m.got >= 0
			matches = append(matches, m)
		}
	}
	return matches
}

// differences returns the fields in which got is unlike both objects.
func (p pair) differences(got object) (fields []field) {
	// Where the two have different keys or lengths, a third may have others again.
	varies := sets.New[string]()
	for f := range sets.KeySet(p.a.fields).SymmetricDifference(sets.KeySet(p.b.fields)) {
		varies.Insert(f.parent)
	}
	for f := range sets.KeySet(p.a.fields).Union(sets.KeySet(got.fields)) {
		a, b, v := p.a.fields[f].json, p.b.fields[f].json, got.fields[f].json
		switch {
		case v == a || v == b:
		case (a == "" || b == "") && varies.Has(f.parent):
		case a != b && v != "" && v != `""`:
		default:
			fields = append(fields, f)
		}
	}
	slices.SortFunc(fields, byPath)
	return fields
}

func byPath(a, b field) int { return strings.Compare(a.String(), b.String()) }

// randomFields leaves out messages, which tell of a failure before they tell of
// the random value.
func (p pair) randomFields(got object) []field {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(got.fields), byPath), func(f field) bool {
		a, b := p.a.fields[f].json, p.b.fields[f].json
		return a == b || a == "" || b == "" || f.name == ".message"
	})
}

func (p pair) checkChange(got object, f field, inStep bool) string {
	a, b, v := p.a.fields[f], p.b.fields[f], got.fields[f]
	switch {
	case inStep && v.rewritten && !a.rewritten && !b.rewritten:
		return "changed its random value, which it keeps"
	case inStep && v.kept && a.renewed && b.renewed:
		return "kept its random value, which changes"
	}
	return ""
}

// copies has, for the values that a random field had in the reference runs,
// the first such field of the run that is compared.
type copies map[[2]string]struct{ where, json string }

func (c copies) check(p pair, got object, f field) string {
	key := [2]string{p.a.fields[f].json, p.b.fields[f].json}
	// Short values and numbers, such as Unix times, can be equal by chance.
	if text := strings.Trim(key[0], `"`); len(text) < minDistinct || strings.Trim(text, "0123456789 .:-") == "" {
		return ""
	}
	first, seen := c[key]
	if !seen {
		first.where, first.json = fmt.Sprintf("%s of %s", f, got.id), got.fields[f].json
		c[key] = first
	}
	if first.json != got.fields[f].json {
		return "differs from " + first.where + ", which it equals"
	}
	return ""
}

func (p pair) show(f field, secrets Secrets) string {
	if p.a.fields[f].json != p.b.fields[f].json {
		return "a random value"
	}
	return show(p.a, f, secrets)
}

func report(title string, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	slices.Sort(lines)
	if len(lines) > maxLines {
		lines = append(lines[:maxLines], fmt.Sprintf("(%d more)", len(lines)-maxLines))
	}
	return errors.New(title + ":\n  " + strings.Join(lines, "\n  "))
}
