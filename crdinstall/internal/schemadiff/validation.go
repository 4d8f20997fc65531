package schemadiff

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Tightens reports whether c.To has a rule of validation that c.From lacks.
func (c Change) Tightens() bool { return tightens(c.From.shipped, c.To.shipped) }

func tightens(from, to jsonvalue.Object) bool {
	for key, value := range to {
		switch key {
		case "description", "title", "example", "externalDocs", "default", "type", "nullable", "x-kubernetes-preserve-unknown-fields":
		case "properties":
			for name, property := range jsonvalue.AsObject(value) {
				was := jsonvalue.Dig(from, key, name)
				if (was != nil || from["x-kubernetes-preserve-unknown-fields"] == true) && tightens(was, jsonvalue.AsObject(property)) {
					return true
				}
			}
		case "items", "additionalProperties":
			if tightens(jsonvalue.Dig(from, key), jsonvalue.AsObject(value)) {
				return true
			}
		default:
			if !jsonvalue.Equal(from[key], value) {
				return true
			}
		}
	}
	return false
}

// Blocks returns the fields for which c.To refuses even a write that leaves
// object as it is, unless c.From did so too. The server overlooks a broken rule
// in a value that has not changed, but not at the root, and it cannot compare a
// value that has a free-form field in it.
func (c Change) Blocks(ctx context.Context, object jsonvalue.Object) ([]string, error) {
	after, err := c.To.objections(ctx, c.To.read(object))
	if len(after) == 0 {
		return nil, err
	}
	if before, err := c.From.objections(ctx, object); err != nil || len(before) > 0 {
		return nil, err
	}
	return after, nil
}

// validator is what the server validates an update with.
type validator struct {
	schema     validation.SchemaValidator
	structural *structural.Structural
	rules      *cel.Validator
}

func lazyValidator(schema jsonvalue.Object) func() (validator, error) {
	return sync.OnceValues(func() (v validator, err error) {
		var typed apiextensionsv1.JSONSchemaProps
		var internal apiextensions.JSONSchemaProps
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(schema, &typed); err != nil {
			return v, err
		}
		if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&typed, &internal, nil); err != nil {
			return v, err
		}
		if v.structural, err = structural.NewStructural(&internal); err != nil {
			return v, err
		}
		v.rules = cel.NewValidator(v.structural, true, celconfig.PerCallLimit)
		v.schema, _, err = validation.NewSchemaValidator(&internal)
		return v, err
	})
}

// objections names the fields that fail an update of object to itself, without their values.
func (s *Schema) objections(ctx context.Context, object any) (fields []string, err error) {
	v, err := s.validator()
	if err != nil {
		return nil, fmt.Errorf("read the schema: %w", err)
	}
	same := common.NewCorrelatedObject(object, object, &model.Structural{Structural: v.structural})
	faults := validation.ValidateCustomResourceUpdate(nil, object, object, v.schema, validation.WithRatcheting(same))
	if len(faults) == 0 {
		faults, _ = v.rules.Validate(ctx, nil, v.structural, object, object, celconfig.RuntimeCELCostBudget, cel.WithRatcheting(same))
	}
	for _, fault := range faults {
		if !strings.HasPrefix(fault.Detail, "rule compile error") { // the server may know newer functions
			fields = append(fields, fmt.Sprintf("%s (%s)", fault.Field, fault.Type))
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields), nil
}
