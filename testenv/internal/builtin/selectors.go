package builtin

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
)

// Selectable returns the fields of obj, beyond name and namespace, that a
// field selector may use.
func Selectable(obj runtime.Object) fields.Set {
	switch o := obj.(type) {
	case *corev1.Secret:
		return fields.Set{"type": string(o.Type)}
	case *corev1.Pod:
		return fields.Set{"spec.nodeName": o.Spec.NodeName, "status.phase": string(o.Status.Phase)}
	case *corev1.Namespace:
		return fields.Set{"status.phase": string(o.Status.Phase)}
	case *corev1.Node:
		return fields.Set{"spec.unschedulable": strconv.FormatBool(o.Spec.Unschedulable)}
	case *corev1.Service:
		return fields.Set{"spec.clusterIP": o.Spec.ClusterIP, "spec.type": string(o.Spec.Type)}
	case *corev1.Event:
		return eventFields("involvedObject", o.InvolvedObject, o.Reason, o.Type)
	case *eventsv1.Event:
		return eventFields("regarding", o.Regarding, o.Reason, o.Type)
	}
	return fields.Set{}
}

func eventFields(prefix string, about corev1.ObjectReference, reason, eventType string) fields.Set {
	return fields.Set{
		prefix + ".apiVersion": about.APIVersion, prefix + ".kind": about.Kind, prefix + ".uid": string(about.UID),
		prefix + ".namespace": about.Namespace, prefix + ".name": about.Name, "reason": reason, "type": eventType,
	}
}
