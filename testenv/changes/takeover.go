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
	// A write that is refused only after an upgrade explains whatever the operator did not get to.
	if len(u.after.troubles) > len(u.fresh[0].troubles) {
		return all, nil
	}
	return append(all, byObject("after the upgrade, beside a new installation", u.compare(want, u.after.Snapshot))...), nil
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
		if d.Is == d.Want {
			detail.Message = "gets another value"
		}
		switch {
		case u.restarts(d):
			all = append(all, symptomAt(Restart, d.Object, detail, ""))
		// Annotations hold hashes, which change with anything that they cover.
		case old.IsRandom(d.Object, d.Path) && !strings.Contains(d.Path, ".metadata.annotations"):
			all = append(all, symptomAt(Regenerated, d.Object, detail, ""))
		}
	}
	for _, w := range u.after.log.Operator {
		if w.Group == "" && w.Resource == "pods" && !w.DryRun && (strings.HasPrefix(w.Verb, "delete") || w.Subresource == "eviction") && !slices.Contains(deleted, w.ID()) {
			all = append(all, symptomAt(Restart, w.ID(), Detail{Message: "is deleted"}, ""))
		}
	}
	return all
}

// fateOf says nothing of an object that the new release has no use for, unless it held data or ran Pods.
func (u *upgradeSweep) fateOf(id state.ID) string {
	before := u.before.Created()
	for _, other := range u.after.Created() {
		if other == id {
			return "is deleted and made again"
		}
		if other.Group == id.Group && other.Resource == id.Resource && other.Namespace == id.Namespace && !slices.Contains(before, other) {
			return "is replaced by " + other.Name
		}
	}
	if id.Precious() {
		return "is deleted"
	}
	return ""
}

func (u *upgradeSweep) restarts(d state.Difference) bool {
	rolls := slices.Contains([]string{"deployments", "statefulsets", "daemonsets"}, d.Object.Resource) &&
		u.after.Value(d.Object, ".spec.updateStrategy", ".type") != `"OnDelete"`
	return d.Object.Group == "apps" && rolls && plan.Within(d.Path, ".spec.template")
}
