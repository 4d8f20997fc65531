package changes

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// symptom is one thing that is wrong at one moment.
type symptom struct {
	Detail
	kind   Kind
	object state.ID
	// cause is equal for the symptoms of one bug. If it is empty, the symptom stands alone.
	cause string
}

func symptomAt(kind Kind, id state.ID, d Detail, cause string) symptom {
	d.Object = id.String()
	return symptom{d, kind, id, cause}
}

func (s symptom) differs() bool { return s.kind == Stale || s.kind == LeftOver || s.kind == Missing }

// without returns the symptoms that have none of the causes of known.
func without(symptoms, known []symptom) []symptom {
	return slices.DeleteFunc(slices.Clone(symptoms), func(s symptom) bool {
		return slices.ContainsFunc(known, func(other symptom) bool { return other.cause == s.cause })
	})
}

// sighting is the symptoms of one step of one change.
type sighting struct {
	change, when string
	edits        []Edit
	// fields are those of the spec that the change is about.
	fields   []string
	symptoms []symptom
}

const anyChild = "*"

// grouping turns sightings into findings.
type grouping struct {
	exemptions []Exemption
	// updated has the resources of which the operator changed an object after some change,
	// and anyChild if it wrote any child. Never to do so is one bug, wherever it shows.
	updated sets.Set[string]
}

// findings makes one of each sighting that shows something new, in their order. What an
// exemption matches is new once for that exemption. Hints are left to the caller.
func (g grouping) findings(all []sighting) (findings, exempted []Finding) {
	var open, accepted claims
	for _, seen := range all {
		rest := slices.Clone(seen.symptoms)
		for _, e := range g.exemptions {
			matches := func(s symptom) bool { return e.matches(s, seen.fields) }
			seen.symptoms = slices.DeleteFunc(slices.Clone(rest), func(s symptom) bool { return !matches(s) })
			accepted.add(seen, e.Reason, func(symptom) []string { return []string{e.String()} })
			rest = slices.DeleteFunc(rest, matches)
		}
		seen.symptoms = rest
		open.add(seen, "", func(s symptom) []string { return g.keys(s, seen.fields) })
	}
	return open.findings, accepted.findings
}

// keys names what a symptom has in common with the others of its bug: its cause or,
// for a difference, also the field of the spec that fails to reach the resource.
func (g grouping) keys(s symptom, fields []string) (keys []string) {
	if s.cause == "" {
		return nil
	}
	keys = append(keys, s.cause)
	if !s.differs() {
		return keys
	}
	switch {
	case !g.updated.Has(anyChild):
		keys = append(keys, anyChild)
	case s.Path != "" && !g.updated.Has(s.object.Resource):
		keys = append(keys, s.object.Resource)
	}
	for _, field := range fields {
		keys = append(keys, field+" "+s.object.Resource)
	}
	return keys
}

// claims knows which finding each key belongs to.
type claims struct {
	findings []Finding
	owners   map[string]int
}

func (c *claims) add(seen sighting, reason string, keysOf func(symptom) []string) {
	if c.owners == nil {
		c.owners = map[string]int{}
	}
	var fresh []symptom
	for _, s := range seen.symptoms {
		keys := keysOf(s)
		i := slices.IndexFunc(keys, func(key string) bool { _, claimed := c.owners[key]; return claimed })
		if i < 0 {
			fresh = append(fresh, s)
			continue
		}
		owner := c.owners[keys[i]]
		c.claim(keys[:1], owner)
		// What the sample shows, every change does. An upgrade has no changes.
		switch f := &c.findings[owner]; {
		case seen.change == "":
			f.Details = append(f.Details, s.Detail)
		case f.Change != sampleName && f.Change != seen.change && !slices.Contains(f.Also, seen.change):
			f.Also = append(f.Also, seen.change)
		}
	}
	if len(fresh) == 0 {
		return
	}
	f := Finding{Kind: fresh[0].kind, Change: seen.change, When: seen.when, Edits: seen.edits, Reason: reason}
	for _, s := range fresh {
		f.Details = append(f.Details, s.Detail)
		c.claim(keysOf(s), len(c.findings))
	}
	c.findings = append(c.findings, f)
}

func (c *claims) claim(keys []string, owner int) {
	for _, key := range keys {
		if _, claimed := c.owners[key]; !claimed {
			c.owners[key] = owner
		}
	}
}

func withoutIndexes(path string) string {
	return regexp.MustCompile(`\[\d+\]`).ReplaceAllString(path, "")
}
