package plan

import (
	"iter"
	"slices"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/schemadiff"
)

// Risk is a live version whose objects might not fit the new schemas.
type Risk struct {
	Version string
	Changes []schemadiff.Change
}

// Risks decides which objects must be looked at. It finds none unless a schema
// that they will pass through is narrower than the one by which they are read.
func (p *Plan) Risks() []Risk {
	live, target := p.Live.Spec, p.Target.Spec
	before, after := schemas(live), schemas(target)
	stored := p.Live.Status.StoredVersions
	if p.borrowsWebhook() {
		// The migration converts every object, and leaves it in this version.
		stored = []string{target.Storage()}
	}
	var risks []Risk
	for _, version := range live.Versions() {
		name := version.Name()
		isStored := slices.Contains(stored, name)
		var changes []schemadiff.Change
		// With a webhook, only a read in a version shows what its clients see.
		if after[name] != nil && (isStored || live.HasWebhook() && version.Served() && target.Version(name).Served()) {
			changes = append(changes, schemadiff.Change{From: before[name], To: after[name]})
		}
		if isStored && !target.HasWebhook() {
			changes = append(changes, p.relabelings(name, before, after)...)
		}
		changes = slices.DeleteFunc(changes, func(c schemadiff.Change) bool { return !c.Narrows() })
		if len(changes) > 0 {
			risks = append(risks, Risk{name, changes})
		}
	}
	return risks
}

// relabelings returns the other versions that an object stored in version will
// pass through. Without a webhook the server relabels it, and prunes it.
func (p *Plan) relabelings(version string, before, after map[string]*schemadiff.Schema) []schemadiff.Change {
	live, storage := p.Live.Spec, p.Target.Spec.Storage()
	var changes []schemadiff.Change
	if version != storage && (storage != live.Storage() || len(p.Removed) > 0 || live.HasWebhook()) {
		changes = append(changes, schemadiff.Change{From: before[version], To: after[storage]})
	}
	// A client of any served version writes back what it read.
	for _, served := range p.Target.Spec.Served() {
		change := schemadiff.Change{From: before[version], To: after[served], Storage: after[storage]}
		wasServed := live.Version(served).Served()
		if wasServed && (!live.HasWebhook() || p.undoesEdit(strategyPath)) {
			change.Before = before[served]
		}
		if served != version && (wasServed || !p.undoesEdit("spec.versions")) {
			changes = append(changes, change)
		}
	}
	return changes
}

// Tightened yields each served version that gains a rule of validation, with the
// live version in which to read the objects for it.
func (p *Plan) Tightened() iter.Seq2[string, schemadiff.Change] {
	live, target := p.Live.Spec, p.Target.Spec
	return func(yield func(string, schemadiff.Change) bool) {
		for _, version := range target.Served() {
			readAs := version
			if live.Version(version) == nil && !target.HasWebhook() {
				readAs = live.Storage()
			}
			change := schemadiff.Change{From: schemadiff.Of(live, readAs), To: schemadiff.Of(target, version)}
			if live.Version(readAs).Served() && change.Tightens() && !yield(readAs, change) {
				return
			}
		}
	}
}

// Erased returns, as "v1 lacks spec.color", the fields that the plan adds and
// that a client of another served version would erase by writing an object back.
func (p *Plan) Erased() (erased []string) {
	live, target := p.Live.Spec, p.Target.Spec
	if target.HasWebhook() || p.undoesEdit("spec.versions") && live.Version(target.Storage()) != nil {
		return nil
	}
	before, after := schemas(live), schemas(target)
	for _, v := range target.Versions() {
		// A field that only another version had could not be stored until now.
		known := []*schemadiff.Schema{before[live.Storage()]}
		switch name := v.Name(); {
		case name == target.Storage():
		case !v.Served():
			continue
		case before[name] != nil:
			known = append(known, before[name])
		}
		for _, served := range target.Served() {
			for _, path := range after[v.Name()].Beyond(append(known, after[served])...) {
				erased = append(erased, served+" lacks "+path)
			}
		}
	}
	slices.Sort(erased)
	return slices.Compact(erased)
}

func schemas(s crd.Spec) map[string]*schemadiff.Schema {
	byName := map[string]*schemadiff.Schema{}
	for _, v := range s.Versions() {
		byName[v.Name()] = schemadiff.Of(s, v.Name())
	}
	return byName
}

// undoesEdit reports whether the plan takes back an edit of a field, and is no
// upgrade. It then brings back a state that the objects have been in.
func (p *Plan) undoesEdit(path string) bool {
	applied := p.Live.Annotations[crd.AppliedAnnotation]
	return p.edited(path) && (applied == "" || applied == p.shippedDigest())
}

// edited reports whether, within one release, neither we nor the CRD's creator
// set a field.
func (p *Plan) edited(path string) bool {
	installers := append(slices.Clone(p.owners["spec.group"]), p.opts.FieldManager)
	return len(p.owners[path]) > 0 && p.order == 0 &&
		!slices.ContainsFunc(p.owners[path], func(owner string) bool { return slices.Contains(installers, owner) })
}

// WithoutBrokenWebhook returns the live spec with the manifest's conversion, for
// when the live webhook keeps the objects from being read. It returns nil if
// that is no remedy, or would let writes prune what the webhook converts.
func (p *Plan) WithoutBrokenWebhook() crd.Spec {
	live, next := p.Live.Spec, p.Next().Spec
	if jsonvalue.Equal(live["conversion"], next["conversion"]) || !next.HasWebhook() && !p.undoesEdit(strategyPath) {
		return nil
	}
	return live.WithConversionOf(next)
}

// Converted returns the stored versions that a migration takes through a webhook.
func (p *Plan) Converted() []string {
	if p.Action != Migrate || !p.Next().Spec.HasWebhook() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Live.Status.StoredVersions), func(v string) bool { return v == p.Target.Spec.Storage() })
}

// Preview returns the live spec as it must be to show what the webhook makes of
// the objects, with storage where it is. It returns nil if it is that already.
func (p *Plan) Preview() crd.Spec {
	live, next, storage := p.Live.Spec, p.Next().Spec, p.Target.Spec.Storage()
	if live.HasWebhook() && live.Version(storage).Served() &&
		!(schemadiff.Change{From: schemadiff.Of(next, storage), To: schemadiff.Of(live, storage)}).Narrows() {
		return nil
	}
	return live.WithVersion(next.Version(storage)).WithConversionOf(next)
}

// ServedAs returns a served version that shows all that is stored in version, or "".
func ServedAs(live crd.Spec, version string) string {
	if live.Version(version).Served() {
		return version
	}
	for _, other := range live.Served() {
		if !live.HasWebhook() && !(schemadiff.Change{From: schemadiff.Of(live, version), To: schemadiff.Of(live, other)}).Narrows() {
			return other
		}
	}
	return ""
}
