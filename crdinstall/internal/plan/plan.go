// Package plan decides what it takes to bring a live CRD to its manifest, and
// which stored objects that puts at risk. It makes no request.
package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/manifest"
	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
	"github.com/reconcilekit/reconcilekit/internal/release"
)

// Action is what a plan does to its CRD.
type Action int

// The actions.
const (
	Create  Action = iota
	Update         // replace the spec
	Migrate        // update, once the objects have left the versions that go
	Keep           // nothing differs
	Yield          // leave it to a newer manifest
	Suspend        // leave it to whoever turned its guard off
)

const strategyPath = "spec.conversion.strategy"

// Options are those of crdinstall.Options that bear on a plan.
type Options struct {
	Release, FieldManager string
	Downgrade             bool
}

// Plan is what it takes to bring one live CRD to its manifest.
type Plan struct {
	Manifest *manifest.Manifest
	Live     *crd.Live // nil if there is none
	// Target is what the CRD should end up with.
	Target  crd.Content
	Action  Action
	Changes []string
	// Reason says, for Yield and Suspend, why the CRD is left alone and what to do.
	Reason string
	// Removed lists the live versions that Target lacks, and Dropped those of
	// them in which objects may be stored.
	Removed, Dropped []string

	opts   Options
	owners map[string][]string
	order  int // positive if the live release is the higher
}

// New makes the plan for m.
func New(m *manifest.Manifest, live *crd.Live, opts Options) *Plan {
	p := &Plan{Manifest: m, Live: live, Action: Create, opts: opts}
	if live == nil || live.Terminating() {
		live = &crd.Live{}
	}
	p.owners = fieldowner.Of(live.ManagedFields)
	p.Target = p.merge(live.Content())

	p.order = release.Compare(live.Release(), opts.Release)
	recorded := opts.Release
	if p.order == 0 || p.order > 0 && !opts.Downgrade {
		recorded = live.Release()
	}
	delete(p.Target.Annotations, crd.ReleaseAnnotation)
	delete(p.Target.Annotations, crd.MigratingAnnotation)
	p.Target.Annotations[crd.AppliedAnnotation] = p.shippedDigest()
	if recorded != "" {
		p.Target.Annotations[crd.ReleaseAnnotation] = recorded
	}
	if live.Spec == nil {
		return p
	}

	p.Changes = live.Content().Diff(p.Target)
	for _, v := range live.Spec.Versions() {
		if p.Target.Spec.Version(v.Name()) == nil {
			p.Removed = append(p.Removed, v.Name())
		}
	}
	p.Dropped = slices.DeleteFunc(slices.Clone(live.Status.StoredVersions), func(v string) bool { return p.Target.Spec.Version(v) != nil })
	switch {
	case len(p.Changes) == 0:
		p.Action = Keep
	case len(p.Dropped) > 0:
		p.Action = Migrate
	default:
		p.Action = Update
	}
	p.Action, p.Reason = p.hold()
	if p.Writes() {
		p.recordReplaced()
	}
	return p
}

// Writes reports whether the plan changes the CRD.
func (p *Plan) Writes() bool { return p.Action != Keep && p.Reason == "" }

// merge returns the manifest's content with the parts of live that others own.
func (p *Plan) merge(live crd.Content) crd.Content {
	shipped := p.Manifest.Content
	c := crd.Content{
		Labels:      p.overlay("labels", live.Labels, shipped.Labels),
		Annotations: p.overlay("annotations", live.Annotations, shipped.Annotations),
		Finalizers:  slices.Clone(live.Finalizers),
		Spec:        shipped.Spec.WithConversionOf(shipped.Spec),
	}
	for _, f := range shipped.Finalizers {
		if !slices.Contains(c.Finalizers, f) {
			c.Finalizers = append(c.Finalizers, f)
		}
	}
	switch {
	case p.leavesWebhook(live.Spec):
		c.Spec = c.Spec.WithConversionOf(live.Spec)
	case c.Spec.ClientConfig() != nil && live.Spec.CABundle() != "" && (c.Spec.CABundle() == "" || asksForInjection(c.Annotations)):
		c.Spec = jsonvalue.With(c.Spec, live.Spec.CABundle(), "conversion", "webhook", "clientConfig", "caBundle")
	}
	return c
}

// leavesWebhook reports whether the live webhook is someone else's, and needed.
func (p *Plan) leavesWebhook(live crd.Spec) bool {
	shipped := p.Manifest.Spec
	versions := shipped.Versions()
	if !live.HasWebhook() || p.onlyOurs(strategyPath) || len(versions) < 2 {
		return false
	}
	// A test server has no Services, so it points the webhook at loopback.
	url := jsonvalue.AsString(live.ClientConfig()["url"])
	if shipped.ClientConfig()["service"] != nil {
		return strings.HasPrefix(url, "https://127.0.0.1:") || strings.HasPrefix(url, "https://localhost:")
	}
	return shipped["conversion"] == nil && slices.ContainsFunc(versions, func(v crd.Version) bool {
		return !jsonvalue.Equal(v["schema"], versions[0]["schema"])
	})
}

// onlyOurs reports whether we, and nobody else, set a field of the live CRD.
func (p *Plan) onlyOurs(path string) bool {
	return len(p.owners[path]) > 0 && !slices.ContainsFunc(p.owners[path], func(owner string) bool { return owner != p.opts.FieldManager })
}

// overlay puts shipped over live, and leaves out the keys that we alone set
// earlier and no longer ship.
func (p *Plan) overlay(field string, live, shipped map[string]string) map[string]string {
	out := map[string]string{}
	for key, value := range live {
		if !p.onlyOurs("metadata." + field + "." + key) {
			out[key] = value
		}
	}
	maps.Copy(out, shipped)
	return out
}

// asksForInjection tells a CRD whose bundle an injector would put back.
func asksForInjection(annotations map[string]string) bool {
	return slices.ContainsFunc([]string{
		"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret",
		"cert-manager.io/inject-apiserver-ca", "service.beta.openshift.io/inject-cabundle",
	}, func(key string) bool { return annotations[key] != "" })
}

// Replaces returns the CRD that the write lands on, or nil if it creates one.
func (p *Plan) Replaces() *crd.Live {
	if p.Action == Create {
		return nil
	}
	return p.Live
}

// Body is the whole CRD to send for [Plan.Next]. An update holds the
// resourceVersion that the plan was made from, so that it lands on nothing else.
func (p *Plan) Body() jsonvalue.Object {
	next := p.Next()
	meta := maps.Clone(jsonvalue.Dig(p.Manifest.Rest, "metadata"))
	meta["labels"], meta["annotations"], meta["finalizers"] = next.Labels, next.Annotations, next.Finalizers
	if live := p.Replaces(); live != nil {
		meta["uid"], meta["resourceVersion"], meta["ownerReferences"] = live.UID, live.ResourceVersion, live.OwnerReferences
	}
	body := maps.Clone(p.Manifest.Rest)
	body["metadata"], body["spec"] = meta, next.Spec
	return body
}
