package statusdiff

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/valid"
)

const transitionTime = "lastTransitionTime"

// areConditions reports lists that are named conditions, and whose items all have a type.
func areConditions(path []string, lists ...list) bool {
	untyped := func(item Tree) bool { _, ok := item["type"].(string); return !ok }
	return len(path) > 0 && path[len(path)-1] == "conditions" &&
		!slices.ContainsFunc(lists, func(l list) bool { return slices.ContainsFunc(l, untyped) })
}

func byType(conditions list) map[any]list {
	out := map[any]list{}
	for _, condition := range conditions {
		out[condition["type"]] = append(out[condition["type"]], condition)
	}
	return out
}

// mergeConditions keeps the stored order, and appends new types. A type that
// the caller changed is stored once, however often it was there.
func (c *Change) mergeConditions(path []string, before, after, stored list) list {
	was, is := byType(before), byType(after)
	var out list
	written := map[any]bool{}
	for i, condition := range slices.Concat(stored, after) {
		t, isStored := condition["type"], i < len(stored)
		if written[t] || was[t] != nil && is[t] == nil {
			continue
		}
		b, a := c.edit(path, was[t], is[t])
		written[t] = a != nil
		switch {
		case a != nil && isStored:
			out = append(out, c.mergeCondition(b, a, condition))
		case a != nil:
			out = append(out, a)
		case isStored:
			out = append(out, condition)
		}
	}
	return out
}

// edit compares the caller's conditions of one type, of which there should be
// one at most. It returns the one that the caller set, or nil, and what that was.
func (c *Change) edit(path []string, before, after list) (was, set Tree) {
	for i, a := range after {
		if i < len(before) {
			was = before[i]
		}
		if repaired := c.repair(path, a); !equal(undated(a), undated(was)) && !equal(undated(repaired), undated(was)) {
			return was, repaired
		}
	}
	if len(after) > 0 && len(after) < len(before) {
		return before[0], c.repair(path, after[0])
	}
	return nil, nil
}

// Duplicates counts the conditions in a status whose type is in their list already.
func Duplicates(status Tree) (n int) {
	for key, value := range status {
		if inner, ok := value.(Tree); ok {
			n += Duplicates(inner)
		} else if items := asList(value); areConditions([]string{key}, items) {
			n += len(items) - len(byType(items))
		}
	}
	return n
}

// mergeCondition writes a changed condition as a unit, so that one writer's
// reason never stands beside another's status. Fields that the caller does not
// know of stay.
func (c *Change) mergeCondition(before, after, stored Tree) Tree {
	out := maps.Clone(stored)
	maps.DeleteFunc(out, func(key string, _ any) bool { return before[key] != nil || slices.Contains(unit(), key) })
	maps.Copy(out, after)
	switch {
	case equal(stored["status"], after["status"]) && stored[transitionTime] != nil:
		out[transitionTime] = stored[transitionTime]
	case after[transitionTime] != nil && equal(after[transitionTime], before[transitionTime]):
		out[transitionTime] = c.now
	}
	return out
}

// unit lists the fields that explain a condition's status.
func unit() []string { return []string{"reason", "message", "observedGeneration"} }

func undated(condition Tree) Tree {
	condition = maps.Clone(condition)
	delete(condition, transitionTime)
	return condition
}

// repair makes a condition acceptable to the schema of metav1.Condition. Other
// condition types have rules of their own, so only their message is bounded.
func (c *Change) repair(path []string, condition Tree) Tree {
	out := maps.Clone(condition)
	if message, ok := out["message"].(string); ok {
		out["message"] = valid.Cut(message, valid.MaxMessage)
	}
	if t := c.typeAt(path); t == nil || t.Kind() != reflect.Slice || indirect(t.Elem()) != reflect.TypeFor[metav1.Condition]() {
		return out
	}
	reason, _ := out["reason"].(string)
	out["reason"] = valid.Reason(reason, valid.MaxReason)
	if out["status"] != "True" && out["status"] != "False" {
		out["status"] = "Unknown"
	}
	if out[transitionTime] == nil {
		out[transitionTime] = c.now
	}
	return out
}
