package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type Folder struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Status            FolderStatus `json:"status,omitzero"`
}

type FolderStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	Path               string             `json:"path,omitempty"`
}

func (f *Folder) GetConditions() []metav1.Condition  { return f.Status.Conditions }
func (f *Folder) SetConditions(c []metav1.Condition) { f.Status.Conditions = c }
func (f *Folder) SetObservedGeneration(g int64)      { f.Status.ObservedGeneration = g }

// The rest is what kubebuilder and controller-gen write for a larger project.

type FolderList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Folder `json:"items"`
}

func (f *Folder) DeepCopyObject() runtime.Object {
	out := *f
	f.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(f.Status.Conditions)
	return &out
}

func (l *FolderList) DeepCopyObject() runtime.Object {
	out := &FolderList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, f := range l.Items {
		out.Items = append(out.Items, *f.DeepCopyObject().(*Folder))
	}
	return out
}

func newScheme() *runtime.Scheme {
	s, gv := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	s.AddKnownTypes(gv, &Folder{}, &FolderList{})
	metav1.AddToGroupVersion(s, gv)
	return s
}
