package crdinstall

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// risk is a stored version whose objects might not fit the new schemas.
type risk struct {
	version string
	targets []shape
}

// risks decides which objects must be looked at. It finds none unless a schema
// narrows or objects are headed for another version.
func (p *plan) risks() []risk {
	live, storage := p.live.Spec, p.spec.storage()
	versions := p.live.Status.StoredVersions
	if p.borrowsWebhook() {
		// The migration converts every object, and leaves it in this version.
		versions = []string{storage}
	}
	var risks []risk
	for _, v := range versions {
		var targets []shape
		if p.spec.version(v) != nil {
			targets = append(targets, p.spec.shape(v))
		}
		// Without a webhook, a write relabels an object and prunes it.
		moves := storage != live.storage() || len(p.dropped) > 0 || live.hasWebhook()
		if v != storage && moves && !p.spec.hasWebhook() {
			targets = append(targets, p.spec.shape(storage))
		}
		targets = slices.DeleteFunc(targets, func(to shape) bool { return !narrows(live.shape(v), to) })
		if len(targets) > 0 {
			risks = append(risks, risk{v, targets})
		}
	}
	return risks
}

// window returns a served version that shows all that is stored in version, or "".
func window(live spec, version string) string {
	if live.version(version).served() {
		return version
	}
	for _, other := range live.served() {
		if !live.hasWebhook() && !narrows(live.shape(version), live.shape(other)) {
			return other
		}
	}
	return ""
}

// inspect refuses a plan that would lose stored data. If that cannot be told
// until a version is served, it sets p.serveFirst.
func (r *run) inspect(ctx context.Context, p *plan) error {
	if r.opts.Force || !p.live.everServed() {
		return nil
	}
	live := p.live.Spec
	uses := map[loss]FieldUse{}
	for _, risk := range p.risks() {
		through := window(live, risk.version)
		if through == "" {
			if err := r.inspectUnserved(ctx, p, risk.version); err != nil {
				return err
			}
			continue
		}
		found := tally{}
		from := live.shape(risk.version)
		err := eachPage(ctx, r.client, live, through, "", func(objects []object) error {
			for _, o := range objects {
				found.add(o, from, risk.targets)
			}
			return nil
		})
		if err != nil {
			return err
		}
		// Each version lists the same objects, so the counts do not add up.
		for l, use := range found {
			if use.Count > uses[l].Count {
				uses[l] = use
			}
		}
	}
	if len(uses) == 0 {
		return nil
	}
	fields := slices.SortedFunc(maps.Values(uses), func(a, b FieldUse) int { return strings.Compare(a.Path, b.Path) })
	return &DataLossError{Fields: fields[:min(len(fields), maxFields)]}
}

func (r *run) inspectUnserved(ctx context.Context, p *plan, version string) error {
	if len(p.live.Spec.served()) > 0 {
		if _, total, err := r.someInstances(ctx, p.live); total == 0 {
			return err
		}
	}
	if p.spec.version(version).served() || p.action == Migrated && r.opts.Migrate {
		p.serveFirst = append(p.serveFirst, version)
		return nil
	}
	return fmt.Errorf("%w: they may be stored as %s, which is not served; serve it, or go on unchecked with Force (--force)", ErrUninspectable, version)
}

const maxFields = 100

// tally counts the objects that use each endangered field, in bounded memory.
type tally map[loss]FieldUse

func (t tally) add(o object, from shape, targets []shape) {
	lost := map[loss]bool{}
	for _, to := range targets {
		losses("", o, from, to, func(l loss) { lost[l] = true })
	}
	for l := range lost {
		use, known := t[l]
		if !known && len(t) == maxFields {
			continue
		}
		use.Path, use.Retyped = l.path, l.retyped
		if use.Count++; use.Count <= sampleSize {
			meta := dig(o, "metadata")
			use.Objects = append(use.Objects, objectName(asString(meta["namespace"]), asString(meta["name"])))
		}
		t[l] = use
	}
}
