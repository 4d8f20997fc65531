package changes

import (
	"slices"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// sampleName is the name of the trial that changes nothing.
const sampleName = "sample"

const timeIsOver = "the time was over"

// trial is a change, the sample as it is, or the loss of a child.
type trial struct {
	name    string
	subject int
	// Change has no To for the sample. With drop, the child of an object with To, or else From, is deleted.
	plan.Change
	drop *child
	// skipped is for the sample. It is played anyway, so that no change is blamed for what it shows.
	skipped bool
	// secrets are those of every run that has had one of its specs.
	secrets state.Secrets

	verdict
}

// verdict is what the latest play of a trial showed.
type verdict struct {
	played bool
	// sure means that it was played alone, with every wait.
	sure      bool
	sightings []sighting
	hints     []sighting
	// omission is for all of the trial, and undeleted only for the search for leaks.
	omission, undeleted *Omission
	// doubt is set if two objects of the same spec ended with different children.
	doubt    error
	noEffect bool
	// random has the paths that were not compared, since they differ between new objects.
	random []string
}

func (t *trial) lane() *lane {
	if t.drop != nil && t.To != nil {
		return &lane{subject: t.subject, from: t.To, drop: t.drop}
	}
	return &lane{subject: t.subject, from: t.From, to: t.To, drop: t.drop}
}

// title tells the loss of a child from the trial whose name it has.
func (t *trial) title() string {
	if t.drop != nil {
		return t.name + " without one of its " + t.drop.resource
	}
	return t.name
}

// isChange reports whether the trial needs references.
func (t *trial) isChange() bool { return t.To != nil && t.drop == nil }

// reference is two lanes that were created with the same spec.
type reference []*lane

func (r reference) created() end { return r[0].ends[creating] }

// complete is false if a lane crashed, or was not played.
func (r reference) complete() bool {
	return !slices.ContainsFunc(r[:2], func(l *lane) bool { return l.ends[creating].Snapshot == nil })
}

func (r reference) expected() (*state.Expected, error) {
	return state.Learn(*r[0].ends[creating].Snapshot, *r[1].ends[creating].Snapshot, "of new objects with the same spec")
}

// fields starts with those that the change is named for. Others may change with them, such as the type of a union.
func (t *trial) fields() (fields []string) {
	if t.To == nil {
		return nil
	}
	paths := []plan.Path{t.Field, t.Sibling}
	for _, e := range plan.Edits(t.From, t.To) {
		paths = append(paths, e.Path)
	}
	for _, path := range paths {
		if path != nil && !slices.ContainsFunc(fields, func(known string) bool { return plan.Within(path.String(), known) }) {
			fields = append(fields, path.String())
		}
	}
	return fields
}
