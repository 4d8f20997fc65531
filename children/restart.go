package children

import (
	"crypto/sha256"
	"fmt"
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

// restart is what one annotation of RestartOn stands for.
type restart struct {
	// Hash is that of the data. Only a ConfigMap's is ever stored anew, since a
	// reader of a hash can test guesses.
	Hash string
	// Value is the annotation's or, for a Secret, a version that changes at least
	// whenever the data does.
	Value  string
	Secret bool
	// First is the annotation's value until a generated Secret is seen to change.
	First string
	// Unsettled says that the object has yet to be applied, so the value stays as stored.
	Unsettled bool
}

// restartOnGenerated is for a Secret with Once, whose data the list does not have. Its
// resourceVersion would not do as a version, since that changes with each of our marks.
func (a *Applier) restartOnGenerated(v *store.Version, aboutToChange bool) restart {
	revision := a.marks.Get(v, marks.Revision)
	r := restart{Secret: true, Hash: fmt.Sprintf("%s.%x", v.GetUID(), secretData(v.Data).sum())}
	if aboutToChange {
		revision, r.Hash = "planned", "planned"
	}
	if revision == "" {
		r.First = string(v.GetUID())
	}
	r.Value = string(v.GetUID()) + "." + opaque(revision, fields.Entries(v.GetManagedFields()).Without(a.manager).Writers("data"))
	return r
}

// choose returns the annotation's value, which stays as stored while the data does.
// Seen is the workload's mark of the versions that it has seen, and checked is what
// memo returned when this process last found the workload to be current.
func (r restart) choose(annotation, stored, seen, checked string) string {
	if r.Unsettled {
		return stored
	}
	if !r.Secret {
		return r.Value
	}
	// The release 6ccb1d5 stored the UID of a generated Secret, and no version.
	sameData := slices.Contains(strings.Fields(seen), r.seen(annotation)) || stored == r.First && seenOf(seen, annotation) == ""
	if hash, value, _ := strings.Cut(checked, " "); value == stored {
		sameData = hash == r.Hash
	}
	if stored != "" && sameData || stored == r.Hash { // the release 6ccb1d5 stored the hash
		return stored
	}
	if stored != r.First && !strings.Contains(seenOf(seen, annotation), r.First) { // the Secret is new to the workload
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
