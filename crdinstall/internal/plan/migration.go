package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Next is the content to write now: the target or, for a migration, the target
// with the versions that it removes.
func (p *Plan) Next() crd.Content {
	next := p.Target
	if p.Action != Migrate {
		return next
	}
	// Rewriting through any other version would prune to that one's schema.
	next.Spec = next.Spec.Serving(next.Spec.Storage())
	if p.borrowsWebhook() {
		next.Spec = next.Spec.WithConversionOf(p.Live.Spec)
	}
	mark := next.Spec.Digest(next.Spec.HasWebhook())
	for _, name := range p.Removed {
		next.Spec = next.Spec.WithVersion(widen(p.Live.Spec.Version(name), next.Spec).WithMark(mark))
	}
	next.Annotations = maps.Clone(next.Annotations)
	p.recordOrigin(next.Annotations)
	return next
}

// borrowsWebhook reports whether the migration keeps, until its end, a webhook
// that the manifest drops and that can convert to the new storage version.
func (p *Plan) borrowsWebhook() bool {
	live, target := p.Live.Spec, p.Target.Spec
	return len(p.Dropped) > 0 && live.HasWebhook() && !target.HasWebhook() && live.Version(target.Storage()) != nil
}

// recordOrigin notes the versions that a migration starts from, the storage
// version first, so that a later call can go back to them.
func (p *Plan) recordOrigin(annotations map[string]string) {
	switch live := p.Live.Spec; {
	case p.Origin() != nil:
		annotations[crd.MigratingAnnotation] = p.Live.Annotations[crd.MigratingAnnotation]
	case p.Action == Migrate && live.Storage() != p.Target.Spec.Storage():
		names := []string{live.Storage()}
		for _, v := range live.Versions() {
			if v.Name() != live.Storage() {
				names = append(names, v.Name())
			}
		}
		annotations[crd.MigratingAnnotation] = strings.Join(names, " ")
	}
}

// Origin returns the live spec with the versions and the storage version from
// which an unfinished migration started, or nil if there is none.
func (p *Plan) Origin() crd.Spec {
	if p.Action != Migrate {
		return nil
	}
	names := strings.Fields(p.Live.Annotations[crd.MigratingAnnotation])
	if len(names) == 0 || !slices.Contains(p.Live.Status.StoredVersions, names[0]) {
		return nil
	}
	var versions []any
	for _, v := range p.Live.Spec.Versions() {
		if slices.Contains(names, v.Name()) {
			versions = append(versions, jsonvalue.With(v, v.Name() == names[0], "storage"))
		}
	}
	return jsonvalue.With(p.Live.Spec, versions, "versions")
}

// Retreat returns the body that takes the live CRD back to how it was before a
// migration. A version that has been added since stays, but is not served:
// objects may be stored in it, which then need the webhook or its fields too.
func Retreat(live *crd.Live, before crd.Spec) jsonvalue.Object {
	spec, moved := before, live.Spec.Storage() != before.Storage()
	if moved {
		spec = before.WithConversionOf(live.Spec)
	}
	var versions []any
	for _, v := range before.Versions() {
		if moved {
			v = widen(v, live.Spec)
		}
		versions = append(versions, jsonvalue.Object(v.WithMark("")))
	}
	spec = jsonvalue.With(spec, versions, "versions")
	for _, v := range live.Spec.Versions() {
		if before.Version(v.Name()) == nil {
			spec = spec.WithVersion(jsonvalue.With(v, false, "served"))
		}
	}
	back := *live
	back.Annotations = maps.Clone(live.Annotations)
	delete(back.Annotations, crd.MigratingAnnotation)
	return back.Body(spec)
}

// widen gives v the fields of the storage version of s, unless a webhook
// converts. A write through v then erases none of them.
func widen(v crd.Version, s crd.Spec) crd.Version {
	if s.HasWebhook() || v["schema"] == nil {
		return v
	}
	root := func(v crd.Version) jsonvalue.Object { return jsonvalue.Dig(v, "schema", "openAPIV3Schema") }
	return jsonvalue.With(v, union(root(v), root(s.Version(s.Storage()))), "schema", "openAPIV3Schema")
}

// union returns the schema a, with room for what only b keeps.
func union(a, b jsonvalue.Object) jsonvalue.Object {
	const preserve = "x-kubernetes-preserve-unknown-fields"
	if a == nil {
		return withoutRules(b)
	}
	if a["type"] != b["type"] {
		return a
	}
	wide := maps.Clone(a)
	if b[preserve] == true {
		wide[preserve] = true
	}
	// What a keeps without declaring it must stay free-form.
	for _, key := range []string{"items", "additionalProperties"} {
		own, theirs := jsonvalue.Dig(a, key), jsonvalue.Dig(b, key)
		if theirs != nil && (own != nil || a[preserve] != true && a["properties"] == nil) {
			wide[key] = union(own, theirs)
		}
	}
	for name, theirs := range jsonvalue.Dig(b, "properties") {
		if own := jsonvalue.Dig(a, "properties", name); own != nil || a[preserve] != true && a["additionalProperties"] == nil {
			wide = jsonvalue.With(wide, union(own, jsonvalue.AsObject(theirs)), "properties", name)
		}
	}
	return wide
}

// withoutRules leaves out the CEL rules, which the server may find too costly
// in a list or a map that has no limit.
func withoutRules(schema jsonvalue.Object) jsonvalue.Object {
	schema = jsonvalue.With(schema, nil, "x-kubernetes-validations")
	for _, key := range []string{"items", "additionalProperties"} {
		if below := jsonvalue.Dig(schema, key); below != nil {
			schema[key] = withoutRules(below)
		}
	}
	for name, below := range jsonvalue.Dig(schema, "properties") {
		schema = jsonvalue.With(schema, withoutRules(jsonvalue.AsObject(below)), "properties", name)
	}
	return schema
}
