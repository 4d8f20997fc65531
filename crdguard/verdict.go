package crdguard

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

// verdict is what to do about a CRD that is not as shipped.
type verdict int

const (
	// awaitWatch: the watch is behind, and may yet show a suspension or a newer
	// release. Its event will start another reconcile.
	awaitWatch verdict = iota
	standBy
	yield
	awaitDeletion
	observe
	repair
)

// decide takes the CRD's live metadata, which is nil if it is absent.
func decide(state crdinstall.State, live *metav1.ObjectMeta, seen sighting, opts Options) verdict {
	switch {
	case differs(live, seen.current):
		return awaitWatch
	case seen.suspended:
		return standBy
	case state == crdinstall.Newer || outranks(seen.release, opts.Release):
		return yield
	case live != nil && live.DeletionTimestamp != nil:
		return awaitDeletion
	case opts.ObserveOnly:
		return observe
	}
	return repair
}

func asShipped(skew crdinstall.Skew) bool {
	return skew.State == crdinstall.InSync || skew.State == crdinstall.NotEstablished
}

func suspended(crd *metav1.ObjectMeta) bool { return crd.Annotations[Annotation] == "off" }

func isRelease(s string) bool {
	_, err := version.ParseSemantic(s)
	return err == nil
}

// outranks reports whether theirs is a release, and ours is lower or none.
func outranks(theirs, ours string) bool {
	return isRelease(theirs) && (!isRelease(ours) || version.MustParseSemantic(ours).LessThan(version.MustParseSemantic(theirs)))
}
