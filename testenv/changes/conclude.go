package changes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
)

// sightings come in the order in which they best stand for a bug: the sample's, those
// that are confirmed, and a swap only after the changes of one field.
func (s *sweep) sightings() (all []sighting) {
	for _, t := range slices.SortedStableFunc(slices.Values(s.trials), func(a, b *trial) int {
		return cmp.Or(trueFirst(a.To == nil, b.To == nil), trueFirst(a.sure, b.sure), trueFirst(a.Sibling == nil, b.Sibling == nil))
	}) {
		all = append(all, t.sightings...)
	}
	return all
}

// trueFirst compares two things by a property, for a sort.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (s *sweep) grouping() grouping { return grouping{s.opts.Exempt, s.updated} }

func (s *sweep) findings() (findings, exempted []Finding) {
	return s.grouping().findings(s.sightings())
}

// conclude makes the report. After an error it has only the findings that are confirmed.
func (s *sweep) conclude(err error) (Report, error) {
	r, all := s.report, s.sightings()
	if len(s.crashes) > 0 {
		all = append(all, sighting{when: "with many objects at once, and with none of them alone", symptoms: s.crashes[:1]})
	}
	r.Findings, r.Exempted = s.grouping().findings(all)
	if s.trials[0].skipped {
		r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Change == sampleName })
	}
	if err != nil {
		r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Change != "" && !s.confirmed(f) })
		return r, err
	}
	var errs []error
	for _, t := range s.trials {
		if t.undeleted != nil && !t.skipped {
			r.LeftOut = append(r.LeftOut, *t.undeleted)
		}
		switch {
		case t.skipped:
		case t.omission != nil:
			r.LeftOut, s.partial = append(r.LeftOut, *t.omission), s.partial || t.omission.Why == timeIsOver
		case t.doubt != nil:
			errs = append(errs, fmt.Errorf("%s: %w", t.name, t.doubt))
		case t.isChange():
			r.Played++
		}
	}
	hints := s.hints()
	r.Hints = s.grouping().hints(hints)
	if !s.partial {
		errs = append(errs, unmatched(s.opts.Exempt, append(all, hints...)))
	}
	if r.Played == 0 && slices.ContainsFunc(s.trials, (*trial).isChange) {
		errs = append(errs, errors.New("none of the changes could be played"))
	}
	return r, errors.Join(errs...)
}

// hints has one for each field with a value that is not ready, and for each outermost
// field in which no change had an effect.
func (s *sweep) hints() (all []sighting) {
	var effective, idle []string
	for _, t := range s.trials {
		if t.Sibling != nil || !t.isChange() || t.omission != nil {
			continue
		}
		field := t.Field.String()
		if len(t.hints) > 0 && !slices.ContainsFunc(all, func(hint sighting) bool { return hint.fields[0] == field }) {
			all = append(all, t.hints...)
		}
		if !t.noEffect {
			effective = append(effective, field)
		} else if !slices.Contains(idle, field) {
			idle = append(idle, field)
		}
	}
	idle = slices.DeleteFunc(idle, func(field string) bool {
		return slices.ContainsFunc(effective, func(other string) bool { return plan.Within(other, field) })
	})
	for _, field := range idle {
		if !slices.ContainsFunc(idle, func(other string) bool { return other != field && plan.Within(field, other) }) {
			all = append(all, sighting{fields: []string{field}, symptoms: []symptom{{kind: NoEffect, Detail: Detail{Path: field, Message: "changes nothing"}}}})
		}
	}
	return all
}

// hints makes one finding of each kind, from the sightings that no exemption matches.
func (g grouping) hints(all []sighting) (hints []Finding) {
	for _, hint := range []Finding{
		{Kind: NoEffect, When: "the cluster is the same whatever the value of these fields"},
		{Kind: NotReady, When: "a new object with such a value is not ready, so an update to it was not compared; give values that work"},
	} {
		for _, seen := range all {
			s := seen.symptoms[0]
			if s.kind == hint.Kind && !isExempt(g.exemptions, s, seen.fields) {
				hint.Details = append(hint.Details, s.Detail)
			}
		}
		if len(hint.Details) > 0 {
			hints = append(hints, hint)
		}
	}
	return hints
}
