package children

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// document is what one child should be. It depends on the live version.
type document struct {
	child   *request
	item    *item
	body    *unstructured.Unstructured // without marks, and the fields that are handed over
	initial map[int]any                // their values, by index in item.handOver
	wanted  marks.Marks
	data    secretData        // nil unless it is a Secret
	memos   map[string]string // for store.Checked
	lists   lists
	values  values
}

func (d *document) build(ctx context.Context, restarts map[string]restart, checked store.Checked) error {
	given, err := d.child.kind.converter.Of(d.item.Object, d.child.kind.gvk)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	d.body, d.lists = given.Unstructured, lists{kind: d.child.kind, manager: d.child.applier.manager}
	if !d.item.Once {
		d.lists.empty = emptyLists(given, d.item)
	}
	d.body.SetNamespace(d.child.key.Namespace)
	d.child.applier.marks.Strip(d.body, d.child.own.owner)
	seen, err := d.annotatePods(ctx, restarts, checked.Restarts)
	if err != nil {
		return err
	}
	d.initial = map[int]any{}
	for i, path := range d.item.handOver {
		if value, set, _ := unstructured.NestedFieldNoCopy(d.body.Object, path...); set {
			d.initial[i] = value
		}
		intent.Remove(d.body.Object, path)
	}
	d.wanted = d.marksFor(d.child.own.owner)
	fingerprint := marks.Once
	if !d.item.Once {
		if fingerprint, err = intent.Fingerprint(marked(d.body, d.wanted)); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	d.setMark(marks.Fingerprint, fingerprint)
	d.child.block(&d.wanted, d.item.Once)
	d.setMark(marks.Child, d.child.key.String())
	d.setMark(marks.Secrets, seen)
	if d.child.kind.isSecret() {
		d.markSecret(checked)
	}
	if d.item.generates() {
		if err := d.generate(ctx, checked); err != nil {
			return err
		}
	}
	if live := d.child.live; live != nil {
		if mark := d.child.applier.marks.Get(live, marks.Growing); mark != "" { // or an apply would remove it
			d.setMark(marks.Growing, mark)
		}
		d.lists.accepted = strings.Fields(d.child.applier.marks.Get(live, marks.Lists))
		if d.accept(); d.inherited() {
			d.accept(d.lists.filled(live))
		}
	}
	d.detach()
	switch own, live := d.child.own, d.child.live; {
	case live == nil, d.item.Prune == PruneNever:
	case own.keptByHand(live):
		d.wanted.Reference = nil
		delete(d.wanted.Annotations, d.child.applier.marks.Key(marks.Prune))
	case d.item.Prune == "" && own.wrotePolicy(live):
		d.setMark(marks.Prune, "")
	}
	return d.hold(ctx, checked)
}

func (d *document) marksFor(owner metav1.Object) marks.Marks {
	return d.child.applier.marks.For(owner, string(d.item.Prune), d.item.Prune != PruneNever && marks.CanRefer(owner, d.child.key.Namespace))
}

func (d *document) mark(m marks.Mark) string {
	return d.wanted.Annotations[d.child.applier.marks.Key(m)]
}

func (d *document) setMark(m marks.Mark, value string) {
	d.wanted.Annotations[d.child.applier.marks.Key(m)] = value
}

// onlyOwnerReplaced reports whether the stored fingerprint is that of this document
// for an earlier owner of the same name.
func (d *document) onlyOwnerReplaced() bool {
	scheme, owner, live := d.child.applier.marks, d.child.own.owner, d.child.live
	earlier := &metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: owner.GetName(), UID: types.UID(live.GetLabels()[scheme.Key(marks.Owner)])}
	if earlier.UID == "" || earlier.UID == owner.GetUID() {
		return false
	}
	fingerprint, _ := intent.Fingerprint(marked(d.body, d.marksFor(earlier))) // build has hashed the same
	return fingerprint == scheme.Get(live, marks.Fingerprint)
}

// markSecret sets the marks that stand in for a hash of a Secret's data.
func (d *document) markSecret(checked store.Checked) {
	scheme, live := d.child.applier.marks, d.child.live
	d.data = hashData(d.child.applier.seed, d.body)
	d.setMark(marks.Revision, "")
	d.setMark(marks.Rewritten, "")
	if live == nil {
		d.newRevision()
		return
	}
	if d.item.Once { // unlike the UID, the mark survives a restore
		d.setMark(marks.Revision, cmp.Or(scheme.Get(live, marks.Revision), string(live.GetUID())))
	} else if d.item.restarts {
		d.setMark(marks.Revision, scheme.Get(live, marks.Revision))
	}
	sameData := scheme.Get(live, marks.Rewritten) == d.generation()
	if checked.UID == live.GetUID() {
		sameData = checked.Data == d.data.sum()
	}
	if sameData && !d.item.Once && scheme.Get(live, marks.Rewritten) != "" {
		d.setMark(marks.Rewritten, d.generation())
	}
}

