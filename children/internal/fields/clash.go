package fields

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fieldowner"
)

var (
	index = regexp.MustCompile(`\[[^]]*\]`)
	word  = regexp.MustCompile(`\w+`)
	// The server has no type of cause for a union with two members, only these words.
	union = regexp.MustCompile(`more than (1|one)|only one|exactly one|mutually exclusive|may not be specified|cannot set both`)
	// A ConfigMap cannot have one key in both of its maps.
	keyInBoth = regexp.MustCompile(`^(\w+)\[(.+)\] .*duplicate of key present in (\w+)`)
	// These refuse a field for being there at all, as Forbidden does.
	misplaced = regexp.MustCompile(`only allowed|(may|can) only be (set|used|specified)|(must|should|may) not be (set|specified)|must be (empty|unset)`)
)

// InTheWay returns the stored fields that cannot stand beside those of doc, going
// by the causes for which its apply was refused. It is nil if they show none.
//
// An apply merges, so a valid document can clash with what is stored: a probe
// gets two handlers, a strategy keeps the parameters of another, or two ports get
// one name. The indexes in a cause are those of the merged object, which is not
// known, so each list item is judged by what it holds.
func (es Entries) InTheWay(causes []metav1.StatusCause, doc, stored map[string]any) *fieldpath.Set {
	all, found := fieldpath.NewSet(), fieldpath.NewSet()
	for _, e := range es {
		all = all.Union(fieldowner.Parse(e.FieldsV1))
	}
	for _, cause := range causes {
		found = found.Union(fieldpath.NewSet(clash{cause, all}.find(nil, namesIn(cause), doc, stored)...))
		if twice := keyInBoth.FindStringSubmatch(cause.Field + " " + cause.Message); twice != nil {
			for _, path := range []fieldpath.Path{PathOf([]string{twice[1], twice[2]}), PathOf([]string{twice[3], twice[2]})} {
				if lookUp(doc, path) == nil {
					found.Insert(path)
				}
			}
		}
	}
	if found.Empty() {
		return nil
	}
	return found
}

// Beside describes the fields that doc does not set, next to those that the causes name.
func (es Entries) Beside(causes []metav1.StatusCause, doc map[string]any) (found []string) {
	for _, e := range es {
		if e.Subresource != "" {
			continue
		}
		for path := range fieldowner.Parse(e.FieldsV1).Leaves().All() {
			plain := index.ReplaceAllString(path.String(), "")
			if lookUp(doc, path) == nil && slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool {
				names := namesIn(cause)
				return strings.HasPrefix(plain, "."+strings.Join(names[:max(1, len(names)-1)], "."))
			}) {
				found = append(found, fmt.Sprintf("%s of the field manager %q", path, e.Manager))
			}
		}
	}
	return found
}

func namesIn(cause metav1.StatusCause) []string {
	names := strings.Split(index.ReplaceAllString(cause.Field, ""), ".")
	for i, name := range names { // some causes have the names of the Go fields
		first := min(1, len(name))
		names[i] = strings.ToLower(name[:first]) + name[first:]
	}
	return names
}

// clash looks for the stored side of one cause.
type clash struct {
	cause metav1.StatusCause
	owned *fieldpath.Set // by anyone; it has the keys of the list items
}

// find follows names from path, where ours and stored are.
func (c clash) find(path fieldpath.Path, names []string, ours, stored any) []fieldpath.Path {
	if list, isList := ours.([]any); isList {
		storedList, _ := stored.([]any)
		return c.inList(path, names, list, storedList)
	}
	want, _ := ours.(map[string]any)
	have, _ := stored.(map[string]any)
	if want == nil || have == nil {
		return nil
	}
	if len(names) == 0 { // the cause names the union itself
		return c.member(path, "", want, have)
	}
	name := names[0]
	if len(names) == 1 && (want[name] == nil || have[name] == nil) {
		return c.member(path, name, want, have)
	}
	return c.find(extend(path, fieldpath.FieldNameElement(name)), names[1:], want[name], have[name])
}

// member picks the stored field of a map that is in the way of one that we are
// about to set or change there. Named is the field that the cause names.
func (c clash) member(path fieldpath.Path, named string, want, have map[string]any) []fieldpath.Path {
	var added, changed bool
	for name, v := range want {
		_, isObject := v.(map[string]any)
		_, isList := v.([]any)
		added = added || have[name] == nil
		changed = changed || !isObject && !isList && !reflect.DeepEqual(v, have[name])
	}
	if !added && !changed || named != "" && want[named] == nil && have[named] == nil {
		return nil
	}
	var mentioned, objects []string
	words := word.FindAllString(c.cause.Message[strings.LastIndex(c.cause.Message, ": ")+1:], -1)
	for name, v := range have {
		if want[name] != nil {
			continue
		}
		if name == named && (c.cause.Type == metav1.CauseTypeForbidden || misplaced.MatchString(c.cause.Message) || union.MatchString(c.cause.Message)) {
			return []fieldpath.Path{extend(path, fieldpath.FieldNameElement(name))}
		}
		if _, isObject := v.(map[string]any); isObject && union.MatchString(c.cause.Message) {
			objects = append(objects, name)
		} else if !isObject && slices.Contains(words, name) {
			mentioned = append(mentioned, name)
		}
	}
	if suspects := append(mentioned, objects...); added && len(suspects) == 1 {
		return []fieldpath.Path{extend(path, fieldpath.FieldNameElement(suspects[0]))}
	}
	return nil
}

// inList follows names into the items that both sides have. It also finds an item
// of another writer that has the name of one that we add, or lacks the name
// that it needs beside ours.
func (c clash) inList(path fieldpath.Path, names []string, ours, stored []any) (found []fieldpath.Path) {
	var theirs []fieldpath.PathElement
	added := slices.Clone(ours)
	for element := range below(c.owned, path).Children.All() {
		isIt := func(item any) bool {
			object, _ := item.(map[string]any) // of the keys of Kubernetes' lists, only a port's protocol has a default
			return matches(element, item) && (object["protocol"] != nil || matches(element, map[string]any{"protocol": "TCP"}))
		}
		mine, at := slices.IndexFunc(added, isIt), slices.IndexFunc(stored, isIt)
		switch {
		case at < 0:
		case mine < 0:
			theirs = append(theirs, element)
		default:
			found = append(found, c.find(extend(path, element), names, added[mine], stored[at])...)
			added = slices.Delete(added, mine, mine+1)
		}
	}
	duplicate, missing := c.cause.Type == metav1.CauseTypeFieldValueDuplicate, c.cause.Type == metav1.CauseTypeFieldValueRequired
	if len(names) != 1 {
		return found
	}
	field := func(item any) any {
		object, _ := item.(map[string]any)
		return object[names[0]]
	}
	for _, element := range theirs {
		value := field(stored[slices.IndexFunc(stored, func(item any) bool { return matches(element, item) })])
		if slices.ContainsFunc(added, func(item any) bool {
			return missing && value == nil || duplicate && reflect.DeepEqual(field(item), value)
		}) {
			found = append(found, extend(path, element))
		}
	}
	return found
}

func extend(path fieldpath.Path, element fieldpath.PathElement) fieldpath.Path {
	return append(path.Copy(), element)
}
