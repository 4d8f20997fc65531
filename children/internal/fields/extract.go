package fields

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

// Extract returns those fields of stored that one of the managers owns.
func (es Entries) Extract(managers []string, stored map[string]any) map[string]any {
	owned := fieldpath.NewSet()
	for _, e := range es {
		if slices.Contains(managers, e.Manager) {
			owned = owned.Union(fieldowner.Parse(e.FieldsV1))
		}
	}
	return extract(owned, stored).(map[string]any)
}

func extract(owned *fieldpath.Set, v any) any {
	pick := func(element fieldpath.PathElement, v any) (any, bool) {
		if inner, found := owned.Children.Get(element); found {
			return extract(inner, v), true
		}
		return v, owned.Members.Has(element)
	}
	switch v := v.(type) {
	case map[string]any:
		picked := map[string]any{}
		for name, field := range v {
			if field, ours := pick(fieldpath.FieldNameElement(name), field); ours {
				picked[name] = field
			}
		}
		return picked
	case []any:
		elements, picked := slices.AppendSeq(slices.Collect(owned.Children.All()), owned.Members.All()), []any{}
		for _, item := range v {
			if i := slices.IndexFunc(elements, func(e fieldpath.PathElement) bool { return matches(e, item) }); i >= 0 {
				item, _ = pick(elements[i], item)
				picked = append(picked, item)
			}
		}
		return picked
	}
	return v
}
