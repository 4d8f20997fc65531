package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Thing is the custom resource that every reconciler works on.
type Thing struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              ThingSpec   `json:"spec"`
	Status            ThingStatus `json:"status"`
}

// ThingSpec is the spec of a Thing.
type ThingSpec struct {
	// Index numbers the objects of a run from 0.
	Index int `json:"index"`
	// Mode tells a test's hook how to end.
	Mode string `json:"mode,omitempty"`
}

// ThingStatus is the status of a Thing.
type ThingStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	// ID is the only record of the external resource.
	ID string `json:"id,omitempty"`
}

// ThingList is a list of Things.
type ThingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Thing `json:"items"`
}

func (t *Thing) GetConditions() []metav1.Condition  { return t.Status.Conditions }
func (t *Thing) SetConditions(c []metav1.Condition) { t.Status.Conditions = c }
func (t *Thing) SetObservedGeneration(g int64)      { t.Status.ObservedGeneration = g }
func (t *Thing) DeepCopyObject() runtime.Object     { return t.DeepCopy() }

// DeepCopy returns a copy that shares nothing with t.
func (t *Thing) DeepCopy() *Thing {
	out := *t
	t.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(t.Status.Conditions)
	return &out
}

func (l *ThingList) DeepCopyObject() runtime.Object {
	out := *l
	l.DeepCopyInto(&out.ListMeta)
	out.Items = make([]Thing, len(l.Items))
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopy()
	}
	return &out
}

func thingKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "bench.example.com", Version: "v1", Kind: "Thing"}
}
