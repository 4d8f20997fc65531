// Package valid repairs text so that the API server accepts it in a condition
// or an Event.
package valid

import (
	"strings"
	"unicode/utf8"
)

// The limits of metav1.Condition, in bytes.
const (
	MaxMessage = 32768
	MaxReason  = 1024
)

// Cut returns s as valid UTF-8 of at most limit bytes, marking a cut.
func Cut(s string, limit int) string {
	const marker = "... (cut)"
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return s
	}
	end := limit - len(marker)
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + marker
}

// Reason returns s if it is a valid reason of at most limit bytes. Otherwise it
// joins the words of s in CamelCase, or gives "Unspecified" if there are none.
func Reason(s string, limit int) string {
	if len(s) <= limit && isReason(s) {
		return s
	}
	var b strings.Builder
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return !isLetter(r) && !isDigit(r) }) {
		if b.Len() == 0 && isDigit(rune(word[0])) {
			b.WriteString("Code")
		}
		b.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	if b.Len() == 0 {
		return "Unspecified"
	}
	return b.String()[:min(b.Len(), limit)]
}

func isReason(s string) bool {
	for i, r := range s {
		inside := i > 0 && (isDigit(r) || r == '_' || (r == ',' || r == ':') && i < len(s)-1)
		if !isLetter(r) && !inside {
			return false
		}
	}
	return s != ""
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }
func isDigit(r rune) bool  { return '0' <= r && r <= '9' }
