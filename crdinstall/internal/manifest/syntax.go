package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// syntaxError gives the YAML parser's error a remedy and the line in the file.
// It never quotes the text, as a bundle may hold Secrets.
func syntaxError(c chunk, err error) error {
	problem, faulty := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if strings.Contains(problem, "exceeded max depth") {
		return errTooDeep
	}
	if m := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(problem); m != nil {
		faulty, _ = strconv.Atoi(m[1]) // the pattern admits only digits
		problem = fmt.Sprintf("near line %d: %s", faulty+c.line-1, m[2])
	}
	// The parser's line can be one off.
	var near []byte
	number := 0
	for line := range bytes.Lines(c.text) {
		if number++; number >= faulty-2 && number <= faulty+1 {
			near = append(near, line...)
		}
	}
	// Other braces may be in a description, and not the cause.
	if bytes.Contains(near, []byte("{{")) || regexp.MustCompile(`(?m)^\{\{|\{\{-`).Match(c.text) {
		return errTemplate
	}
	remedy := "correct the syntax"
	for _, cause := range []struct{ pattern, remedy string }{
		{`(?m)^ *\t`, "indent with spaces, not tabs"},
		{`\x{a0}`, "replace the no-break space with a plain one"},
		{`\x00`, "save the file as UTF-8"},
		{`(?m)^\s*//`, "remove the // comment"},
		{"(?m)^```", "remove the Markdown fence"},
	} {
		if regexp.MustCompile(cause.pattern).Match(near) {
			remedy = cause.remedy
		}
	}
	return fmt.Errorf("not valid YAML or JSON: %s; %s", problem, remedy)
}

// typeOf returns the kind and apiVersion of a YAML document that does not parse.
// It returns nothing if there are two kinds, as where a marker is missing.
func typeOf(text []byte) jsonvalue.Object {
	found := jsonvalue.Object{}
	for _, m := range regexp.MustCompile(`(?m)^(kind|apiVersion): +["']?([\w./-]+)`).FindAllSubmatch(text, -1) {
		key, value := string(m[1]), string(m[2])
		if other, seen := found[key]; seen && other != value {
			return nil
		}
		found[key] = value
	}
	return found
}
