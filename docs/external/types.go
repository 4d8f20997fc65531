package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

type DatabaseUser struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              DatabaseUserSpec   `json:"spec"`
	Status            DatabaseUserStatus `json:"status,omitzero"`
}

type DatabaseUserSpec struct {
	// AdminSecret names the Secret with the server's "url" and an administrator's "token".
	AdminSecret string `json:"adminSecret"`
	Database    string `json:"database"`
	// Rotation is any text. Each new one asks for a new password.
	Rotation string `json:"rotation,omitempty"`
}

type DatabaseUserStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

func (u *DatabaseUser) GetConditions() []metav1.Condition  { return u.Status.Conditions }
func (u *DatabaseUser) SetConditions(c []metav1.Condition) { u.Status.Conditions = c }
func (u *DatabaseUser) SetObservedGeneration(g int64)      { u.Status.ObservedGeneration = g }

// The rest is what kubebuilder and controller-gen write for a larger project.

type DatabaseUserList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []DatabaseUser `json:"items"`
}

func (u *DatabaseUser) DeepCopyObject() runtime.Object {
	out := *u
	u.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(u.Status.Conditions)
	return &out
}

func (l *DatabaseUserList) DeepCopyObject() runtime.Object {
	out := &DatabaseUserList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, u := range l.Items {
		out.Items = append(out.Items, *u.DeepCopyObject().(*DatabaseUser))
	}
	return out
}

func newScheme(version string) *runtime.Scheme {
	s, gv := runtime.NewScheme(), schema.GroupVersion{Group: "db.example.com", Version: version}
	s.AddKnownTypes(gv, &DatabaseUser{}, &DatabaseUserList{})
	metav1.AddToGroupVersion(s, gv)
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	return s
}
