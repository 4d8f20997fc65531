// Package state compares the objects at the end of a step with those of two
// reference runs. It does no I/O.
//
// Three things keep values that differ by chance out of the comparison. The
// server's bookkeeping is dropped. UIDs, cluster IPs and current times are
// replaced by placeholders. Any other field in which the reference runs
// differ is taken to be random, and [Expected] asks less of it.
package state

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// ID names an object in every version of its API.
type ID struct{ Group, Resource, Namespace, Name string }

func (id ID) String() string { return id.Resource + " " + path.Join(id.Namespace, id.Name) }

func (id ID) isSecret() bool { return id.Group == "" && id.Resource == "secrets" }

// field is the path to a scalar, such as .spec.ports[0] and .port.
type field struct{ parent, name string }

func (f field) String() string { return f.parent + f.name }

// value is a scalar as JSON, and what happened to it in the step.
type value struct {
	json string
	// rewritten: it had one value, and then another.
	rewritten bool
	// renewed: it ends with another value than the step found.
	renewed bool
	// kept: it ends with the value that the step found. A new field is neither.
	kept bool
}

// Snapshot is the objects at one moment.
type Snapshot struct {
	objects []object
	lives   []life
	secrets Secrets
}

type object struct {
	id     ID
	uid    types.UID
	fields map[field]value
	// vanished has the fields that went in the step, though they may be back.
	vanished sets.Set[field]
	// created: the run made it, and did not just write to it.
	created bool
	// garbage: its owners are gone, so a garbage collector would delete it.
	garbage bool
}

// History follows the objects of one run through their versions.
type History struct {
	mask func(*unstructured.Unstructured)

	mu      sync.Mutex
	objects map[ID]*record
	lives   lives
	secrets Secrets
	// asked has each value that the spec of a custom resource has had.
	asked sets.Set[string]
}

type record struct {
	exists    bool
	created   bool
	uid       types.UID
	revision  uint64
	owners    []metav1.OwnerReference
	clusterIP string
	fields    map[field]string
	// last keeps each field's value when the field or the object goes, and
	// atStart is what it held when the step began.
	last, atStart map[field]string
	rewritten     sets.Set[field]
	vanished      []field
}

// NewHistory returns a history that passes each object through mask, if there is one.
func NewHistory(mask func(*unstructured.Unstructured)) *History {
	return &History{
		mask: mask, objects: map[ID]*record{}, secrets: Secrets{}, asked: sets.New[string](),
		lives: lives{current: map[ID]types.UID{}, uids: sets.New[types.UID]()},
	}
}

// BeginStep starts to note changes afresh.
func (h *History) BeginStep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lives.beginStep()
	for _, r := range h.objects {
		r.atStart, r.rewritten, r.vanished = maps.Clone(r.last), sets.New[field](), nil
	}
}

// ObserveUID enters the UID in the reply to a write, or none if the object is
// gone. By the time of a read, a controller may have made its successor.
func (h *History) ObserveUID(id ID, uid types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lives.see(id, uid)
}

// ObserveCreation enters that the run has made an object.
func (h *History) ObserveCreation(id ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recordOf(id).created = true
}

func (h *History) recordOf(id ID) *record {
	if h.objects[id] == nil {
		h.objects[id] = &record{last: map[field]string{}, rewritten: sets.New[field]()}
	}
	return h.objects[id]
}

// Observe enters an object as JSON, or its absence if body is nil.
func (h *History) Observe(id ID, body []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.recordOf(id)
	r.exists = body != nil
	if !r.exists {
		h.lives.see(id, "")
		return nil
	}
	var obj unstructured.Unstructured
	if err := obj.UnmarshalJSON(body); err != nil {
		return fmt.Errorf("%s is not a JSON object with a kind", id) // The error would quote the object.
	}
	revision := wire.ParseRevision(obj.GetResourceVersion())
	if revision < r.revision {
		return nil // Reads may overtake each other. One revision may have two forms, as when a CRD gains a default.
	}
	r.uid, r.revision, r.owners = obj.GetUID(), revision, obj.GetOwnerReferences()
	r.clusterIP, _, _ = unstructured.NestedString(obj.Object, "spec", "clusterIP")
	h.lives.see(id, r.uid)
	if id.isSecret() {
		h.secrets.add(obj.Object)
	}
	// The group of a CRD has a dot. client-go's scheme cannot tell, since tests add their types to it.
	if strings.Contains(id.Group, ".") && id.Resource != "customresourcedefinitions" {
		addScalars(h.asked, obj.Object["spec"])
	}
	if h.mask != nil {
		h.mask(&obj)
	}
	had := r.fields
	r.fields = fieldsOf(id, &obj, h.asked)
	for f := range had {
		if _, has := r.fields[f]; !has {
			r.vanished = append(r.vanished, f)
		}
	}
	for f, now := range r.fields {
		if before, known := r.last[f]; known && before != now {
			r.rewritten.Insert(f)
		}
		r.last[f] = now
	}
	return nil
}

