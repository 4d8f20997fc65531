package refusal_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reconcilekit/reconcilekit/children/internal/refusal"
)

func TestARefusalIsReadWithoutItsValues(t *testing.T) {
	spec := field.NewPath("spec")
	for _, c := range []struct {
		cause     *field.Error
		text      string
		immutable bool
	}{
		{field.Invalid(spec, map[string]string{"a": `}: "private`}, "field is immutable"), "Invalid value: field is immutable", true},
		{field.Invalid(spec, []string{"private"}, "may not change once set"), "Invalid value: may not change once set", true},
		{field.Forbidden(spec, "pod updates may not change fields\n- private"), "Forbidden: pod updates may not change fields", true},
		{field.Invalid(spec, "is: immutable", "must be a DNS name"), "Invalid value: must be a DNS name", false},
		{field.Invalid(spec, -1, "must be positive"), "Invalid value: must be positive", false},
		{field.Invalid(spec, field.OmitValueType{}, "frozen: ask the owner"), "Invalid value: frozen: ask the owner", false},
		{field.Invalid(spec, field.OmitValueType{}, `"a" must be set`), `Invalid value: "a" must be set`, false},
		{field.Invalid(spec, field.OmitValueType{}, "immutable"), "Invalid value: immutable", true},
		{field.Invalid(spec, true, "failed rule: self.a == oldSelf.a"), "Invalid value: failed rule: self.a == oldSelf.a", true},
		{field.Invalid(spec, nil, "failed rule: self >= oldSelf"), "Invalid value: failed rule: self >= oldSelf", false},
		{field.Invalid(spec, 1, "failed rule: self.a == oldSelf.a || self.status.idle"), "Invalid value: failed rule: self.a == oldSelf.a || self.status.idle", false},
		{&field.Error{Type: field.ErrorTypeInvalid, Field: "spec", BadValue: map[string]any{"private": func() {}}, Detail: "no"}, "Invalid value: no", false},
		{field.Duplicate(spec, "private"), "Duplicate value", false},
		{field.Forbidden(spec, "may not specify more than 1 handler type"), "Forbidden: may not specify more than 1 handler type", false},
	} {
		err := apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "a", field.ErrorList{c.cause})
		assert.EqualError(t, refusal.Redacted(err), "spec: "+c.text)
		assert.True(t, apierrors.IsInvalid(refusal.Redacted(err)))
		_, immutable := refusal.Immutable(err)
		assert.Equal(t, c.immutable, immutable, c.text)
	}
}
