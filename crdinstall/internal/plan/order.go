package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/schemadiff"
	"github.com/reconcilekit/reconcilekit/internal/release"
)

// maxReplaced bounds the digests that a CRD records.
const maxReplaced = 16

// hold returns Yield or Suspend, with the reason, if the live CRD is to be left
// alone. The reason is "" if it is not.
func (p *Plan) hold() (Action, string) {
	live, target := p.Live.Spec, p.Target.Spec
	switch {
	case p.order > 0 && !p.opts.Downgrade && p.opts.Release == "":
		return Yield, fmt.Sprintf("the cluster has the release %s, and this manifest has none; set Release (--release), or Downgrade (--downgrade) to overwrite it", p.Live.Release())
	case p.order > 0 && !p.opts.Downgrade:
		return Yield, fmt.Sprintf("the cluster has the newer release %s; set Downgrade (--downgrade) to overwrite it", p.Live.Release())
	case len(p.Live.Content().Diff(p.Target)) == 0:
	case p.Live.Annotations[release.GuardAnnotation] == "off" && p.Manifest.Annotations[release.GuardAnnotation] != "off":
		return Suspend, fmt.Sprintf("it has the annotation %s=off; remove that to apply the manifest", release.GuardAnnotation)
	case slices.Equal(live.Served(), target.Served()) && covers(target, live) && !covers(live, target):
		// This only adds fields. So a manifest that an older one replaced comes back.
	case p.order == 0 && !p.opts.Downgrade && slices.Contains(replaced(p.Live), p.shippedDigest()):
		return Yield, "another manifest has replaced this one; raise Release (--release), or set Downgrade (--downgrade) to go back to it"
	}
	return p.Action, ""
}

// Unfit reports that the CRD is left alone although it lacks a version or a
// field of the manifest, and no release shows that the manifest is the older.
func (p *Plan) Unfit() bool {
	older := p.opts.Release != "" && p.order > 0
	return p.Reason != "" && !older && !covers(p.Live.Spec, p.Target.Spec)
}

// covers reports whether a serves each version that b serves, with all its fields.
func covers(a, b crd.Spec) bool {
	return !slices.ContainsFunc(b.Served(), func(v string) bool {
		return !a.Version(v).Served() || schemadiff.Change{From: schemadiff.Of(b, v), To: schemadiff.Of(a, v)}.Narrows()
	})
}

// recordReplaced has the target remember the manifest that it replaces, where no
// release tells which of the two is the newer. Another tool records no digest,
// so the live spec counts too. An edit does not, as it may be the next release
// applied by hand.
func (p *Plan) recordReplaced() {
	live, digests, shipped := p.Live.Spec, replaced(p.Live), p.shippedDigest()
	if i := slices.Index(digests, shipped); i >= 0 {
		digests = digests[:i]
	}
	earlier := []string{p.Live.Annotations[crd.AppliedAnnotation]}
	if !p.edited("spec.versions") && live.Digest(false) != p.Manifest.Spec.Digest(false) {
		// Nothing says whether that tool's manifest had the webhook, or it was added.
		earlier = append(earlier, live.Digest(live.HasWebhook()), live.Digest(live.HasWebhook() && p.onlyOurs(strategyPath)))
	}
	for _, digest := range earlier {
		if digest != "" && digest != shipped && !p.opts.Downgrade && !slices.Contains(digests, digest) {
			digests = append(digests, digest)
		}
	}
	delete(p.Target.Annotations, crd.ReplacedAnnotation)
	if len(digests) > 0 && p.order == 0 {
		p.Target.Annotations[crd.ReplacedAnnotation] = strings.Join(digests[max(0, len(digests)-maxReplaced):], " ")
	}
}

// InterimBody is the live CRD with a spec that is a step towards the target. It
// records the replaced spec already, as the next plan no longer sees that.
func (p *Plan) InterimBody(spec crd.Spec) jsonvalue.Object {
	live := *p.Live
	live.Annotations = labels.Merge(live.Annotations, nil)
	if digests := p.Target.Annotations[crd.ReplacedAnnotation]; digests != "" {
		live.Annotations[crd.ReplacedAnnotation] = digests
	}
	p.recordOrigin(live.Annotations)
	return live.Body(spec)
}

func (p *Plan) shippedDigest() string { return p.Manifest.Spec.Digest(p.Manifest.Spec.HasWebhook()) }

func replaced(live *crd.Live) []string {
	return strings.Fields(live.Annotations[crd.ReplacedAnnotation])
}
