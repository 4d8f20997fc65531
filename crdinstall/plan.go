package crdinstall

import (
	"maps"
	"slices"

	semver "k8s.io/apimachinery/pkg/util/version"
)

// plan is what it takes to bring one live CRD to its manifest. Making one
// involves no request.
type plan struct {
	manifest *manifest
	live     *liveCRD // nil if there is none
	action   Action
	changes  []string

	// What the CRD should end up with.
	labels, annotations map[string]string
	finalizers          []string
	spec                spec

	// dropped lists the stored versions that spec lacks.
	dropped []string
	// serveFirst lists versions that must be served before the objects can be
	// inspected. It is filled in by the inspection.
	serveFirst []string
}

func newPlan(m *manifest, live *liveCRD, opts Options) *plan {
	p := &plan{manifest: m, live: live, action: Created}
	if live == nil || live.terminating() {
		live = &liveCRD{}
	}
	p.labels = overlay(live.Labels, m.labels, live.keysSetBy(opts.FieldManager, "labels"))
	p.annotations = overlay(live.Annotations, m.annotations, live.keysSetBy(opts.FieldManager, "annotations"))
	p.finalizers = slices.Clone(live.Finalizers)
	for _, f := range m.finalizers {
		if !slices.Contains(p.finalizers, f) {
			p.finalizers = append(p.finalizers, f)
		}
	}
	p.spec = targetSpec(m.spec, live.Spec, p.annotations, opts.KeepConversion)

	order := compareReleases(live.release(), opts.Release)
	yield := order > 0 && !opts.Downgrade
	release := opts.Release
	if yield || order == 0 {
		release = live.release()
	}
	delete(p.annotations, ReleaseAnnotation)
	if release != "" {
		p.annotations[ReleaseAnnotation] = release
	}
	if live.Spec == nil {
		return p
	}

	p.changes = diff(outline(live.Labels, live.Annotations, live.Finalizers, live.Spec), outline(p.labels, p.annotations, p.finalizers, p.spec))
	p.dropped = slices.DeleteFunc(slices.Clone(live.Status.StoredVersions), func(v string) bool { return p.spec.version(v) != nil })
	switch {
	case yield:
		p.action = Yielded
	case len(p.changes) == 0:
		p.action = Unchanged
	case len(p.dropped) > 0:
		p.action = Migrated
	default:
		p.action = Updated
	}
	return p
}

func (p *plan) result() Result {
	return Result{Action: p.action, Release: p.live.release(), Changes: p.changes}
}

// overlay puts shipped over live, and leaves out the keys that we set earlier
// and no longer ship.
func overlay(live, shipped map[string]string, ours map[string]bool) map[string]string {
	out := map[string]string{}
	for key, value := range live {
		if !ours[key] {
			out[key] = value
		}
	}
	maps.Copy(out, shipped)
	return out
}

// targetSpec is the shipped spec with the parts of live that others own.
func targetSpec(shipped, live spec, annotations map[string]string, keepConversion bool) spec {
	switch {
	case keepConversion && live == nil:
		return with(shipped, object{"strategy": "None"}, "conversion")
	case keepConversion:
		return with(shipped, live["conversion"], "conversion")
	case shipped.clientConfig() != nil && live.caBundle() != "" && (shipped.caBundle() == "" || asksForInjection(annotations)):
		return with(shipped, live.caBundle(), "conversion", "webhook", "clientConfig", "caBundle")
	}
	return shipped
}

// asksForInjection tells a CRD whose bundle an injector would put back.
func asksForInjection(annotations map[string]string) bool {
	return slices.ContainsFunc([]string{
		"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret",
		"cert-manager.io/inject-apiserver-ca", "service.beta.openshift.io/inject-cabundle",
	}, func(key string) bool { return annotations[key] != "" })
}

// compareReleases orders semantic versions. Anything else is below them all.
func compareReleases(a, b string) int {
	va, errA := semver.ParseSemantic(a)
	vb, errB := semver.ParseSemantic(b)
	switch {
	case errA == nil && (errB != nil || vb.LessThan(va)):
		return 1
	case errB == nil && (errA != nil || va.LessThan(vb)):
		return -1
	}
	return 0
}

// bridge is the spec under which a migration runs: the target, plus the stored
// versions that it drops.
func (p *plan) bridge() spec {
	// Rewriting through any other version would prune to that one's schema.
	s := p.spec.serving(p.spec.storage())
	versions := asList(s["versions"])
	for _, name := range p.dropped {
		versions = append(versions, with(p.live.Spec.version(name), false, "storage"))
	}
	s = with(s, versions, "versions")
	if p.borrowsWebhook() {
		s = with(s, p.live.Spec["conversion"], "conversion")
	}
	return s
}

// borrowsWebhook reports whether the migration keeps, until its end, a webhook
// that the manifest drops and that can convert to the new storage version.
func (p *plan) borrowsWebhook() bool {
	return len(p.dropped) > 0 && p.live.Spec.hasWebhook() && !p.spec.hasWebhook() && p.live.Spec.version(p.spec.storage()) != nil
}

// body is the whole CRD to send, with s for its spec. An update holds the
// resourceVersion that the plan was made from, so that it lands on nothing else.
func (p *plan) body(s spec) object {
	meta := maps.Clone(asObject(p.manifest.rest["metadata"]))
	meta["labels"], meta["annotations"], meta["finalizers"] = p.labels, p.annotations, p.finalizers
	if p.action != Created {
		meta["uid"], meta["resourceVersion"], meta["ownerReferences"] = p.live.UID, p.live.ResourceVersion, p.live.OwnerReferences
	}
	body := maps.Clone(p.manifest.rest)
	body["metadata"], body["spec"] = meta, s
	return body
}
