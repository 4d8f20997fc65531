package changes

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
)

// Exemption accepts what matches all the parts that it names. The rest of a finding
// still fails. One that matches nothing is an error, unless changes were skipped or
// cut by a limit.
type Exemption struct {
	Kind Kind
	// Field, such as "spec.paused", matches the changes of it, of its parents and of what is inside it.
	Field string
	// Object is a resource such as "deployments", or one object such as "deployments/web".
	Object string
	// Path is a field of that object, or a parent of it, such as ".spec.replicas".
	Path string
	// Reason says why it is right. It is required.
	Reason string
}

// String names the parts that must match.
func (e Exemption) String() string {
	parts := []string{"kind=" + string(e.Kind), "field=" + e.Field, "object=" + e.Object, "path=" + e.Path}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return strings.HasSuffix(part, "=") }), ",")
}

func (e Exemption) validate() error {
	switch {
	case e.String() == "":
		return errors.New("an exemption names no kind, field, object or path")
	case strings.TrimSpace(e.Reason) == "":
		return fmt.Errorf("the exemption %s has no reason", e)
	case e.Kind != "" && !slices.Contains(allKinds(), e.Kind):
		return fmt.Errorf("the exemption %s names none of the kinds %q", e, allKinds())
	}
	return nil
}

func (e Exemption) matches(s symptom, fields []string) bool {
	return (e.Kind == "" || e.Kind == s.kind) &&
		(e.Field == "" || slices.ContainsFunc(fields, func(field string) bool { return plan.Within(field, e.Field) || plan.Within(e.Field, field) })) &&
		(e.Object == "" || e.Object == s.object.Resource || e.Object == s.object.Resource+"/"+s.object.Name) &&
		(e.Path == "" || plan.Within(s.Path, e.Path))
}

func isExempt(exemptions []Exemption, s symptom, fields []string) bool {
	return slices.ContainsFunc(exemptions, func(e Exemption) bool { return e.matches(s, fields) })
}

// unmatched returns an error for each exemption that matches none of the symptoms.
func unmatched(exemptions []Exemption, all []sighting) error {
	var errs []error
	for _, e := range exemptions {
		if !slices.ContainsFunc(all, func(seen sighting) bool {
			return slices.ContainsFunc(seen.symptoms, func(s symptom) bool { return e.matches(s, seen.fields) })
		}) {
			errs = append(errs, fmt.Errorf("the exemption %s matches no finding; correct it or remove it", e))
		}
	}
	return errors.Join(errs...)
}
