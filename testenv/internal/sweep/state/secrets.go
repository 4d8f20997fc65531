package state

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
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
	decoded, _ := percentDecoded(value)
	sets.Set[string](s).Insert(formsOf(value)...).Insert(decoded).Delete("")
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

// percentDecoded undoes the escapes of a URL anywhere in text. Each language escapes other characters.
// offsets has the place in text of each byte of the result, and of its end.
func percentDecoded(text string) (_ string, offsets []int) {
	var plain []byte
	for i := 0; i < len(text); i++ {
		plain, offsets = append(plain, text[i]), append(offsets, i)
		if text[i] == '%' && i+2 < len(text) {
			if b, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				plain[len(plain)-1], i = b[0], i+2
			}
		}
	}
	return string(plain), append(offsets, len(text))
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
	decoded, _ := percentDecoded(text)
	for _, form := range []string{text, decoded} {
		if _, isOne := s[form]; isOne || (len(form) >= minDistinct && s.hold(form)) {
			return Hidden
		}
	}
	return s.hide(json, minEmbedded)
}

// Redact hides the values in text. It leaves short ones, which would match ordinary words.
func (s Secrets) Redact(text string) string { return s.hide(text, minDistinct) }

// hide marks all values before it replaces any, since one may overlap another.
func (s Secrets) hide(text string, shortest int) string {
	// What is hidden already stays as it is. A program's output is indented and cut, so each line of a value counts too.
	parts := sets.Set[string](s).Clone().Insert(Hidden)
	for secret := range s {
		for line := range strings.Lines(secret) {
			parts.Insert(strings.TrimSpace(line))
		}
	}
	marked := make([]bool, len(text))
	mark := func(in string, offset func(int) int) {
		for part := range parts {
			for end := 0; len(part) >= shortest && strings.Contains(in[end:], part); {
				end += strings.Index(in[end:], part) + len(part)
				for i := offset(end - len(part)); i < offset(end); i++ {
					marked[i] = true
				}
			}
		}
	}
	decoded, offsets := percentDecoded(text)
	mark(text, func(i int) int { return i })
	mark(decoded, func(i int) int { return offsets[i] })
	var b strings.Builder
	for i := range len(text) {
		if !marked[i] {
			b.WriteByte(text[i])
		} else if i == 0 || !marked[i-1] {
			b.WriteString(Hidden)
		}
	}
	return b.String()
}
