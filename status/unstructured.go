package status

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Unstructured returns a view of the conditions of u. Fields of a condition
// that metav1.Condition lacks are kept.
func Unstructured(u *unstructured.Unstructured) Object { return view{u} }

type view struct{ u *unstructured.Unstructured }

func (v view) GetGeneration() int64 { return v.u.GetGeneration() }

// items returns the conditions as they are stored, not copied.
func (v view) items() []map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(v.u.Object, "status", "conditions")
	list, _ := field.([]any)
	var items []map[string]any
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			items = append(items, m)
		}
	}
	return items
}

func (v view) GetConditions() []metav1.Condition {
	var conditions []metav1.Condition
	for _, item := range v.items() {
		text := func(key string) string { s, _ := item[key].(string); return s }
		generation, _ := strconv.ParseInt(fmt.Sprint(item["observedGeneration"]), 10, 64) // of any Go type; zero if absent
		at, _ := time.Parse(time.RFC3339, text("lastTransitionTime"))                     // zero if absent
		conditions = append(conditions, metav1.Condition{
			Type: text("type"), Status: metav1.ConditionStatus(text("status")), Reason: text("reason"), Message: text("message"),
			ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(at),
		})
	}
	return conditions
}

func (v view) SetConditions(conditions []metav1.Condition) {
	old, oldItems := v.GetConditions(), v.items()
	list := make([]any, len(conditions))
	for i, c := range conditions {
		item := map[string]any{}
		same := slices.Index(old, c)
		if same >= 0 {
			item = maps.Clone(oldItems[same])
		} else {
			if was := slices.IndexFunc(old, func(o metav1.Condition) bool { return o.Type == c.Type }); was >= 0 {
				item = maps.Clone(oldItems[was])
			}
			maps.Copy(item, map[string]any{
				"type": c.Type, "status": string(c.Status), "reason": c.Reason, "message": c.Message,
				"observedGeneration": c.ObservedGeneration, "lastTransitionTime": c.LastTransitionTime.ToUnstructured(),
			})
		}
		list[i] = item
	}
	status, _ := v.u.Object["status"].(map[string]any)
	if status == nil {
		status = map[string]any{}
		v.u.Object["status"] = status
	}
	status["conditions"] = list
}
