package changes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind says what is wrong.
type Kind string

// The kinds of finding. The first five are those of either sweep.
const (
	// Stale is a field with another value than in a new installation of the same spec.
	Stale Kind = "stale"
	// LeftOver is a field or an object that such an installation does not have.
	LeftOver Kind = "left-over"
	// Missing is a field or an object that only such an installation has.
	Missing Kind = "missing"
	// Crash means that the operator panics, exits or never comes to rest.
	Crash Kind = "crash"
	// Refused is a write of the operator's that the server does not accept in the end.
	Refused Kind = "refused"

	// Leak is an object or a finalizer that outlasts the deletion of the samples.
	Leak Kind = "leak"
	// NotRestored is a child that does not come back after someone has deleted it.
	NotRestored Kind = "not-restored"
	// NoEffect is a hint: a field changes nothing.
	NoEffect Kind = "no-effect"
	// NotReady is a hint: a new object with some value is not ready, though the sample
	// is. So an update to that value is not compared.
	NotReady Kind = "not-ready"

	// Restart is a workload whose Pods the upgrade replaces.
	Restart Kind = "restart"
	// Replaced is an object that the upgrade deletes and makes again, or that held data and is gone.
	Replaced Kind = "replaced"
	// Regenerated is a generated value that the upgrade changes.
	Regenerated Kind = "regenerated"
	// DataLoss is a change of a CRD that loses what the old release stored.
	DataLoss Kind = "data-loss"
	// Erased is a new field that the old release removes when it writes the object.
	Erased Kind = "erased"
)

func allKinds() []Kind {
	return []Kind{Stale, LeftOver, Missing, Crash, Refused, Leak, NotRestored, NoEffect, NotReady, Restart, Replaced, Regenerated, DataLoss, Erased}
}

// Limits of the text of a report. Its fields have everything.
const maxDetails, maxNames = 10, 12

// Finding is one bug. It shows no value of a Secret.
type Finding struct {
	Kind Kind `json:"kind"`
	// Change names the one that shows it, for [Options.Skip]. It is empty for an upgrade.
	Change string `json:"change,omitempty"`
	// When says at which step it shows.
	When string `json:"when"`
	// Edits are those that the change makes to the spec.
	Edits   []Edit   `json:"edits,omitempty"`
	Details []Detail `json:"details"`
	// Also names the other changes that seem to show the same bug.
	Also []string `json:"also,omitempty"`
	// Reason is that of the exemption, if there is one.
	Reason string `json:"reason,omitempty"`
}

// Edit is a field of the spec, and its two values as JSON, or "absent".
type Edit struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// Detail is one thing that is wrong. Without a Message, Is and Want say what.
type Detail struct {
	// Object is like "deployments default/web", and Path leads to a field of it.
	Object  string `json:"object,omitempty"`
	Path    string `json:"path,omitempty"`
	Is      string `json:"is,omitempty"`
	Want    string `json:"want,omitempty"`
	Message string `json:"message,omitempty"`
}

func (d Detail) String() string {
	text := d.Message
	if text == "" {
		text = fmt.Sprintf("is %s, want %s", d.Is, d.Want)
	}
	if d.Path != "" {
		text = d.Path + " " + text
	}
	if d.Object != "" {
		text = d.Object + ": " + text
	}
	return text
}

func (f Finding) String() string {
	var lines []string
	for _, e := range f.Edits {
		lines = append(lines, fmt.Sprintf("change: %s from %s to %s", e.Field, e.From, e.To))
	}
	for _, d := range f.Details[:min(len(f.Details), maxDetails)] {
		lines = append(lines, d.String())
	}
	if more := len(f.Details) - maxDetails; more > 0 {
		lines = append(lines, fmt.Sprintf("(%d more)", more))
	}
	if len(f.Also) > 0 {
		lines = append(lines, "also in: "+some(f.Also))
	}
	if f.Reason != "" {
		lines = append(lines, "exempt: "+f.Reason)
	}
	return fmt.Sprintf("%s: %s\n    %s", f.Kind, f.When, strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n    "))
}

// Omission is a change, or a field, that was not tried.
type Omission struct {
	Name string `json:"name"`
	// Why is the same for many. Message is the server's, if that refused it.
	Why     string `json:"why"`
	Message string `json:"message,omitempty"`
}

// Report is the outcome of a sweep.
type Report struct {
	// Findings fail the operator. Exempted and Hints do not.
	Findings []Finding `json:"findings"`
	Exempted []Finding `json:"exempted,omitempty"`
	Hints    []Finding `json:"hints,omitempty"`
	// Planned counts all changes, and Played those that were made. Both are 0 for an upgrade.
	Planned int `json:"planned,omitempty"`
	Played  int `json:"played,omitempty"`
	// LeftOut has what was not tried, apart from what [Options.Skip] names.
	LeftOut []Omission `json:"leftOut,omitempty"`
}

// String counts the changes and the findings.
func (r Report) String() string {
	text := fmt.Sprintf("findings: %d, exempt: %d", len(r.Findings), len(r.Exempted))
	if r.Planned > 0 {
		text += fmt.Sprintf(", changes played: %d of %d", r.Played, r.Planned)
	}
	return text
}

// Remarks has lines for what does not fail: exempted findings, hints, and what was left out.
func (r Report) Remarks() string {
	var b strings.Builder
	for _, f := range r.Exempted {
		fmt.Fprintf(&b, "exempt %s\n", f)
	}
	for _, f := range r.Hints {
		fmt.Fprintf(&b, "hint %s\n", f)
	}
	byCause := map[string][]Omission{}
	for _, o := range r.LeftOut {
		byCause[o.Why] = append(byCause[o.Why], o)
	}
	for _, why := range slices.Sorted(maps.Keys(byCause)) {
		var names []string
		for _, o := range byCause[why] {
			names = append(names, o.Name)
		}
		fmt.Fprintf(&b, "%d left out, since %s: %s\n", len(names), why, some(names))
		if first := byCause[why][0]; first.Message != "" {
			fmt.Fprintf(&b, "    %s: %s\n", first.Name, first.Message)
		}
	}
	return b.String()
}

func some(names []string) string {
	if len(names) <= maxNames {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
}