func (d *document) generation() string {
	return strconv.FormatInt(d.child.own.owner.GetGeneration(), 10)
}

func (d *document) newRevision() {
	if d.item.restarts || d.item.Once {
		d.item.revision = rand.Text()
		if d.item.Once && d.child.live == nil {
			d.item.revision = firstRevision + d.item.revision
		}
		d.setMark(marks.Revision, d.item.revision)
	}
}

// annotatePods puts the values of RestartOn into the document, and returns the mark Secrets.
func (d *document) annotatePods(ctx context.Context, restarts map[string]restart, memos map[string]string) (string, error) {
	if len(restarts) == 0 {
		return "", nil
	}
	var stored map[string]string
	var seenBefore string
	holds := d.child.live != nil && d.item.holds()
	if holds || d.child.live != nil && slices.ContainsFunc(slices.Collect(maps.Values(restarts)), restart.readsStored) {
		contents, err := d.child.contents(ctx)
		if err != nil {
			return "", err
		}
		stored, _, _ = unstructured.NestedStringMap(intent.PodTemplate(contents), "metadata", "annotations")
		seenBefore = d.child.applier.marks.Get(d.child.live, marks.Secrets)
	}
	var seen []string
	d.memos = map[string]string{}
	for annotation, r := range restarts {
		value := r.choose(annotation, stored[annotation], seenBefore, memos[annotation])
		if err := unstructured.SetNestedField(intent.PodTemplate(d.body.Object), value, "metadata", "annotations", annotation); err != nil {
			return "", fmt.Errorf("%w: RestartOn: %w", ErrInvalid, err)
		}
		switch {
		case r.Unsettled:
			seen, d.memos[annotation] = append(seen, seenOf(seenBefore, annotation)), memos[annotation]
		case !r.Secret:
		case holds && value != stored[annotation]: // the Pods have yet to see it
			seen = append(seen, r.seen(annotation)+".held")
		default:
			seen, d.memos[annotation] = append(seen, r.seen(annotation)), r.memo(value)
		}
	}
	slices.Sort(seen)
	return strings.TrimSpace(strings.Join(seen, " ")), nil
}

// lostField returns a field of ours that another writer has changed. If there is none,
// it learns the order of the lists.
func (d *document) lostField() (lost fieldpath.Path) {
	var stored func() map[string]any
	if !d.child.kind.builtIn() {
		stored = sync.OnceValue(func() map[string]any {
			contents, _ := intent.Contents(d.child.live.Object) // it came from the server
			return contents
		})
	}
	lost, d.lists.order = d.child.entries().Drift(d.child.applier.manager, d.body.Object, stored)
	return lost
}

// changesData reports whether the document is a Secret with other data than is stored.
func (d *document) changesData() bool {
	for key, hash := range d.data {
		if stored, set := d.child.live.Data[key]; !set || stored != hash {
			return true
		}
	}
	for key := range d.child.live.Data {
		if _, set := d.data[key]; !set && d.owns(key) && !d.item.handsOver("data", key) {
			return true
		}
	}
	return false
}

// lostData reports whether another writer has set a value of a Secret, maybe to ours.
func (d *document) lostData() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.data)), func(key string) bool { return !d.owns(key) })
}

func (d *document) owns(key string) bool {
	return d.child.entries().Owns(d.child.applier.manager, "data", key)
}

// with returns the document with its marks, and sets fields that are handed over.
func (d *document) with(values map[int]any) (*unstructured.Unstructured, error) {
	doc := marked(d.body, d.wanted)
	if len(values) > 0 {
		doc = doc.DeepCopy()
	}
	for i, value := range values {
		if unstructured.SetNestedField(doc.Object, value, d.item.handOver[i]...) != nil {
			return nil, fmt.Errorf("%w: %s cannot be handed over", ErrInvalid, d.item.HandOver[i])
		}
	}
	return doc, nil
}

// marked returns doc with the marks. The two share all but their metadata.
func marked(doc *unstructured.Unstructured, m marks.Marks) *unstructured.Unstructured {
	merged, metadata := m.Merged(doc), doc.Object["metadata"].(map[string]any)
	doc = &unstructured.Unstructured{Object: maps.Clone(doc.Object)}
	doc.Object["metadata"] = maps.Clone(metadata)
	doc.SetLabels(merged.Labels)
	doc.SetAnnotations(merged.Annotations)
	doc.SetOwnerReferences(merged.OwnerReferences)
	return doc
}
