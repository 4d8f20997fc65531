package runner

import (
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
)

// RepeatCommand is the shell command that runs the named subtest alone.
func RepeatCommand(test string) string {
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
