package children

import (
	"math"
	"slices"
	"strings"
)

// gate says which stages may be applied.
type gate struct {
	open    int   // the last such stage
	blocker *item // which holds back the later ones
}

func newGate() gate { return gate{open: math.MaxInt} }

// close holds back the stages after that of a child which is not ready. A claim that
// may be waiting for a Pod lets them through up to its last consumer. That is safe in
// any binding mode: a Pod cannot start without the volume, and then holds back the rest.
func (g *gate) close(it *item, needsPod bool, order []*item) {
	last := it.Stage
	for i := len(order) - 1; needsPod && i >= 0 && order[i].Stage > last; i-- {
		if it.usedBy(order[i]) {
			last = order[i].Stage
		}
	}
	if last < g.open {
		g.open, g.blocker = last, it
	}
}

// usedBy reports whether other's Pods would mount it, which is a claim. A custom
// resource may name it in any field of its spec.
func (it *item) usedBy(other *item) bool {
	if other.key.Namespace != it.key.Namespace || holdsData(other.kind.gvk) {
		return false
	}
	doc, err := other.kind.converter.Of(other.Object, other.kind.gvk)
	if err != nil {
		return false // its own apply reports that
	}
	var names func(field string, value any) bool
	names = func(field string, value any) bool {
		switch value := value.(type) {
		case string:
			return value == it.key.Name && (field == "claimName" || !other.kind.builtIn()) ||
				field == "name" && other.key.Kind.Kind == "StatefulSet" && strings.HasPrefix(it.key.Name, value+"-"+other.key.Name+"-") // of a claim template
		case []any:
			return slices.ContainsFunc(value, func(item any) bool { return names(field, item) })
		case map[string]any:
			for field, inner := range value {
				if names(field, inner) {
					return true
				}
			}
		}
		return false
	}
	return names("", doc.Object["spec"])
}
