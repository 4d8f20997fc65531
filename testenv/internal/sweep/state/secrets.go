package state

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Hidden stands in a report for a value of a Secret.
const Hidden = "(a Secret's value)"

// minEmbedded is the length from which a value is looked for inside a field.
const minEmbedded = 4

// Secrets has the values of Secrets, in the forms in which a copy could show.
type Secrets sets.Set[string]

func (s Secrets) add(secret map[string]any) {
	for _, name := range []string{"data", "stringData"} {
		values, _ := secret[name].(map[string]any)
		for _, v := range values {
			text, isText := v.(string)
			if !isText && v != nil {
				text = toJSON(v)
			}
			s.addValue(text)
			if plain, err := base64.StdEncoding.DecodeString(text); err == nil && name == "data" {
				s.addValue(string(plain))
			}
		}
	}
}

func (s Secrets) addValue(value string) {
	sets.Set[string](s).Insert(formsOf(value)...).Insert(percentDecoded(value)).Delete("")
}

// formsOf returns a value as it is, in JSON, in a refusal that quotes the server's JSON, and in a decoded query.
func formsOf(value string) []string {
	unquoted := func(text string) string { return text[1 : len(text)-1] }
	served, _ := json.Marshal(value) // It also escapes <, > and &.
	return []string{
		value, unquoted(toJSON(value)), unquoted(string(served)), unquoted(strconv.Quote(unquoted(string(served)))),
		strings.ReplaceAll(value, " ", "+"),
	}
}

var percentEscapes = regexp.MustCompile(`(%[[:xdigit:]]{2})+`)

// percentDecoded undoes the escapes of a URL anywhere in text. Each language escapes other characters.
func percentDecoded(text string) string {
	return percentEscapes.ReplaceAllStringFunc(text, func(escapes string) string {
		plain, _ := url.PathUnescape(escapes) // They are well-formed.
		return plain
	})
}

// alsoAs adds what rewrite makes of each value, for fields that are rewritten in that way.
func (s Secrets) alsoAs(rewrite func(string) string) Secrets {
	all := maps.Clone(s)
	for secret := range s {
		all[rewrite(secret)] = sets.Empty{}
	}
	return all
}

// With returns the values of both.
func (s Secrets) With(more Secrets) Secrets {
	return Secrets(sets.Set[string](s).Union(sets.Set[string](more)))
}

// withParts adds those of the values that one of s holds, as a URL does a password.
func (s Secrets) withParts(values sets.Set[string]) Secrets {
	all := maps.Clone(s)
	for v := range values {
		if len(v) >= minEmbedded && slices.ContainsFunc(formsOf(v), s.hold) {
			all.addValue(v)
		}
	}
	return all
}

func (s Secrets) hold(part string) bool {
	for secret := range s {
		if strings.Contains(secret, part) {
			return true
		}
	}
	return false
}

// Mask hides the values in a field's JSON, and all of it if it is a part of one.
func (s Secrets) Mask(json string) string {
	text := strings.Trim(json, `"`)
	for _, form := range []string{text, percentDecoded(text)} {
		if _, isOne := s[form]; isOne || (len(form) >= minDistinct && s.hold(form)) {
			return Hidden
		}
	}
	return s.hide(json, minEmbedded)
}

// Redact hides the values in text. It leaves short ones, which would match ordinary words.
func (s Secrets) Redact(text string) string { return s.hide(text, minDistinct) }

// hide leaves the escapes of a URL as they are, unless a value is behind them.
func (s Secrets) hide(text string, shortest int) string {
	text = s.replace(text, shortest)
	if decoded := percentDecoded(text); decoded != text {
		if hidden := s.replace(decoded, shortest); hidden != decoded {
			return hidden
		}
	}
	return text
}

func (s Secrets) replace(text string, shortest int) string {
	// A program's output is indented and cut, so each line of a value counts too.
	parts := sets.Set[string](s).Clone()
	for secret := range s {
		for line := range strings.Lines(secret) {
			parts.Insert(strings.TrimSpace(line))
		}
	}
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Keys(parts), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) >= shortest && strings.Contains(text, secret) {
			pairs = append(pairs, secret, Hidden)
		}
	}
	return strings.NewReplacer(append(pairs, Hidden, Hidden)...).Replace(text) // What is hidden already stays as it is.
}
