package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SubscriberSpec names the bus in use.
type SubscriberSpec struct {
	// EventBus is the name of a bus in the same namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	EventBus string `json:"eventBus"`
}

// Subscriber declares that something uses an EventBus, whose deletion then waits.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="EventBus",type=string,JSONPath=`.spec.eventBus`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Subscriber struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SubscriberSpec `json:"spec"`
}

// SubscriberList is a list of Subscribers.
//
// +kubebuilder:object:root=true
type SubscriberList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Subscriber `json:"items"`
}
