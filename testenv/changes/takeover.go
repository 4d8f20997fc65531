package changes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// compareReleases returns what the upgrade did to the old release's objects, and what it left undone.
func (u *upgradeSweep) compareReleases() ([]sighting, error) {
	if u.after.Snapshot == nil {
		return nil, nil
	}
	old, err := state.Learn(*u.before.Snapshot, *u.again.Snapshot, "of the old release")
	if err != nil {
		return nil, err
	}
	all := byObject("in the upgrade", u.disruptions(old))
	if u.fresh[0].Snapshot == nil || u.fresh[1].Snapshot == nil {
		return all, nil
	}
	want, err := state.Learn(*u.fresh[0].Snapshot, *u.fresh[1].Snapshot, "of the new release")
	if err != nil {
		return all, err
	}
	// What fails explains whatever the operator did not get to, and then its status.
	fails := func(s symptom) bool { return !isExempt(u.opts.Exempt, s, nil) }
	if slices.ContainsFunc(without(u.after.troubles, u.fresh[0].troubles), fails) {
		return all, nil
	}
	rewritten, _ := u.after.Since(*u.before.Snapshot)
	differences, own := u.compare(want, u.after.Snapshot, rewritten)
	differences = slices.DeleteFunc(differences, func(s symptom) bool {
		return slices.ContainsFunc(u.after.troubles, func(refused symptom) bool { return refused.object == s.object })
	})
	if !slices.ContainsFunc(differences, fails) {
		differences = append(differences, own...)
	}
	return append(all, byObject("after the upgrade, beside a new installation", differences)...), nil
}

func (u *upgradeSweep) disruptions(old *state.Expected) (all []symptom) {
	changed, deleted := u.after.Since(*u.before.Snapshot)
	for _, id := range deleted {
		if message := u.fateOf(id); message != "" {
			all = append(all, symptomAt(Replaced, id, Detail{Message: message}, ""))
		}
	}
	for _, d := range changed {
		detail := Detail{Path: d.Path, Message: fmt.Sprintf("changes from %s to %s", d.Want, d.Is)}
		switch {
		case d.Is == state.Hidden && d.Want == state.Hidden:
			detail.Message = "gets another value"
		case d.Is == d.Want:
			detail.Message = "changes, if only for a while"
		}
		switch {
		case u.restarts(d):
			all = append(all, symptomAt(Restart, d.Object, detail, ""))
		// Annotations hold hashes, which change with anything that they cover.
		case old.IsRandom(d.Object, d.Path) && !u.isChildStatus(d) && !strings.Contains(d.Path, ".metadata.annotations"):
			all = append(all, symptomAt(Regenerated, d.Object, detail, ""))
		}
	}
	// What a cluster's controllers made is in no snapshot.
	known := slices.Clone(deleted)
	for _, w := range u.after.log.Operator {
		id := w.ID()
		if w.Created && w.Subresource == "" {
			known = append(known, id)
		}
		removes := w.Changed && (strings.HasPrefix(w.Verb, "delete") || w.Subresource == "eviction")
		if !removes || !id.Precious() || id.Resource == "replicasets" || slices.Contains(known, id) {
			continue
		}
		kind := Replaced
		if id.Resource == "pods" {
			kind = Restart
		}
		all, known = append(all, symptomAt(kind, id, Detail{Message: "is deleted"}, "")), append(known, id)
	}
	return all
}

// fateOf says nothing of an object that the new release has no use for, unless it held data or ran Pods.
func (u *upgradeSweep) fateOf(id state.ID) string {
	switch successor := u.after.Successor(*u.before.Snapshot, id); {
	case successor == id.Name:
		return "is deleted and made again"
	case successor != "":
		return "is replaced by " + successor
	case id.Precious():
		return "is deleted"
	}
	return ""
}

func (u *upgradeSweep) restarts(d state.Difference) bool {
	rolls := slices.Contains([]string{"deployments", "statefulsets", "daemonsets"}, d.Object.Resource) &&
		u.after.Value(d.Object, ".spec.updateStrategy", ".type") != `"OnDelete"`
	return d.Object.Group == "apps" && rolls && plan.Within(d.Path, ".spec.template")
}
