package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// line sets one figure of the library beside another.
type line struct {
	work, measure string
	ours          sample
	beside        string
	theirs        sample // may be empty
	target        target // the zero value is none
}

type target struct {
	text string
	met  func(ours, theirs sample) bool
}

// atMostTimes bounds the ratio of the medians.
func atMostTimes(limit float64) target {
	return target{fmt.Sprintf("≤ %g ×", limit), func(ours, theirs sample) bool { return ours.median() <= limit*theirs.median() }}
}

// atMost is for a count, which must be within the limit in every run.
func atMost(n float64) target {
	return target{"≤ " + number(n), func(ours, _ sample) bool { return slices.Max(ours) <= n }}
}

// exactly is for a count, which must be right in every run.
func exactly(n float64) target {
	return target{number(n), func(ours, _ sample) bool { return slices.Min(ours) == n && slices.Max(ours) == n }}
}

func table(lines []line) string {
	var b strings.Builder
	b.WriteString("| Work | Measure | reconcilekit | Beside | Its figure | Ratio | Target | Result |\n|---|---|---|---|---|---|---|---|\n")
	for i, l := range lines {
		var ratio, result string
		if len(l.theirs) > 0 && l.theirs.median() != 0 {
			ratio = fmt.Sprintf("%.2f", l.ours.median()/l.theirs.median())
		}
		if l.target.met != nil {
			result = "**missed**"
			if l.target.met(l.ours, l.theirs) {
				result = "met"
			}
		}
		if i > 0 && lines[i-1].work == l.work {
			l.work = ""
		}
		cells := []string{l.work, l.measure, l.ours.String(), l.beside, l.theirs.String(), ratio, l.target.text, result}
		b.WriteString("| " + strings.Join(cells, " | ") + " |\n")
	}
	return b.String()
}

// String gives the median, and the range if the runs differ.
func (s sample) String() string {
	if len(s) == 0 {
		return ""
	}
	least, greatest := number(slices.Min(s)), number(slices.Max(s))
	if least == greatest {
		return least
	}
	return fmt.Sprintf("%s (%s–%s)", number(s.median()), least, greatest)
}

// number keeps four digits, so that one stray write in 1,000 objects shows.
func number(v float64) string {
	if math.Abs(v) >= 1000 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 4, 64)
}