// ObserveRefused takes the body of a write that failed. If it is a Secret's, its
// values are hidden too, since the server may quote them in its refusal.
func (h *History) ObserveRefused(id ID, body []byte) {
	var secret map[string]any
	if id.isSecret() && json.Unmarshal(body, &secret) == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.secrets.add(secret)
	}
}

// Secrets returns the values that Secrets have had so far, and those of a spec that they held.
func (h *History) Secrets() Secrets {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.secrets.withParts(h.asked)
}

// Snapshot returns the objects as last observed.
func (h *History) Snapshot() Snapshot {
	h.mu.Lock()
	defer h.mu.Unlock()
	live := h.live()
	known := map[string]string{}
	for uid := range h.lives.uids {
		known[string(uid)] = "<UID of a deleted object>"
	}
	for uid, id := range live {
		known[string(uid)], known[h.objects[id].clusterIP] = "<UID>", "<cluster IP>"
	}
	s := Snapshot{secrets: h.secrets.withParts(h.asked).alsoAs(func(text string) string { return withPlaceholders(text, known) })}
	for _, e := range h.lives.events {
		e.id.Namespace, e.id.Name = withPlaceholders(e.id.Namespace, known), withPlaceholders(e.id.Name, known)
		s.lives = append(s.lives, e)
	}
	for id, r := range h.objects {
		if !r.exists {
			continue
		}
		_, isLive := live[r.uid]
		id.Namespace, id.Name = withPlaceholders(id.Namespace, known), withPlaceholders(id.Name, known)
		obj := object{id: id, uid: r.uid, fields: map[field]value{}, vanished: sets.New(r.vanished...), created: r.created, garbage: !isLive}
		for f, now := range r.fields {
			before, had := r.atStart[f]
			at := field{withPlaceholders(f.parent, known), withPlaceholders(f.name, known)}
			obj.fields[at] = value{withPlaceholders(now, known), r.rewritten.Has(f), had && before != now, had && before == now}
		}
		s.objects = append(s.objects, obj)
	}
	slices.SortFunc(s.objects, func(a, b object) int { return strings.Compare(a.id.String(), b.id.String()) })
	return s
}

// live returns the objects that exist and are not garbage.
func (h *History) live() map[types.UID]ID {
	live := map[types.UID]ID{}
	for id, r := range h.objects {
		if r.exists {
			live[r.uid] = id
		}
	}
	isLive := func(owner metav1.OwnerReference) bool {
		_, ok := live[owner.UID]
		return ok || !h.lives.uids.Has(owner.UID)
	}
	for before := -1; before != len(live); {
		before = len(live)
		maps.DeleteFunc(live, func(_ types.UID, id ID) bool {
			r := h.objects[id]
			_, deleting := r.fields[field{".metadata", ".deletionTimestamp"}] // and held by a finalizer
			return len(r.owners) > 0 && !deleting && !slices.ContainsFunc(r.owners, isLive)
		})
	}
	return live
}

var uidAddressOrTime = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+(\.\d+){3}|\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)

// withPlaceholders leaves unknown UUIDs, which may be passwords, and times far
// from now, which may be the user's.
func withPlaceholders(text string, known map[string]string) string {
	return uidAddressOrTime.ReplaceAllStringFunc(text, func(match string) string {
		if placeholder, ok := known[match]; ok {
			return placeholder
		}
		if at, err := time.Parse(time.RFC3339, match); err == nil && time.Since(at).Abs() < time.Hour {
			return "<time>"
		}
		return match
	})
}

// toJSON is for the scalars of an unstructured object, which cannot fail.
func toJSON(scalar any) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(scalar)
	return strings.TrimSuffix(b.String(), "\n")
}
