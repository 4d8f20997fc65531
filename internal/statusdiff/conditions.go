package statusdiff

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/valid"
)

const transitionTime = "lastTransitionTime"

// conditions is a list that is keyed by its items' type.
type conditions []Tree

// asConditions returns v as conditions, not nil even if v is absent, or nil if
// it is something else.
func asConditions(path []string, v any) conditions {
	list, isList := v.([]any)
	if len(path) == 0 || path[len(path)-1] != "conditions" || !isList && v != nil {
		return nil
	}
	out := make(conditions, len(list))
	for i, item := range list {
		out[i], _ = item.(Tree)
		if _, ok := out[i]["type"].(string); !ok {
			return nil
		}
	}
	return out
}

// index finds the condition with the type of like.
func (cs conditions) index(like Tree) int {
	return slices.IndexFunc(cs, func(c Tree) bool { return c["type"] == like["type"] })
}

func (cs conditions) find(like Tree) Tree {
	if i := cs.index(like); i >= 0 {
		return cs[i]
	}
	return nil
}

func (cs conditions) list() []any {
	out := make([]any, len(cs))
	for i, c := range cs {
		out[i] = c
	}
	return out
}

// mergeConditions keeps the stored order, and appends new types.
func (c *Change) mergeConditions(path []string, before, after, stored conditions) conditions {
	out := slices.DeleteFunc(slices.Clone(stored), func(s Tree) bool { return before.index(s) >= 0 && after.index(s) < 0 })
	for _, a := range after {
		b := before.find(a)
		if equal(undated(a), undated(b)) {
			continue
		}
		if a = c.repair(path, a); equal(undated(a), undated(b)) {
			continue
		}
		if i := out.index(a); i >= 0 {
			out[i] = c.mergeCondition(b, a, out[i])
		} else {
			out = append(out, a)
		}
	}
	return out
}

// mergeCondition writes a changed condition as a unit, so that one writer's
// reason never stands beside another's status. Members that the caller does not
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

// unit lists the members that explain a condition's status.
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
