package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

// line is the report on one CRD, and the form of -o json.
type line struct {
	Name    string   `json:"name"`
	Status  string   `json:"status"`
	DryRun  bool     `json:"dryRun,omitempty"`
	Release string   `json:"liveRelease,omitempty"`
	Changes []string `json:"changes,omitempty"`
	Note    string   `json:"note,omitempty"`
	Error   string   `json:"error,omitempty"`
}

func (l line) String() string {
	text := l.Name + " " + l.Status
	if l.DryRun {
		text += " (dry run)"
	}
	switch {
	case l.Error != "":
		return text // the reason goes to standard error
	case l.Status == string(crdinstall.Skipped):
		return text + ": another CRD failed its checks"
	case l.Status == string(crdinstall.Yielded), l.Status == string(crdinstall.Suspended):
		return text + ": " + l.Note
	case l.Status == string(crdinstall.Newer) && l.Release != "":
		text += " (release " + l.Release + ")"
	}
	const most = 3
	if len(l.Changes) > most {
		return text + ": " + strings.Join(l.Changes[:most], ", ") + " and more"
	}
	if len(l.Changes) > 0 {
		return text + ": " + strings.Join(l.Changes, ", ")
	}
	return text
}

// printer writes results to standard output, and all else to standard error.
type printer struct {
	stdout, stderr io.Writer
	json, dryRun   bool
	// err is the first failure to write a result.
	err error
}

func (p *printer) result(r crdinstall.Result) {
	l := line{Name: r.Name, Status: string(r.Action), DryRun: p.dryRun, Release: r.Release, Changes: r.Changes, Note: r.Note}
	if r.Err == nil {
		p.line(l)
		if r.Note != "" && (r.Action == crdinstall.Migrated || r.Action == crdinstall.Updated) {
			p.note("%s: %s", r.Name, r.Note)
		}
		return
	}
	if l.Error = r.Err.Error(); refused(r.Err) {
		l.Status = "refused"
	}
	p.line(l)
	for reason := range strings.SplitSeq(l.Error, "\n") {
		p.note("%s: %s", r.Name, reason)
	}
}

// skipped names the first few files and documents that hold no CRD.
func (p *printer) skipped(entries []string) {
	const most = 20
	for _, entry := range entries[:min(most, len(entries))] {
		p.note("skipped %s", entry)
	}
	if len(entries) > most {
		p.note("skipped %d more that hold no CRD", len(entries)-most)
	}
}

func (p *printer) line(l line) {
	if p.json {
		p.err = cmp.Or(p.err, json.NewEncoder(p.stdout).Encode(l))
		return
	}
	p.text(l.String() + "\n")
}

func (p *printer) text(s string) {
	_, err := io.WriteString(p.stdout, s)
	p.err = cmp.Or(p.err, err)
}

func (p *printer) note(format string, args ...any) {
	_, _ = fmt.Fprintf(p.stderr, "crdctl: "+format+"\n", args...) // there is nowhere left to report this
}
