package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/document"
)

// Explain returns a document's fault. It gives the YAML parser's error a remedy
// and the line in the file, and never quotes the text, as a bundle may hold Secrets.
func Explain(doc document.Document) error {
	syntax, ok := errors.AsType[document.SyntaxError](doc.Err)
	if !ok {
		return doc.Err
	}
	problem, faulty := strings.TrimPrefix(syntax.Error(), "yaml: "), 1
	if m := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(problem); m != nil {
		faulty, _ = strconv.Atoi(m[1]) // the pattern admits only digits
		problem = fmt.Sprintf("near line %d: %s", faulty+doc.Origin.Line-1, m[2])
	}
	// The parser's line can be one off.
	var near []byte
	number := 0
	for line := range bytes.Lines(syntax.Text) {
		if number++; number >= faulty-2 && number <= faulty+1 {
			near = append(near, line...)
		}
	}
	// Other braces may be in a description, and not the cause.
	unquoted := regexp.MustCompile(`"(\\.|[^"\\\n])*"`).ReplaceAll(near, nil)
	if bytes.Contains(unquoted, []byte("{{")) || regexp.MustCompile(`(?m)^\{\{|\{\{-`).Match(syntax.Text) {
		return document.ErrTemplate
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
