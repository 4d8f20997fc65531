// Package testfixture is what the library's own tests share: a custom resource, a
// server for it, and ways to intercept requests and to grant rights.
package testfixture

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Widget lacks spec.foreign and status.foreign, which its CRD has, and has
// status.undeclared, which its CRD lacks.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status"`
}

// Spec is the spec of a Widget.
type Spec struct {
	Size   int    `json:"size,omitempty"`
	Secret string `json:"secret,omitempty"`
}

// Status is the status of a Widget.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	ID                 string             `json:"id,omitempty"`
	Phase              string             `json:"phase,omitempty"` // Up or Down
	Count              int                `json:"count,omitempty"`
	LastRun            *metav1.Time       `json:"lastRun,omitempty"`
	Notes              map[string]string  `json:"notes,omitempty"`
	Endpoint           Endpoint           `json:"endpoint"`
	Backup             *Endpoint          `json:"backup,omitempty"`
	Parents            []Port             `json:"parents,omitempty"` // has no keys
	Ports              []Port             `json:"ports,omitempty"`   // keyed by name
	Undeclared         string             `json:"undeclared,omitempty"`
}

// Endpoint is a nested struct.
type Endpoint struct {
	Host string `json:"host,omitempty"`
	Port int    `json:"port,omitempty"`
}

// Port is an item of a list.
type Port struct {
	Name string `json:"name"`
	Port int    `json:"port,omitempty"`
}

// WidgetList is a list of Widgets.
type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Widget `json:"items"`
}

func (w *Widget) GetConditions() []metav1.Condition  { return w.Status.Conditions }
func (w *Widget) SetConditions(c []metav1.Condition) { w.Status.Conditions = c }
func (w *Widget) SetObservedGeneration(g int64)      { w.Status.ObservedGeneration = g }
func (w *Widget) DeepCopyObject() runtime.Object     { return w.DeepCopy() }

// DeepCopy returns a copy that shares nothing with w.
func (w *Widget) DeepCopy() *Widget {
	out := *w
	w.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(w.Status.Conditions)
	out.Status.Parents, out.Status.Ports = slices.Clone(w.Status.Parents), slices.Clone(w.Status.Ports)
	out.Status.Notes = maps.Clone(w.Status.Notes)
	out.Status.LastRun = w.Status.LastRun.DeepCopy()
	if w.Status.Backup != nil {
		out.Status.Backup = new(*w.Status.Backup)
	}
	return &out
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = make([]Widget, len(l.Items))
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopy()
	}
	return &out
}
