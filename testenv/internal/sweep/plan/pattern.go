package plan

import (
	"regexp/syntax"
	"strings"
)

// matching returns the first or the second of two short texts that probably match pattern.
func matching(pattern string, n int) string {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return ""
	}
	return textFor(parsed, n)
}

func textFor(re *syntax.Regexp, n int) string {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return string(rune('a' + n))
	case syntax.OpCharClass:
		return runeFor(re.Rune, n)
	case syntax.OpAlternate:
		return textFor(re.Sub[n%len(re.Sub)], n)
	case syntax.OpRepeat:
		return strings.Repeat(textFor(re.Sub[0], n), re.Min)
	}
	var b strings.Builder
	for _, part := range re.Sub {
		b.WriteString(textFor(part, n))
	}
	return b.String()
}

// runeFor picks from pairs of bounds, a letter or a digit if it can.
func runeFor(ranges []rune, n int) string {
	for _, r := range []rune{'a' + rune(n), '1' + rune(n), 'A' + rune(n)} {
		for i := 0; i < len(ranges); i += 2 {
			if ranges[i] <= r && r <= ranges[i+1] {
				return string(r)
			}
		}
	}
	return string(ranges[:min(len(ranges), 1)])
}
