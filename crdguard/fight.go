package crdguard

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

const (
	freeRepairs  = 3
	longestPause = 5 * time.Minute
	// peace is how long a repair must last, beyond its pause, to end a fight.
	peace = time.Minute
)

// fight counts the repairs of one CRD that did not last.
type fight struct {
	repairs int
	last    time.Time
	// pause is the least time from the last repair to the next.
	pause   time.Duration
	backoff wait.Backoff
}

func (f fight) remaining(now time.Time) time.Duration {
	return max(0, f.pause-now.Sub(f.last))
}

func (f fight) afterRepair(now time.Time) fight {
	if now.Sub(f.last) > f.pause+peace {
		f = fight{backoff: wait.Backoff{Duration: time.Second, Factor: 2, Cap: longestPause, Steps: math.MaxInt}}
	}
	if f.repairs++; f.repairs >= freeRepairs {
		f.pause = f.backoff.Step()
	}
	f.last = now
	return f
}

// writers names the field managers that own the changed paths. Kubernetes does
// not record who removed a field or deleted an object.
func writers(crd *metav1.ObjectMeta, changes []string) string {
	names := sets.New[string]()
	if crd != nil {
		for owned, managers := range fieldowner.Of(crd.ManagedFields) {
			// A list is owned whole, and a struct by its fields.
			if slices.ContainsFunc(changes, func(path string) bool {
				return path == owned || strings.HasPrefix(path, owned+"[") || strings.HasPrefix(path, "spec.") && strings.HasPrefix(owned, path+".")
			}) {
				names.Insert(managers...)
			}
		}
	}
	return cmp.Or(strings.Join(sets.List(names), " or "), "an unrecorded writer")
}
