package faults

import (
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
)

// report adds to cause what is needed to understand it.
func (r *run) report(cause error) error {
	var b strings.Builder
	hit := r.injector.fired()
	switch {
	case hit != nil:
		fmt.Fprintf(&b, "fault:   %s in step %q: %s\n", r.point.Fault, r.point.Step, r.point.Fault.describe())
		if r.point.Fault != Restart {
			fmt.Fprintf(&b, "request: %s\n", hit.Text)
		}
	case r.point == Point{}:
		b.WriteString("fault:   none; the scenario must pass without faults first\n")
	default:
		fmt.Fprintf(&b, "fault:   %s, which did not fire\n", r.point)
	}
	b.WriteString("requests:" + r.trace.Around(hit))
	if prog := r.operator.program(); prog != nil && !strings.Contains(cause.Error(), prog.Output()) {
		b.WriteString(prog.Output())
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
