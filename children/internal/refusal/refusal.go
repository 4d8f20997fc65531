// Package refusal reads why the server found an applied object invalid.
package refusal

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// The server has no type of cause for an immutable field, only these words.
var immutable = regexp.MustCompile(`(?i)immutable|(may not|cannot|can not) (be )?(change|update|modif)|updates to .* forbidden`)

// Immutable returns the fields that err says cannot be changed.
func Immutable(err error) []string {
	var fields []string
	for _, cause := range apierror.Causes(err) {
		if cause.Field != "" && immutable.MatchString(withoutValue(cause)) && !slices.Contains(fields, cause.Field) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// Malformed reports a document that does not fit the schema of its kind, as with
// an unknown field or two list items of one name. The server answers that with 500.
func Malformed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

// Redacted returns err without the values that the server quotes, which can be a
// whole Pod template.
func Redacted(err error) error {
	if Malformed(err) {
		return redacted{regexp.MustCompile(`, got .*`).ReplaceAllString(err.Error(), ""), err}
	}
	var lines []string
	for _, cause := range apierror.Causes(err) {
		if cause.Field == "" {
			return err
		}
		lines = append(lines, cause.Field+": "+withoutValue(cause))
	}
	if lines == nil {
		return err
	}
	return redacted{strings.Join(lines, "; "), err}
}

type redacted struct {
	text  string
	cause error
}

func (r redacted) Error() string { return r.text }
func (r redacted) Unwrap() error { return r.cause }

// withoutValue turns "Invalid value: <value>: <detail>" into "Invalid value: <detail>".
func withoutValue(cause metav1.StatusCause) string {
	label, rest, _ := strings.Cut(cause.Message, ": ")
	if !slices.Contains([]string{"Invalid value", "Unsupported value", "Duplicate value", "Not found"}, label) {
		first, _, _ := strings.Cut(cause.Message, "\n") // a diff of a Pod may follow
		return first
	}
	for depth := 0; rest != ""; {
		skip := 1
		switch rest[0] {
		case '"':
			quoted, _ := strconv.QuotedPrefix(rest)
			skip = max(1, len(quoted))
		case '{', '[', '(':
			depth++
		case '}', ']', ')':
			depth--
		case ':':
			if depth == 0 {
				return label + rest
			}
		}
		rest = rest[skip:]
	}
	return label
}
