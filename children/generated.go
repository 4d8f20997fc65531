package children

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/generated"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
)

// values is what becomes of the data of a Secret with Once.
type values struct {
	stored  generated.Values // empty in place of those that the list does not need
	changes generated.Values // a merge patch
	rotates bool
}

func (it *item) generates() bool { return it.Once && it.kind.isSecret() }

func (it *item) needsValues() bool { return it.Derive != nil || it.Provision != nil }

// generate works out the values of a Secret with Once, and the marks that go with them.
func (d *document) generate(ctx context.Context) error {
	stored, err := d.storedSecret(ctx)
	if err != nil {
		return err
	}
	next, rotates, err := generated.Recipe{Fresh: valuesOf(d.body), Rotate: d.item.Rotate, Derive: d.item.Derive}.Next(stored)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	d.values = values{stored.Values, generated.Changes(stored.Values, next.Values), rotates}
	for _, key := range next.Derived { // for its creation
		if err := unstructured.SetNestedField(d.body.Object, base64.StdEncoding.EncodeToString(next.Values[key]), "data", key); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	d.setJSONMark(marks.Derived, next.Derived, d.item.needsValues())
	d.setJSONMark(marks.Rotated, next.Rotated, len(next.Rotated) > 0)
	return nil
}

func (d *document) setJSONMark(m marks.Mark, value any, wanted bool) {
	var text []byte
	if wanted {
		text, _ = json.Marshal(value) // it is made of strings, or came from the server
	}
	d.setMark(m, string(text))
}

// storedSecret takes a read when the list first needs the values.
func (d *document) storedSecret(ctx context.Context) (s generated.Secret, _ error) {
	scheme, live := d.child.applier.marks, d.child.live
	if live == nil {
		return s, nil
	}
	// A mark that cannot be read counts as missing, and is repaired.
	_ = json.Unmarshal([]byte(scheme.Get(live, marks.Derived)), &s.Derived)
	if json.Unmarshal([]byte(scheme.Get(live, marks.Rotated)), &s.Rotated) != nil && scheme.Get(live, marks.Fingerprint) == "" {
		s.Rotated = d.item.Rotate // an adoption, or the loss of all marks, is no request
	}
	switch s.Values = live.Values; {
	case s.Values != nil:
	case d.item.needsValues():
		contents, err := d.child.contents(ctx)
		s.Values = valuesOf(&unstructured.Unstructured{Object: contents})
		return s, err
	default:
		s.Values = generated.Values{}
		for key := range live.Data {
			s.Values[key] = nil
		}
	}
	return s, nil
}

// provision tells the service outside the cluster of values that are stored, or about to be.
func (w writer) provision(ctx context.Context, values generated.Values) error {
	if w.doc.item.Provision == nil || w.child.plan {
		return nil
	}
	return w.doc.item.Provision(ctx, generated.Clone(values))
}

// provisionFirst precedes the creation of a Secret. A dry run shows that it is really
// missing and would be accepted, or the service would lose the stored password.
func (w writer) provisionFirst(ctx context.Context, doc *unstructured.Unstructured) error {
	if w.doc.item.Provision == nil {
		return nil
	}
	body, err := intent.Body(doc)
	if err != nil {
		return err
	}
	tried, err := w.child.tryPatch(ctx, types.ApplyPatchType, body, client.ForceOwnership)
	if err != nil {
		return err
	}
	return w.provision(ctx, valuesOf(tried))
}

// storeValues writes the values that change in an existing Secret, and its marks with them.
func (w writer) storeValues(ctx context.Context, action Action) (Action, error) {
	values, changes := w.doc.values.stored, w.doc.values.changes
	if len(changes) > 0 && w.doc.item.needsValues() {
		tried, err := w.child.tryPatch(ctx, types.MergePatchType, w.child.marksPatch(w.doc.wanted, changes))
		if err != nil {
			return action, err
		}
		if values = valuesOf(tried); maps.Equal(hashData(w.child.applier.seed, tried), w.child.live.Data) {
			changes = nil // a webhook turns ours into what is stored
		}
	}
	if err := w.provision(ctx, values); err != nil {
		return action, err
	}
	if len(changes) > 0 {
		w.doc.newRevision()
	} else if w.doc.wanted.On(w.child.live) {
		return Unchanged, nil
	}
	return action, orImmutable(w.child.patch(ctx, types.MergePatchType, w.child.marksPatch(w.doc.wanted, changes)))
}
