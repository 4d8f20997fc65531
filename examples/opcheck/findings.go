package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

// findingsReport is the outcome of changes or upgrade.
type findingsReport struct {
	Verdict faults.Verdict `json:"verdict"`
	// Error says why opcheck could not tell, or not tell all.
	Error string `json:"error,omitempty"`
	changes.Report
	Findings []repeatable `json:"findings"`
}

type repeatable struct {
	changes.Finding
	Repeat string `json:"repeat"`
}

// conclude prints the report. Repeat returns the arguments that show one finding again.
func conclude(ctx context.Context, format string, report changes.Report, failure error, repeat func(changes.Finding) []string) (int, error) {
	if ctx.Err() != nil {
		report, failure = changes.Report{}, errors.New("interrupted")
	}
	out := findingsReport{Verdict: faults.Passed, Report: report, Findings: []repeatable{}}
	if failure != nil {
		out.Verdict, out.Error = faults.CouldNotTell, failure.Error()
	}
	for _, f := range report.Findings {
		out.Verdict, out.Findings = faults.Failed, append(out.Findings, repeatable{f, shellWords(append(os.Args[:1:1], repeat(f)...))})
	}
	if format == "json" {
		return exitFor(out.Verdict), newEncoder(os.Stdout).Encode(out)
	}
	_, err := fmt.Print(out.text())
	return exitFor(out.Verdict), err
}

func (r findingsReport) text() string {
	var b strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&b, "--- %s\n    repeat it with: %s\n", f.Finding, f.Repeat)
	}
	if r.Error != "" {
		fmt.Fprintf(&b, "--- %s: %s\n", faults.CouldNotTell, strings.ReplaceAll(r.Error, "\n", "\n    "))
	}
	return fmt.Sprintf("%s%s%s: %s\n", &b, r.Remarks(), r.Verdict, r.Report)
}

type jsonPlan struct {
	Planned int                `json:"planned"`
	Changes []string           `json:"changes"`
	LeftOut []changes.Omission `json:"leftOut,omitempty"`
}

func writePlan(w io.Writer, format string, names []string, report changes.Report) error {
	if format == "json" {
		return newEncoder(w).Encode(jsonPlan{report.Planned, names, report.LeftOut})
	}
	_, err := fmt.Fprintf(w, "%s\n%s%d of %d changes would be played\n", strings.Join(names, "\n"), report.Remarks(), len(names), report.Planned)
	return err
}

// shellWords joins words for a POSIX shell.
func shellWords(words []string) string {
	plain, quoted := regexp.MustCompile(`^[\w./:=,-]+$`), make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plain.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
