package workloads

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// selects turns a label selector into a predicate. A malformed one selects nothing.
func selects[T client.Object](selector *metav1.LabelSelector) func(T) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return func(obj T) bool { return err == nil && parsed.Matches(labels.Set(obj.GetLabels())) }
}

// owned returns the objects that belong to the subject. It adopts the orphans that
// match, and releases those of its own that no longer do.
func owned[T client.Object](p *planner, matches func(T) bool) []T {
	controlled := find[T](p, byController, string(p.subject.GetUID()))
	if deleting(p.subject) {
		return filter(controlled, matches)
	}
	for _, obj := range controlled {
		if !matches(obj) {
			update(p, obj, func(obj T) { setController(obj, nil) })
		}
	}
	for _, obj := range find[T](p, byController, "") {
		if matches(obj) && !deleting(obj) {
			p.confirm(p.Subject) // It may be an orphan because the subject has gone.
			update(p, obj, func(obj T) { setController(obj, p.subject) })
		}
	}
	return filter(controlled, matches)
}

// setController makes owner the controller of obj, or else nobody.
func setController(obj, owner client.Object) {
	refs := slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.Controller != nil && *ref.Controller || owner != nil && ref.UID == owner.GetUID()
	})
	if owner != nil {
		group := appsv1.SchemeGroupVersion
		switch owner.(type) {
		case *corev1.Pod:
			group = corev1.SchemeGroupVersion
		case *batchv1.Job:
			group = batchv1.SchemeGroupVersion
		}
		refs = append(refs, *metav1.NewControllerRef(owner, group.WithKind(KeyOf(owner).Kind)))
	}
	obj.SetOwnerReferences(refs)
}

// newPod returns a Pod of the subject, with further labels.
func (p *planner) newPod(template *corev1.PodTemplateSpec, more labels.Set) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: p.Subject.Namespace, GenerateName: p.Subject.Name + "-",
		Labels: labels.Merge(template.Labels, more), Annotations: template.Annotations, Finalizers: template.Finalizers,
	}}
	setController(pod, p.subject)
	return pod
}

// keep creates or deletes Pods so that there are n. Those that are not ready go first, and then the newest.
func (p *planner) keep(pods []*corev1.Pod, n int32, newPod func() *corev1.Pod) {
	for i := range int(n) - len(pods) {
		pod := newPod()
		if i == 0 && p.strays(pod) >= maxStrays {
			p.Err = fmt.Errorf("%d of its Pods no longer match its selector, so testenv makes no more; check what changes their labels", maxStrays)
			return
		}
		p.create(pod)
	}
	pods = slices.Concat(filter(pods, ready), filter(pods, func(pod *corev1.Pod) bool { return !ready(pod) }))
	slices.SortStableFunc(pods[:count(pods, ready)], byAge)
	for _, pod := range pods[min(int(n), len(pods)):] {
		p.write(Delete, pod)
	}
}

// strays counts the orphans that were made as pod is, but not those of an earlier Job of that name.
func (p *planner) strays(pod *corev1.Pod) int32 {
	return count(find[*corev1.Pod](p, byController, ""), func(orphan *corev1.Pod) bool {
		job := orphan.Labels[batchv1.ControllerUidLabel]
		return orphan.GenerateName == pod.GenerateName && (job == "" || job == string(p.subject.GetUID()))
	})
}

func byAge[T client.Object](a, b T) int {
	return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
}

// revisionData returns a template in the form of a ControllerRevision, and its hash.
func revisionData(template *corev1.PodTemplateSpec) (data []byte, hash string) {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(template) // it came from the server
	fields["$patch"] = "replace"
	data, _ = json.Marshal(map[string]map[string]any{"spec": {"template": fields}})
	sum := fnv.New32()
	_, _ = fmt.Fprintf(sum, "%s0", data) // with the count of collisions
	return data, rand.SafeEncodeString(fmt.Sprint(sum.Sum32()))
}

// history is the ControllerRevisions of a StatefulSet or DaemonSet, the oldest first.
type history struct {
	revisions []*appsv1.ControllerRevision
	// name and hash are those of the revision for the present template.
	name, hash string
}

// history makes the subject's template its newest revision.
func (p *planner) history(selector *metav1.LabelSelector, template *corev1.PodTemplateSpec, hashLabel string) history {
	data, hash := revisionData(template)
	h := history{owned(p, selects[*appsv1.ControllerRevision](selector)), p.Subject.Name + "-" + hash, hash}
	slices.SortFunc(h.revisions, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	newest := &appsv1.ControllerRevision{}
	if len(h.revisions) > 0 {
		newest = h.revisions[len(h.revisions)-1]
	}
	switch present := h.get(h.name); {
	case !p.mayAct() || present == newest:
	case present != nil:
		update(p, present, func(r *appsv1.ControllerRevision) { r.Revision = newest.Revision + 1 })
	default:
		r := &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: data}, Revision: newest.Revision + 1, ObjectMeta: metav1.ObjectMeta{
			Namespace: p.Subject.Namespace, Name: h.name,
			Labels: labels.Merge(template.Labels, labels.Set{hashLabel: hash}), Annotations: p.subject.GetAnnotations(),
		}}
		setController(r, p.subject)
		p.create(r)
	}
	return h
}

func (h history) get(name string) *appsv1.ControllerRevision {
	if i := slices.IndexFunc(h.revisions, func(r *appsv1.ControllerRevision) bool { return r.Name == name }); i >= 0 {
		return h.revisions[i]
	}
	return nil
}

// template returns nil if there is no such revision, or it holds no template.
func (h history) template(name string) *corev1.PodTemplateSpec {
	var set struct {
		Spec struct{ Template *corev1.PodTemplateSpec }
	}
	if r := h.get(name); r == nil || json.Unmarshal(r.Data.Raw, &set) != nil {
		return nil
	}
	return set.Spec.Template
}

// unused returns the revisions that neither the present template nor a Pod has.
func (h history) unused(pods []*corev1.Pod) []*appsv1.ControllerRevision {
	return filter(h.revisions, func(r *appsv1.ControllerRevision) bool {
		return r.Name != h.name && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return revisionOf(pod) == r.Name || revisionOf(pod) == revisionOf(r)
		})
	})
}

// revisionOf is the name of a revision for a StatefulSet's Pod, and its hash for a DaemonSet's Pod or revision.
func revisionOf(obj client.Object) string {
	return obj.GetLabels()[appsv1.ControllerRevisionHashLabelKey]
}

// truncate deletes all but the last of the unused revisions.
func truncate[T client.Object](p *planner, unused []T, limit *int32) {
	for i := 0; limit != nil && i < len(unused)-int(max(0, *limit)); i++ {
		if !deleting(unused[i]) {
			p.write(Delete, unused[i])
		}
	}
}
