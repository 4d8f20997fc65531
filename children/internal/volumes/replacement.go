package volumes

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
)

// Replacement is all that must outlast the deletion of a StatefulSet.
type Replacement struct {
	// Of is the set that is replaced.
	Of types.UID `json:"of"`
	// Set is its copy with the new sizes. A Go type would drop the fields of a newer
	// Kubernetes from the Pod template, and so restart the Pods.
	Set *unstructured.Unstructured `json:"set"`
	// Claims are those that were to be deleted with it.
	Claims []types.UID `json:"claims,omitempty"`
}

// Typed returns a StatefulSet in its Go type.
func Typed(set *unstructured.Unstructured) (*appsv1.StatefulSet, error) {
	typed := &appsv1.StatefulSet{}
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(set.Object, typed)
}

// WithSizes returns a copy of set in which the templates that sizes names have those.
func WithSizes(set *unstructured.Unstructured, sizes Sizes) *unstructured.Unstructured {
	set = set.DeepCopy()
	field, _, _ := unstructured.NestedFieldNoCopy(set.Object, "spec", "volumeClaimTemplates")
	templates, _ := field.([]any)
	for _, t := range templates {
		template, _ := t.(map[string]any)
		name, _, _ := unstructured.NestedString(template, "metadata", "name")
		if size, has := sizes[name]; has {
			_ = unstructured.SetNestedField(template, size.String(), "spec", "resources", "requests", "storage") // Typed has read that path
		}
	}
	return set
}

// Replace returns the replacement of the stored set, which is given in both forms.
func Replace(scheme marks.Scheme, stored *unstructured.Unstructured, set *appsv1.StatefulSet, sizes Sizes, claims []Claim) Replacement {
	r := Replacement{Of: set.UID, Set: WithSizes(stored, sizes)}
	delete(r.Set.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp"} {
		unstructured.RemoveNestedField(r.Set.Object, "metadata", field)
	}
	r.Set.SetAnnotations(marks.Marks{Annotations: map[string]string{scheme.Key(marks.Growing): string(set.UID)}}.Merged(set).Annotations)
	for _, c := range claims {
		if marks.Refers(c, set.UID) {
			r.Claims = append(r.Claims, c.UID)
		}
	}
	return r
}

// Partitioned reports whether a partition may hold Pods at an earlier revision. Only the
// status of set names that, so its copy would replace a lost Pod with a new one.
func Partitioned(set *appsv1.StatefulSet) bool {
	u, s := set.Spec.UpdateStrategy.RollingUpdate, set.Status
	return u != nil && ptr.Deref(u.Partition, 0) > 0 && (s.CurrentRevision != s.UpdateRevision || s.ObservedGeneration < set.Generation)
}

// PlaceholderName returns a name that a set is unlikely to have by chance.
func PlaceholderName(set string) string {
	return fmt.Sprintf("%s-growing-%08x", strings.TrimRight(fmt.Sprintf("%.30s", set), "."), crc32.ChecksumIEEE([]byte(set)))
}

// Placeholder returns a StatefulSet with no Pods that stores r. It resembles the stored
// one, so that it meets the same policies, and is the child of the same owner.
func (r Replacement) Placeholder(scheme marks.Scheme, stored *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	record, err := json.Marshal(r)
	p := &unstructured.Unstructured{Object: map[string]any{"spec": runtime.DeepCopyJSONValue(stored.Object["spec"])}}
	p.SetGroupVersionKind(stored.GroupVersionKind())
	p.SetNamespace(stored.GetNamespace())
	p.SetName(PlaceholderName(stored.GetName()))
	p.SetLabels(stored.GetLabels())
	p.SetOwnerReferences(stored.GetOwnerReferences())
	annotations := map[string]string{}
	maps.Copy(annotations, stored.GetAnnotations())
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !marks.IsMark(key) })
	annotations[scheme.Key(marks.Child)] = marks.NameOf(p.GroupVersionKind().GroupKind(), p).String()
	annotations[scheme.Key(marks.Replacement)] = string(record)
	p.SetAnnotations(annotations)
	label := scheme.Key(marks.Replacement) // with which it adopts nothing
	return p, errors.Join(err,
		unstructured.SetNestedField(p.Object, int64(0), "spec", "replicas"),
		unstructured.SetNestedField(p.Object, "true", "spec", "selector", "matchLabels", label),
		unstructured.SetNestedField(p.Object, "true", "spec", "template", "metadata", "labels", label))
}

// Disturbed says what harm webhooks would do, given what they made of the placeholder of set.
func Disturbed(scheme marks.Scheme, set, placeholder *appsv1.StatefulSet) error {
	template := placeholder.Spec.Template.DeepCopy()
	delete(template.Labels, scheme.Key(marks.Replacement))
	switch {
	case ptr.Deref(placeholder.Spec.Replicas, 1) != 0:
		return errors.New("a webhook gives replicas to its placeholder, which must have none")
	case !equality.Semantic.DeepEqual(*template, set.Spec.Template):
		return errors.New("a webhook changes the Pod template of a new StatefulSet, which would restart its Pods")
	}
	return nil
}

// StoredIn reads a placeholder. The copy gets its namespace and owners, which may have changed since.
func StoredIn(scheme marks.Scheme, placeholder metav1.Object) (r Replacement, _ error) {
	err := json.Unmarshal([]byte(scheme.Get(placeholder, marks.Replacement)), &r)
	if err != nil || r.Set == nil || r.Set.GetKind() != "StatefulSet" || PlaceholderName(r.Set.GetName()) != placeholder.GetName() {
		return r, fmt.Errorf("its placeholder %s has been damaged; delete that with --cascade=orphan", placeholder.GetName())
	}
	r.Set.SetNamespace(placeholder.GetNamespace())
	r.Set.SetOwnerReferences(placeholder.GetOwnerReferences())
	return r, nil
}
