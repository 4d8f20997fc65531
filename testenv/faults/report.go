package faults

import (
	"fmt"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// How many entries of the trace a report shows on each side of the fault.
const shownBefore, shownAfter = 40, 25

// entry is a line of a run's trace: a request, or a note if it has no result.
type entry struct{ text, result string }

func (e *entry) String() string {
	if e.result == "" {
		return "-- " + e.text
	}
	return e.text + ": " + e.result
}

func describe(r apirequest.Request) string {
	text := join(" ", r.Verb, join("/", r.Resource, r.Subresource), join("/", r.Namespace, r.Name))
	if r.DryRun {
		text += " (dry run)"
	}
	return text
}

// note needs the lock.
func (r *run) note(format string, args ...any) {
	r.trace = append(r.trace, &entry{text: fmt.Sprintf(format, args...)})
}

// report adds to cause what is needed to understand it.
func (r *run) report(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var b strings.Builder
	hit := slices.Index(r.trace, r.hit)
	switch {
	case hit >= 0:
		fmt.Fprintf(&b, "fault:   %s in step %q: %s\n", r.point.Fault, r.point.Step, r.point.Fault.describe())
		fmt.Fprintf(&b, "request: %s\n", r.hit.text)
	case r.point == Point{}:
		b.WriteString("fault:   none; the scenario must pass without faults first\n")
	default:
		fmt.Fprintf(&b, "fault:   %s, which did not fire\n", r.point)
	}
	from, to := max(0, len(r.trace)-shownBefore), len(r.trace)
	if hit >= 0 {
		from, to = max(0, hit-shownBefore), min(to, hit+1+shownAfter)
	}
	b.WriteString("requests:")
	if from > 0 {
		fmt.Fprintf(&b, "\n     (%d earlier)", from)
	}
	for _, e := range r.trace[from:to] {
		mark := "  "
		if e == r.hit {
			mark = "=>"
		}
		fmt.Fprintf(&b, "\n  %s %s", mark, e)
	}
	if to < len(r.trace) {
		fmt.Fprintf(&b, "\n     (%d later)", len(r.trace)-to)
	}
	return fmt.Errorf("%w\n%s", cause, b.String())
}

// repeatCommand is the shell command that runs the named subtest alone.
func repeatCommand(test string) string {
	levels := strings.Split(test, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	pkg := "."
	if info, ok := debug.ReadBuildInfo(); ok {
		if path, ok := strings.CutSuffix(info.Path, ".test"); ok && path != "command-line-arguments" {
			pkg = path
		}
	}
	return fmt.Sprintf("go test -run '%s' %s", strings.ReplaceAll(strings.Join(levels, "/"), "'", `'\''`), pkg)
}
