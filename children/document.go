package children

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
)

// document is what one child should be. It depends on the live version.
type document struct {
	child   *request
	item    *item
	body    *unstructured.Unstructured // without marks, and the fields that are handed over
	initial map[int]any                // their values, by index in item.handOver
	wanted  marks.Marks
	memos   map[string]string // for store.Checked
}

func (d *document) build(ctx context.Context, restarts map[string]restart, memos map[string]string) (err error) {
	if d.body, err = intent.Of(d.item.Object, d.child.kind.gvk); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	d.body.SetNamespace(d.child.key.Namespace)
	d.child.applier.marks.Strip(d.body, d.child.own.owner)
	seen, err := d.annotatePods(ctx, restarts, memos)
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
	d.wanted = d.child.applier.marks.For(d.child.own.owner, string(d.item.Prune), d.item.Prune != PruneNever && marks.CanRefer(d.child.own.owner, d.child.key.Namespace))
	fingerprint := marks.Once
	if !d.item.Once {
		if fingerprint, err = intent.Fingerprint(marked(d.body, d.wanted)); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	d.setMark(marks.Fingerprint, fingerprint)
	d.setMark(marks.Child, marks.Name(d.child.key).String())
	d.setMark(marks.Secrets, seen)
	if d.child.live == nil {
		return nil
	}
	if revision := d.child.applier.marks.Get(d.child.live, marks.Revision); d.item.restarts {
		d.setMark(marks.Revision, revision)
	} else {
		d.setMark(marks.Revision, "")
	}
	switch {
	case d.child.own.keptByHand(d.child.live):
		d.wanted.Reference = nil
		delete(d.wanted.Annotations, d.child.applier.marks.Key(marks.Prune))
	case d.item.Prune == "" && d.child.own.wroteMark(d.child.live, marks.Prune):
		d.setMark(marks.Prune, "")
	}
	return nil
}

func (d *document) setMark(m marks.Mark, value string) {
	d.wanted.Annotations[d.child.applier.marks.Key(m)] = value
}

// annotatePods puts the values of RestartOn into the document, and returns the mark Secrets.
func (d *document) annotatePods(ctx context.Context, restarts map[string]restart, memos map[string]string) (string, error) {
	if len(restarts) == 0 {
		return "", nil
	}
	var stored map[string]string
	var seenBefore string
	// Where the value is the hash, as for a ConfigMap, the stored one does not matter.
	if d.child.live != nil && slices.ContainsFunc(slices.Collect(maps.Values(restarts)), func(r restart) bool { return r.Hash != "" && r.Value != r.Hash }) {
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
		if r.Outside && value != r.Hash {
			seen, d.memos[annotation] = append(seen, r.seen(annotation)), r.memo(value)
		}
	}
	slices.Sort(seen)
	return strings.Join(seen, " "), nil
}

// changesData reports whether the document is a Secret with other data than is stored.
func (d *document) changesData() bool {
	if d.child.live.Data == nil {
		return false
	}
	ours := hashData(d.child.applier.seed, d.body)
	for key, hash := range ours {
		if stored, set := d.child.live.Data[key]; !set || stored != hash {
			return true
		}
	}
	for key := range d.child.live.Data {
		if _, set := ours[key]; !set && d.child.entries().Owns(d.child.applier.manager, "data", key) && !d.item.handsOver("data", key) {
			return true
		}
	}
	return false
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
