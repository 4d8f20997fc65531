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
		{field.Duplicate(spec, "private"), "Duplicate value", false},
		{field.Forbidden(spec, "may not specify more than 1 handler type"), "Forbidden: may not specify more than 1 handler type", false},
	} {
		err := apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "a", field.ErrorList{c.cause})
		assert.EqualError(t, refusal.Redacted(err), "spec: "+c.text)
		assert.True(t, apierrors.IsInvalid(refusal.Redacted(err)))
		assert.Equal(t, c.immutable, refusal.Immutable(err) != nil, c.text)
	}
}
