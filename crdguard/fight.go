package crdguard

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
}

// pause is the least time from the last repair to the next.
func (f fight) pause() time.Duration {
	if f.repairs < freeRepairs {
		return 0
	}
	return min(time.Second<<min(f.repairs-freeRepairs, 10), longestPause)
}

func (f fight) remaining(now time.Time) time.Duration {
	return max(0, f.pause()-now.Sub(f.last))
}

func (f fight) afterRepair(now time.Time) fight {
	if now.Sub(f.last) > f.pause()+peace {
		f.repairs = 0
	}
	return fight{f.repairs + 1, now}
}

// writers names the field managers that own the changed paths. Kubernetes does
// not record who removed a field or deleted an object.
func writers(crd *metav1.ObjectMeta, changes []string) string {
	var names []string
	if crd != nil {
		for _, entry := range crd.ManagedFields {
			var fields fieldSet
			if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && slices.ContainsFunc(changes, fields.owns) {
				names = append(names, entry.Manager)
			}
		}
	}
	if len(names) == 0 {
		return "an unrecorded writer"
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " or ")
}

// fieldSet is the tree in a managedFields entry.
type fieldSet map[string]fieldSet

// owns takes a path such as "spec.versions[0].served". Keys may hold dots.
func (s fieldSet) owns(path string) bool {
	for key, children := range s {
		name, isField := strings.CutPrefix(key, "f:")
		rest, matches := strings.CutPrefix(path, name)
		if isField && matches && (rest == "" || rest[0] == '[' || rest[0] == '.' && children.owns(rest[1:])) {
			return true
		}
	}
	return false
}
