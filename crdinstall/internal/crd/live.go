package crd

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// Live is a CRD as the server has it. Nil is an absent one.
type Live struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec                                           `json:"spec"`
	Status            apiextensionsv1.CustomResourceDefinitionStatus `json:"status"`
}

// Content returns what to compare with a manifest.
func (l *Live) Content() Content { return Content{l.Labels, l.Annotations, l.Finalizers, l.Spec} }

// Body is the CRD to send in order to change nothing but its spec.
func (l *Live) Body(s Spec) jsonvalue.Object {
	meta, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&l.ObjectMeta) // it came from JSON
	return jsonvalue.Object{"apiVersion": APIVersion, "kind": Kind, "metadata": meta, "spec": s}
}

// Terminating reports a CRD that is being deleted.
func (l *Live) Terminating() bool { return l != nil && l.DeletionTimestamp != nil }

// Release returns the release that the CRD records, if any.
func (l *Live) Release() string {
	if l == nil {
		return ""
	}
	return l.Annotations[ReleaseAnnotation]
}

// HasSpecOf reports whether l is still the CRD that was read as earlier, with
// no write to its spec in between.
func (l *Live) HasSpecOf(earlier *Live) bool {
	return l != nil && l.UID == earlier.UID && l.Generation == earlier.Generation
}

// Established reports the condition of that name.
func (l *Live) Established() bool {
	return apihelpers.IsCRDConditionTrue(l.typed(), apiextensionsv1.Established)
}

// EverServed is false while the server has not let any object be created.
func (l *Live) EverServed() bool {
	return l.Established() || apihelpers.IsCRDConditionTrue(l.typed(), apiextensionsv1.NamesAccepted)
}

// Problem says why the server does not serve the CRD as specified, or is "".
func (l *Live) Problem() string {
	for _, t := range []apiextensionsv1.CustomResourceDefinitionConditionType{apiextensionsv1.NamesAccepted, apiextensionsv1.Established} {
		switch c := apihelpers.FindCRDCondition(l.typed(), t); {
		case c == nil:
			return fmt.Sprintf("%s is not True", t)
		case c.Status != apiextensionsv1.ConditionTrue:
			return fmt.Sprintf("%s is not True: %s", t, c.Message)
		}
	}
	return ""
}

// NameRefusal says why the server refuses a name, or is "". It ignores the
// refusal of a name that the spec no longer asks for.
func (l *Live) NameRefusal() string {
	c := apihelpers.FindCRDCondition(l.typed(), apiextensionsv1.NamesAccepted)
	named := func(claim Claim) bool { return strings.Contains(c.Message, strconv.Quote(claim.Name)) }
	if c != nil && c.Status == apiextensionsv1.ConditionFalse && slices.ContainsFunc(l.Spec.Names().Claims(), named) {
		return c.Message
	}
	return ""
}

// CleanupFailure says why the server's last try at deleting the instances
// failed, or is "".
func (l *Live) CleanupFailure() string {
	c := apihelpers.FindCRDCondition(l.typed(), apiextensionsv1.Terminating)
	if c != nil && (c.Reason == "InstanceDeletionFailed" || c.Reason == "InstanceDeletionCheck") {
		return c.Message
	}
	return ""
}

func (l *Live) typed() *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{Status: l.Status}
}
