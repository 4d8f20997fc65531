// Package v1alpha1 is the API of the eventbus operator.
//
// +kubebuilder:object:generate=true
// +groupName=eventbus.example.com
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The group and version of this API.
const (
	Group   = "eventbus.example.com"
	Version = "v1alpha1"
)

// SubscriberKind names the kind in a reference.
func SubscriberKind() schema.GroupKind { return schema.GroupKind{Group: Group, Kind: "Subscriber"} }

// AddToScheme adds this API's kinds to s.
func AddToScheme(s *runtime.Scheme) error {
	gv := schema.GroupVersion{Group: Group, Version: Version}
	s.AddKnownTypes(gv, &EventBus{}, &EventBusList{}, &Subscriber{}, &SubscriberList{})
	metav1.AddToGroupVersion(s, gv)
	return nil
}
