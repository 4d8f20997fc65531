package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func pointName(at faults.Point) string {
	if at == (faults.Point{}) {
		return "without faults"
	}
	return at.String()
}

// writeText leaves out the points that passed with no note.
func writeText(w io.Writer, results faults.Results) error {
	var b strings.Builder
	for _, r := range results {
		for _, note := range r.Notes {
			fmt.Fprintf(&b, "note: %s: %s\n", pointName(r.Point), note)
		}
		if r.Err == nil {
			continue
		}
		fmt.Fprintf(&b, "--- %s: %s\n    %s\n", r.Verdict, pointName(r.Point), strings.ReplaceAll(r.Err.Error(), "\n", "\n    "))
		if r.Point != (faults.Point{}) {
			fmt.Fprintf(&b, "    repeat it with: --run '^%s$'\n", regexp.QuoteMeta(r.Point.String()))
		}
	}
	_, err := fmt.Fprintf(w, "%s%s: %s\n", &b, results.Verdict(), results)
	return err
}

type jsonReport struct {
	Verdict faults.Verdict `json:"verdict"`
	Results []jsonResult   `json:"results"`
}

type jsonResult struct {
	Point   string         `json:"point"`
	Verdict faults.Verdict `json:"verdict"`
	Message string         `json:"message,omitempty"`
	Notes   []string       `json:"notes,omitempty"`
}

func writeJSON(w io.Writer, results faults.Results) error {
	report := jsonReport{Verdict: results.Verdict()}
	for _, r := range results {
		result := jsonResult{Point: pointName(r.Point), Verdict: r.Verdict, Notes: r.Notes}
		if r.Err != nil {
			result.Message = r.Err.Error()
		}
		report.Results = append(report.Results, result)
	}
	return newEncoder(w).Encode(report)
}
