package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The names that the operator reads and writes.
const (
	// ShareLabel, set to "true" on a Secret, lets a Mirror copy it.
	ShareLabel = Group + "/share"
	// AcceptLabel, set to "true" on a namespace, lets copies in.
	AcceptLabel = Group + "/accept"
	// OwnerLabel marks a copy with the UID of the Mirror that made it.
	OwnerLabel = Group + "/owner"
	// PausedAnnotation, set to "true" on a Mirror, stops the copying.
	PausedAnnotation = Group + "/paused"
	// OrphanAnnotation, set to "true", leaves the copies when the Mirror is deleted.
	OrphanAnnotation = Group + "/orphan"
	// ReconcileAnnotation, set to a new value, asks for a run.
	ReconcileAnnotation = Group + "/reconcile"
	// Finalizer holds a deleted Mirror until its copies are gone.
	Finalizer = Group + "/cleanup"
)

// MirrorSpec says what to copy, and where.
type MirrorSpec struct {
	// SecretName names a Secret in the Mirror's namespace that is labelled
	// mirror.example.com/share=true. The copies get the same name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	SecretName string `json:"secretName"`

	// Namespaces get a copy if they are labelled mirror.example.com/accept=true.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`
}

// MirrorStatus says what has been copied.
type MirrorStatus struct {
	// ObservedGeneration is the last generation that succeeded, or failed for good.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready and, while they are true, Reconciling, Stalled and Paused.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Namespaces hold a current copy.
	// +listType=atomic
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`

	// Kept are the namespaces whose copy is left as it was, for the reason that Ready gives.
	// +listType=atomic
	// +optional
	Kept []string `json:"kept,omitempty"`

	// Listed is the last spec.namespaces for which no copy was kept outside it.
	// +listType=atomic
	// +optional
	Listed []string `json:"listed,omitempty"`

	// LastHandledReconcile is the last value of the annotation
	// mirror.example.com/reconcile that led to a run.
	// +optional
	LastHandledReconcile string `json:"lastHandledReconcile,omitempty"`
}

// Mirror copies a Secret into other namespaces, and keeps the copies current.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=mirrors
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Secret",type=string,JSONPath=`.spec.secretName`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Paused",type=string,JSONPath=`.status.conditions[?(@.type=="Paused")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Mirror struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec MirrorSpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status MirrorStatus `json:"status,omitzero"`
}

// GetConditions returns the conditions in the status.
func (m *Mirror) GetConditions() []metav1.Condition { return m.Status.Conditions }

// SetConditions replaces the conditions in the status.
func (m *Mirror) SetConditions(conditions []metav1.Condition) { m.Status.Conditions = conditions }

// SetObservedGeneration sets the observed generation in the status.
func (m *Mirror) SetObservedGeneration(generation int64) { m.Status.ObservedGeneration = generation }

// MirrorList is a list of Mirrors.
//
// +kubebuilder:object:root=true
type MirrorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Mirror `json:"items"`
}
