// Package refusal reads why the server found an applied object invalid.
package refusal

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// immutableWord is not part of a name, a path or a quoted value.
const immutableWord = `(?i)(^|[\s(])immutable($|[^\w/.-]|\.($|\W))`

var (
	// The server has no type of cause for an immutable field, only these words.
	immutable = regexp.MustCompile(immutableWord + `|(may not|cannot|can not) (be )?(change|update|modif|add or remove)|updates to .* forbidden|` +
		`failed rule: .*\b(self[\w.?]* *== *oldSelf|oldSelf[\w.?]* *== *self)`)
	// A denial that names no field may be about anything, such as who may write, so it must say more.
	denial          = regexp.MustCompile(`(?s) denied (?:the )?request(.*)`)
	immutableDenial = regexp.MustCompile(immutableWord + `|(may not|cannot|can not) be \w+ (after creation|once (set|created))`)
	// These make a refusal one that may pass by itself.
	passing = regexp.MustCompile(`(?i)\b(while|until|during|again|retry|later|yet|now|currently|temporar\w+|in progress|wait|busy|allocated)\b|[sS]elf\.status\b`)
	// These make it depend on something else, which may be a state.
	conditional = regexp.MustCompile("(?i)\\b(when|if|unless|before|as long as) [^`]")

	word = regexp.MustCompile(`^[A-Za-z]+$`)
	got  = regexp.MustCompile(`, got .*`)
)

// Immutable reports whether err says that something can never be changed in place, and
// returns the fields that it names.
func Immutable(err error) (fields []string, is bool) {
	named := false
	for _, cause := range apierror.Causes(err) {
		named = named || cause.Field != ""
		if text := withoutValue(cause); cause.Field != "" && immutable.MatchString(text) && lasts(text) && !slices.Contains(fields, cause.Field) {
			fields = append(fields, cause.Field)
		}
	}
	if named || err == nil || apierror.Transient(err) {
		return fields, len(fields) > 0
	}
	reason := denial.FindStringSubmatch(err.Error())
	return nil, reason != nil && immutableDenial.MatchString(reason[1]) && lasts(reason[1])
}

func lasts(reason string) bool {
	return !passing.MatchString(reason) && !conditional.MatchString(reason)
}

// NameTaken reports whether storage has refused a creation, which admission has passed by then.
func NameTaken(err error) bool {
	return apierrors.IsAlreadyExists(err) && !denial.MatchString(err.Error())
}

// Invalid returns the fields that the server's own validation has refused, rather than
// a webhook or a policy, unless that may pass.
func Invalid(err error) (fields []string) {
	if status, ok := errors.AsType[*apierrors.StatusError](err); !ok || denial.MatchString(status.Error()) {
		return nil
	}
	for _, cause := range apierror.Causes(err) {
		if passing.MatchString(withoutValue(cause)) {
			return nil
		}
		fields = append(fields, cause.Field)
	}
	return slices.Compact(fields)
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
		text := got.ReplaceAllString(err.Error(), "")
		if strings.Contains(text, "duplicate entries") {
			text += "; an apply needs each once, so keep only the item that should count"
		}
		return redacted{text, err}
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
	n := valueLength(rest)
	if n == 0 || word.MatchString(rest[:n]) && !slices.Contains([]string{"true", "false", "null"}, rest[:n]) {
		return cause.Message // a CEL rule on an object or a list quotes no value
	}
	return label + rest[n:]
}

// valueLength returns the length of the value that text starts with, or 0 if it starts
// with a sentence. A value is in JSON or Go, so its spaces are inside quotes or brackets.
func valueLength(text string) (n int) {
	for depth := 0; n < len(text); n++ {
		switch c := text[n]; {
		case c == '"':
			quoted, _ := strconv.QuotedPrefix(text[n:])
			n += max(0, len(quoted)-1)
		case c == '{' || c == '[' || c == '(':
			depth++
		case c == '}' || c == ']' || c == ')':
			depth--
		case c == ':' && depth == 0:
			return n
		case c == ' ' && depth == 0 && !strings.HasPrefix(text[n:], " {}"): // as in "interface {}"
			return 0
		}
	}
	return n
}
