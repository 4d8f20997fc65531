package children

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// dataHashes has the objects of one list's RestartOn, so that each is hashed once.
type dataHashes map[store.Key]dataHash

type dataHash struct {
	of    client.Object
	hash  string
	empty bool
}

func (hs dataHashes) of(obj client.Object, kind schema.GroupVersionKind, converter *intent.Converter) (dataHash, error) {
	key := store.Key{Kind: kind.GroupKind(), NamespacedName: client.ObjectKeyFromObject(obj)}
	if known := hs[key]; reflect.DeepEqual(known.of, obj) {
		return known, nil
	}
	doc, err := converter.Of(obj, kind)
	if err != nil {
		return dataHash{}, err
	}
	data, _ := doc.Object["data"].(map[string]any)
	hash, err := intent.DataHash(doc.Unstructured)
	hs[key] = dataHash{obj, hash, len(data) == 0}
	return hs[key], err
}

// ownHash leaves out the keys that are handed over, whose values in the list may be new each time.
func (it *item) ownHash() (string, error) {
	doc, err := it.kind.converter.Of(it.Object, it.kind.gvk)
	if err != nil {
		return "", err
	}
	for _, field := range it.HandOver {
		intent.Remove(doc.Object, strings.SplitN(field, ".", 2))
	}
	return intent.DataHash(doc.Unstructured)
}

// restart is what one annotation of RestartOn stands for.
type restart struct {
	// Value is the annotation's or, for a Secret, a version that changes at least
	// whenever the data does.
	Value  string
	Secret bool
	// Hash is that of a Secret's data. It stays in memory, since its reader can test guesses.
	Hash string
	// Released is what the release 6ccb1d5 would store, which restarts nothing.
	Released string
	// First is the annotation's value for a generated Secret that is as it was created.
	First string
	// Unsettled says that the object has yet to be applied, so the value stays as stored.
	Unsettled bool
}

// firstRevision starts the revision that a generated Secret is created with.
const firstRevision = "first-"

// onStored completes r for a listed Secret, from what is stored. Its resourceVersion would not
// do as a version, since that changes with each of our marks, and in a restore.
func (r restart) onStored(a *Applier, secret *item, plan bool) restart {
	v := secret.stored
	if v == nil || plan && secret.revision != "" {
		return restart{Secret: true, Value: "planned", Hash: "planned"}
	}
	uid, editors := string(v.GetUID()), fields.Entries(v.GetManagedFields()).Without(a.manager).WritersSince(v.GetCreationTimestamp(), "data")
	revision := cmp.Or(a.marks.Get(v, marks.Revision), uid)
	r.Value, r.Hash = opaque(revision, fmt.Sprint(editors, slices.Sorted(maps.Keys(v.Data)))), fmt.Sprint(secretData(v.Data).sum())
	if !secret.Once {
		return r
	}
	r.Hash += uid
	if revision == uid || strings.HasPrefix(revision, firstRevision) {
		if r.Released = uid; len(editors) == 0 {
			r.First = uid
		}
	}
	return r
}

// readsStored reports whether choose needs the stored value.
func (r restart) readsStored() bool { return r.Secret || r.Released != "" }

// choose returns the annotation's value, which stays as stored while the data does.
// Seen is the workload's mark of the versions that it has seen, and checked is what
// memo returned when this process last found the workload to be current.
func (r restart) choose(annotation, stored, seen, checked string) string {
	sameData := seenOf(seen, annotation) == r.seen(annotation) || seenOf(seen, annotation) == "" && stored == r.Released
	if hash, value, _ := strings.Cut(checked, " "); value == stored && r.Secret {
		sameData = hash == r.Hash
	}
	switch {
	case r.Unsettled, stored != "" && sameData:
		return stored
	case !r.Secret:
		return r.Value
	case r.First != "" && r.First != stored && seenOf(seen, annotation) != r.seen(annotation):
		return r.First
	}
	return opaque(r.Value, stored)
}

// seenOf returns the entry for one annotation in the mark of versions that were seen.
func seenOf(seen, annotation string) string {
	for entry := range strings.FieldsSeq(seen) {
		if strings.HasPrefix(entry, annotation+"=") {
			return entry
		}
	}
	return ""
}

func (r restart) seen(annotation string) string { return annotation + "=" + r.Value }

func (r restart) memo(value string) string { return r.Hash + " " + value }

// opaque makes a short name for a pair of values.
func opaque(a, b string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(a+"/"+b))) }
