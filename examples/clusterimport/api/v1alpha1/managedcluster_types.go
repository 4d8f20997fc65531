package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// What belongs to a ManagedCluster lives in the namespace of its name.
const (
	// TokenSecret names the Secret that holds the bearer token, under "token".
	TokenSecret = "import-token"
	// CALabel, set to "true", marks Secrets that hold CA certificates under
	// "ca.crt". There may be several, as during a rotation.
	CALabel = Group + "/ca"
	// ConnectionConfigMap names the ConfigMap in which the operator publishes
	// "server" and "ca.crt" while the credentials are valid.
	ConnectionConfigMap = "clusterimport-connection"
	// ClusterAnnotation names the ManagedCluster for which a ConfigMap was published.
	ClusterAnnotation = Group + "/cluster"

	// Finalizer holds a ManagedCluster until its connection is withdrawn.
	Finalizer = Group + "/connection"
)

// The conditions that make Ready, in order of priority.
const (
	TokenValid = "TokenValid"
	CAValid    = "CAValid"
	Published  = "Published"
)

// ManagedClusterSpec says where a cluster is.
type ManagedClusterSpec struct {
	// Server is the URL of the cluster's API server.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https://[^\s/]\S*$`
	Server string `json:"server"`
}

// ManagedClusterStatus says whether a cluster can be imported.
type ManagedClusterStatus struct {
	// ObservedGeneration is the last generation that was handled in full.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ConnectionUID is the UID of the ConfigMap that was published last.
	// +optional
	ConnectionUID types.UID `json:"connectionUID,omitempty"`

	// Conditions are TokenValid, CAValid, Published, and Ready, which sums them up.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ManagedCluster is a cluster to be imported. Its credentials are Secrets in the
// namespace of its name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=managedclusters,scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')",message="the name must be valid for a namespace"
// +kubebuilder:printcolumn:name="Server",type=string,JSONPath=`.spec.server`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ManagedCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ManagedClusterSpec `json:"spec"`

	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ManagedClusterStatus `json:"status,omitzero"`
}

// GetConditions returns the conditions in the status.
func (c *ManagedCluster) GetConditions() []metav1.Condition { return c.Status.Conditions }

// SetConditions replaces the conditions in the status.
func (c *ManagedCluster) SetConditions(conditions []metav1.Condition) {
	c.Status.Conditions = conditions
}

// ManagedClusterList is a list of ManagedClusters.
//
// +kubebuilder:object:root=true
type ManagedClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ManagedCluster `json:"items"`
}
