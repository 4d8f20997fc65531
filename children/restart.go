package children

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// restart is what one annotation of RestartOn stands for. The fields are exported
// for the hash of the input.
type restart struct {
	// Hash is that of the data. Only a ConfigMap's is ever stored anew, since a
	// reader of a hash can test guesses.
	Hash string
	// Value is for Pods that start with this data.
	Value string
	// Outside says that it is a Secret that is no child. Value then changes with
	// every write to it, not only with its data.
	Outside bool
}

// versionOf names a version of obj, and says nothing about its contents.
func versionOf(obj client.Object) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(string(obj.GetUID())+"/"+obj.GetResourceVersion())))
}

// choose returns the annotation's value, which stays as stored while the data does.
// Seen is the workload's mark of the versions that it has seen, and checked is what
// memo returned when this process last found the workload to be current.
func (r restart) choose(annotation, stored, seen, checked string) string {
	unchanged := stored == r.Hash || // as the release 6ccb1d5 stored it
		r.Outside && (slices.Contains(strings.Fields(seen), r.seen(annotation)) || checked == r.memo(stored))
	if stored != "" && unchanged {
		return stored
	}
	return r.Value
}

func (r restart) seen(annotation string) string { return annotation + "=" + r.Value }

func (r restart) memo(value string) string { return r.Hash + " " + value }
