package reconcilekit_test

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// files reads every file of the repository that has the extension.
func files(t *testing.T, ext string) map[string]string {
	out := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || filepath.Ext(path) != ext {
			return err
		}
		data, err := os.ReadFile(path)
		out[path] = string(data)
		return err
	}))
	return out
}

// squeeze gives each line that has text, with its white space folded.
func squeeze(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			b.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return b.String() + "\n"
}

// quotes reports whether block is a run of lines of source. A line "// ..."
// skips ahead.
func quotes(source, block string) bool {
	for part := range strings.SplitSeq(block, "\n// ...") {
		at := strings.Index(source, part)
		if at < 0 {
			return false
		}
		source = source[at+len(strings.TrimSuffix(part, "\n")):]
	}
	return true
}

func TestGoCodeInTheDocsComesFromACompiledFile(t *testing.T) {
	var sources []string
	for _, code := range files(t, ".go") {
		sources = append(sources, squeeze(code))
	}
	blocks := 0
	for path, text := range files(t, ".md") {
		for _, match := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(text, -1) {
			blocks++
			found := slices.ContainsFunc(sources, func(source string) bool { return quotes(source, squeeze(match[1])) })
			assert.True(t, found, "%s quotes code that is in no Go file:\n%s", path, match[1])
		}
	}
	require.NotZero(t, blocks)
}

// anchors returns the names by which a link finds the headings of a page.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, "#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksInTheDocsLeadToFilesAndHeadings(t *testing.T) {
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`]*`"), regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`)
	pages := files(t, ".md")
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(match[1], filepath.Base(path)))
			_, err := os.Stat(target)
			assert.NoError(t, err, path)
			if match[2] != "" {
				assert.Contains(t, anchors(cmp.Or(pages[target], pages[filepath.Join(target, "README.md")])), match[2], "%s links to %s", path, target)
			}
		}
	}
}

func TestTheReferenceListsEveryMetric(t *testing.T) {
	reference, metrics := files(t, ".md")[filepath.Join("docs", "reference.md")], 0
	for path, code := range files(t, ".go") {
		for _, match := range regexp.MustCompile(`"(reconcilekit_\w*[a-z])"`).FindAllStringSubmatch(code, -1) {
			if !strings.HasSuffix(path, "_test.go") {
				metrics++
				assert.True(t, strings.Contains(reference, "`"+match[1]+"`"), "docs/reference.md lacks %s of %s", match[1], path)
			}
		}
	}
	require.NotZero(t, metrics)
}
