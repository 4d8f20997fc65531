package children

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/generated"
	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/store"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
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
func (d *document) generate(ctx context.Context, checked store.Checked) (err error) {
	stored, err := d.storedSecret(ctx)
	if err != nil {
		return err
	}
	defer failOnPanic("Derive", &err)
	fresh := valuesOf(d.body)
	next, rotates, err := generated.Recipe{Fresh: fresh, Rotate: d.item.Rotate, Derive: d.item.Derive}.Next(stored)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	asked := generated.Values{}
	for key := range fresh {
		asked[key] = nil
	}
	d.values = values{stored.Values, generated.Changes(stored.Values, next.Values), rotates}
	for _, key := range next.Derived {
		asked[key] = next.Values[key]
		if err := unstructured.SetNestedField(d.body.Object, base64.StdEncoding.EncodeToString(next.Values[key]), "data", key); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	d.data = hashData(d.child.applier.seed, &corev1.Secret{Data: asked})
	if live := d.child.live; live != nil && live.Digest == checked.Digest && d.data.sum() == checked.Data && !rotates {
		d.values.changes = nil // what is stored is what a webhook made of the same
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
	_ = json.Unmarshal([]byte(scheme.Get(live, marks.Rotated)), &s.Rotated)
	if s.Rotated == nil && scheme.Get(live, marks.Fingerprint) == "" || d.child.own.relation(d.child.key, live) < marks.Likely {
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
func (w writer) provision(ctx context.Context, values generated.Values) (err error) {
	if w.doc.item.Provision == nil || w.child.plan {
		return nil
	}
	defer failOnPanic("Provision", &err)
	return w.doc.item.Provision(ctx, generated.Clone(values))
}

func failOnPanic(function string, err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("its %s panicked: %v", function, v)
	}
}

// refused leaves the service with the stored values, if the server will not take new ones.
func (w writer) refused(ctx context.Context, err error) error {
	if err == nil || isStale(err) || apierror.Transient(err) {
		return err
	}
	return errors.Join(err, w.provision(ctx, w.doc.values.stored))
}

// editedValue reports whether another writer has set a value that is about to change.
func (d *document) editedValue() bool {
	others := d.child.entries().Without(d.child.applier.manager)
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.values.changes)), func(key string) bool { return others.OwnedByAny("data", key) })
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
			return action, w.refused(ctx, err)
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
	err := w.child.patch(ctx, types.MergePatchType, w.child.marksPatch(w.doc.wanted, changes))
	return action, w.refused(ctx, orImmutable(err))
}
