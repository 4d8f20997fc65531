package refusal

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

var index = regexp.MustCompile(`\[[^]]*\]`)

// Clashes returns the paths, without list indexes, of the fields that err names
// and that [Resolve] can work on.
func Clashes(err error) [][]string {
	var paths [][]string
	for _, cause := range apierror.Causes(err) {
		// Replacing all of the spec would take too much from other writers.
		if path := strings.Split(index.ReplaceAllString(cause.Field, ""), "."); len(path) > 2 && path[0] != "metadata" {
			paths = append(paths, path)
		}
	}
	return paths
}

// Resolve edits stored so that the parent of the field at path is as in want.
//
// An apply merges, so a valid document can clash with what is stored: a probe
// gets two handlers, a strategy keeps the parameters of another, or two ports get
// one name. No apply can remove the field that is in the way.
func Resolve(stored, want map[string]any, path []string) {
	name := path[0]
	wantList, isList := want[name].([]any)
	storedList, _ := stored[name].([]any)
	switch {
	case len(path) == 1 && want[name] == nil:
		delete(stored, name)
	case len(path) == 1:
		stored[name] = want[name]
	case want[name] == nil:
	case isList && (len(path) > 2 || name == "containers" || name == "initContainers"):
		// A container is too much to replace for one of its fields.
		for _, item := range storedList {
			if i := indexOf(wantList, item); i >= 0 {
				Resolve(item.(map[string]any), wantList[i].(map[string]any), path[1:])
			}
		}
	case isList:
		stored[name] = replaceItems(storedList, wantList)
	case len(path) == 2:
		stored[name] = want[name]
	default:
		storedMap, _ := stored[name].(map[string]any)
		if wantMap, ok := want[name].(map[string]any); ok && storedMap != nil {
			Resolve(storedMap, wantMap, path[1:])
		}
	}
}

// replaceItems returns want, and the stored items that have names of their own.
func replaceItems(stored, want []any) []any {
	items := slices.Clone(want)
	for _, item := range stored {
		if nameOf(item) != "" && indexOf(want, item) < 0 {
			items = append(items, item)
		}
	}
	return items
}

func indexOf(list []any, item any) int {
	return slices.IndexFunc(list, func(other any) bool { return nameOf(item) != "" && nameOf(other) == nameOf(item) })
}

func nameOf(item any) string {
	object, _ := item.(map[string]any)
	name, _ := object["name"].(string)
	return name
}
