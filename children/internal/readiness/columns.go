package readiness

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
	"github.com/reconcilekit/reconcilekit/internal/statusdiff"
)

// The server describes a column by its JSONPath, unless the CRD has a description.
var (
	conditionPath = regexp.MustCompile(`\.status\.conditions\[\?\(@\.type *== *["']([^"']+)["']\)\]`)
	fieldPath     = regexp.MustCompile(`JSONPath format\): \.status\.([\w.]+)$`)
)

// Declared is what a kind's columns say that its controller writes. It is zero for a
// kind that may never get a status.
type Declared struct {
	column bool // one is named Ready
	// What it shows, if that is known: the type of a condition, or a path in the status.
	condition, field string
}

// DeclaredBy reads a kind's columns.
func DeclaredBy(columns []metav1.TableColumnDefinition) (d Declared) {
	shown := func(path *regexp.Regexp, c metav1.TableColumnDefinition) string {
		if match := path.FindStringSubmatch(c.Description); match != nil {
			return match[1]
		}
		return ""
	}
	for _, c := range columns {
		if shown(conditionPath, c) == "Ready" {
			return Declared{condition: "Ready"}
		}
		if strings.EqualFold(c.Name, "Ready") {
			d = Declared{column: true, condition: shown(conditionPath, c), field: shown(fieldPath, c)}
		}
	}
	return d
}

// byColumn judges a kind whose Ready column shows no condition: a flag, a count, or "2/3".
func (s status) byColumn(obj client.Object, field string) Result {
	contents, _ := intent.Contents(obj)
	wanted, has, _ := unstructured.NestedInt64(contents, "spec", "replicas")
	if !has {
		wanted = 1
	}
	value, _, _ := unstructured.NestedFieldNoCopy(s, strings.Split(cmp.Or(field, "ready"), ".")...)
	if field == "" && value == nil {
		value = s["readyReplicas"]
	}
	if value == nil && wanted > 0 && (field != "" || statusdiff.IsZero(map[string]any(s))) {
		return waiting("its controller has yet to report that it is ready")
	}
	text := fmt.Sprint(value)
	count, all, _ := strings.Cut(text, "/")
	if n, err := strconv.ParseInt(all, 10, 64); err == nil {
		wanted = n
	}
	n, err := strconv.ParseInt(count, 10, 64)
	if err == nil && n < wanted || strings.EqualFold(text, "false") || text == "Unknown" || text == "" {
		return waiting("its Ready column shows %q", text)
	}
	return Result{Ready: true}
}
