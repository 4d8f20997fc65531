// Package trace keeps the requests of one run, for the report of its failure.
package trace

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

// How many entries are shown on each side of the fault.
const shownBefore, shownAfter = 40, 25

// Log is a list of requests and notes. The zero value is empty.
type Log struct {
	mu      sync.Mutex
	entries []*Entry
}

// Entry is a request, or a note.
type Entry struct {
	Text   string
	IsNote bool
	result string // guarded by the log
}

// Describe words a request, as in "patch widgets/status ns/a".
func Describe(r apirequest.Request) string {
	text := Join(" ", r.Verb, Join("/", r.Resource, r.Subresource), Join("/", r.Namespace, r.Name))
	if r.DryRun {
		text += " (dry run)"
	}
	return text
}

// Join is strings.Join without the empty parts.
func Join(sep string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), sep)
}

// Request adds a request that has no reply yet.
func (l *Log) Request(text string) *Entry { return l.add(&Entry{Text: text, result: "no reply"}) }

// Note adds the first line of a remark.
func (l *Log) Note(text string) *Entry {
	line, _, _ := strings.Cut(text, "\n")
	return l.add(&Entry{Text: line, IsNote: true})
}

func (l *Log) add(e *Entry) *Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, e)
	return e
}

// SetResult says how a request ended.
func (l *Log) SetResult(e *Entry, result string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.result = result
}

// Around returns the lines around hit, which it marks, or the last lines if hit
// is nil. Each line starts with a line break.
func (l *Log) Around(hit *Entry) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	from, to := max(0, len(l.entries)-shownBefore), len(l.entries)
	if i := slices.Index(l.entries, hit); i >= 0 {
		from, to = max(0, i-shownBefore), min(to, i+1+shownAfter)
	}
	var b strings.Builder
	if from > 0 {
		fmt.Fprintf(&b, "\n     (%d earlier)", from)
	}
	for _, e := range l.entries[from:to] {
		mark, line := "  ", e.Text+": "+e.result
		if e == hit {
			mark = "=>"
		}
		if e.IsNote {
			line = "-- " + e.Text
		}
		fmt.Fprintf(&b, "\n  %s %s", mark, line)
	}
	if to < len(l.entries) {
		fmt.Fprintf(&b, "\n     (%d later)", len(l.entries)-to)
	}
	return b.String()
}
