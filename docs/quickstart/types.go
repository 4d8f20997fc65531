package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              SiteSpec   `json:"spec"`
	Status            SiteStatus `json:"status,omitzero"`
}

type SiteSpec struct {
	Image string `json:"image"`
}

type SiteStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

func (s *Site) GetConditions() []metav1.Condition  { return s.Status.Conditions }
func (s *Site) SetConditions(c []metav1.Condition) { s.Status.Conditions = c }
func (s *Site) SetObservedGeneration(g int64)      { s.Status.ObservedGeneration = g }

// The rest is what kubebuilder and controller-gen write for a larger project.

type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Site `json:"items"`
}

func (s *Site) DeepCopyObject() runtime.Object {
	out := *s
	s.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(s.Status.Conditions)
	return &out
}

func (l *SiteList) DeepCopyObject() runtime.Object {
	out := &SiteList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, s := range l.Items {
		out.Items = append(out.Items, *s.DeepCopyObject().(*Site))
	}
	return out
}

func newScheme() *runtime.Scheme {
	s, gv := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	s.AddKnownTypes(gv, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(s, gv)
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	return s
}
