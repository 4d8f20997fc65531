package crdguard

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/release"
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
func decide(state crdinstall.State, live *metav1.ObjectMeta, seen sighting, ours string, observeOnly bool) verdict {
	switch {
	case differs(live, seen.current):
		return awaitWatch
	case seen.suspended:
		return standBy
	case state == crdinstall.Newer || release.Compare(seen.release, ours) > 0:
		return yield
	case live != nil && live.DeletionTimestamp != nil:
		return awaitDeletion
	case observeOnly:
		return observe
	}
	return repair
}

func asShipped(skew crdinstall.Skew) bool {
	return skew.State == crdinstall.InSync || skew.State == crdinstall.NotEstablished
}

func suspended(crd *metav1.ObjectMeta) bool { return crd.Annotations[Annotation] == "off" }
