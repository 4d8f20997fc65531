package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Finalizer holds an EventBus while a Subscriber uses it.
	Finalizer = Group + "/cleanup"
	// TokenKey is the key of the auth token in the Secret that the status names.
	TokenKey = "token"
)

// The conditions that make Ready, in order of priority.
const (
	// Configured means that the status says how to connect.
	Configured = "Configured"
	// Deployed means that the servers that the spec asks for run, and no others.
	Deployed = "Deployed"
)

// EventBusSpec says where a bus runs.
//
// +kubebuilder:validation:XValidation:rule="has(self.native) != has(self.external)",message="set exactly one of native and external"
type EventBusSpec struct {
	// Native has the operator run NATS in the namespace of the bus.
	// +optional
	Native *Native `json:"native,omitempty"`

	// External points to a NATS server that someone else runs.
	// +optional
	External *External `json:"external,omitempty"`

	// The server must check a duration: one that Go cannot parse would stop the
	// operator from listing any bus.

	// SyncPeriod is the time between routine passes, and the longest wait after a failure.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 5m"
	// +optional
	SyncPeriod metav1.Duration `json:"syncPeriod,omitzero"`

	// Paused stops the operator from changing the bus. It does not stop a deletion.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// Native is a NATS cluster that the operator runs.
type Native struct {
	// Replicas is the number of servers.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=9
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// Storage turns JetStream on, and gives each server a volume for its streams.
	// +optional
	Storage *Storage `json:"storage,omitempty"`
}

// Storage is the volume of each server.
//
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",message="storageClassName cannot change, since the volumes would keep their class"
type Storage struct {
	// Size can be raised, if the class allows volume expansion. That restarts no server.
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).isGreaterThan(quantity('0'))",message="must be a positive quantity, such as 10Gi"
	Size resource.Quantity `json:"size"`

	// StorageClassName is the cluster's default class unless it is set.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClassName *string `json:"storageClassName,omitempty"`
}

// External is a NATS server that the operator does not run.
type External struct {
	// URL is a nats, tls, ws or wss URL without credentials.
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`
}

// EventBusStatus says how to connect to a bus, and whether that will work.
type EventBusStatus struct {
	// ObservedGeneration is the last generation that was handled in full.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// URL is where clients connect.
	// +optional
	URL string `json:"url,omitempty"`

	// AuthSecret names the Secret that holds the token of a native bus, under "token".
	// +optional
	AuthSecret string `json:"authSecret,omitempty"`

	// Conditions are Configured, Deployed, and Ready, which sums them up; and
	// Reconciling, Stalled and Paused while they are true.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// EventBus is a NATS service for the Subscribers in its namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=eventbuses
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.status.url`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Paused",type=string,JSONPath=`.status.conditions[?(@.type=="Paused")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type EventBus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec EventBusSpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status EventBusStatus `json:"status,omitzero"`
}

// GetConditions returns the conditions in the status.
func (b *EventBus) GetConditions() []metav1.Condition { return b.Status.Conditions }

// SetConditions replaces the conditions in the status.
func (b *EventBus) SetConditions(conditions []metav1.Condition) { b.Status.Conditions = conditions }

// SetObservedGeneration records the generation that the status describes.
func (b *EventBus) SetObservedGeneration(generation int64) { b.Status.ObservedGeneration = generation }

// EventBusList is a list of buses.
//
// +kubebuilder:object:root=true
type EventBusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []EventBus `json:"items"`
}
