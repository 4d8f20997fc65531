package builtin

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

// beyondV1 returns the fields that autoscaling/v1 lacks, by the annotations that carry them there.
func beyondV1(h *autoscalingv2.HorizontalPodAutoscaler) map[string]any {
	const prefix = "autoscaling.alpha.kubernetes.io/"
	return map[string]any{
		prefix + "metrics": &h.Spec.Metrics, prefix + "behavior": &h.Spec.Behavior,
		prefix + "current-metrics": &h.Status.CurrentMetrics, prefix + "conditions": &h.Status.Conditions,
	}
}

// AutoscalerToV1 shows a stored autoscaler in autoscaling/v1.
func AutoscalerToV1(stored *autoscalingv2.HorizontalPodAutoscaler, out *autoscalingv1.HorizontalPodAutoscaler) error {
	in := stored.DeepCopy()
	out.ObjectMeta = in.ObjectMeta
	out.Spec = autoscalingv1.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(in.Spec.ScaleTargetRef), MinReplicas: in.Spec.MinReplicas, MaxReplicas: in.Spec.MaxReplicas,
	}
	out.Status = autoscalingv1.HorizontalPodAutoscalerStatus{
		ObservedGeneration: in.Status.ObservedGeneration, LastScaleTime: in.Status.LastScaleTime,
		CurrentReplicas: in.Status.CurrentReplicas, DesiredReplicas: in.Status.DesiredReplicas,
	}
	in.Spec.Metrics = slices.DeleteFunc(in.Spec.Metrics, func(m autoscalingv2.MetricSpec) bool {
		cpu := m.Resource != nil && m.Resource.Name == corev1.ResourceCPU && m.Resource.Target.AverageUtilization != nil
		if cpu {
			or(&out.Spec.TargetCPUUtilizationPercentage, m.Resource.Target.AverageUtilization)
		}
		return cpu
	})
	for _, m := range in.Status.CurrentMetrics {
		if m.Resource != nil && m.Resource.Name == corev1.ResourceCPU {
			out.Status.CurrentCPUUtilizationPercentage = m.Resource.Current.AverageUtilization
		}
	}
	for key, field := range beyondV1(in) {
		text, err := json.Marshal(field)
		if err != nil {
			return err
		}
		if value := string(text); value != "null" && value != "[]" {
			put(&out.Annotations, key, value)
		}
	}
	return nil
}

// AutoscalerFromV1 undoes [AutoscalerToV1].
func AutoscalerFromV1(in *autoscalingv1.HorizontalPodAutoscaler, out *autoscalingv2.HorizontalPodAutoscaler) (err error) {
	out.ObjectMeta = in.ObjectMeta
	out.Annotations = maps.Clone(in.Annotations)
	out.Spec = autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(in.Spec.ScaleTargetRef), MinReplicas: in.Spec.MinReplicas, MaxReplicas: in.Spec.MaxReplicas,
	}
	out.Status = autoscalingv2.HorizontalPodAutoscalerStatus{
		ObservedGeneration: in.Status.ObservedGeneration, LastScaleTime: in.Status.LastScaleTime,
		CurrentReplicas: in.Status.CurrentReplicas, DesiredReplicas: in.Status.DesiredReplicas,
	}
	for key, field := range beyondV1(out) {
		if text, ok := out.Annotations[key]; ok {
			err = errors.Join(err, json.Unmarshal([]byte(text), field))
			delete(out.Annotations, key)
		}
	}
	if percent := in.Spec.TargetCPUUtilizationPercentage; percent != nil {
		out.Spec.Metrics = append(out.Spec.Metrics, cpuMetric(*percent))
	}
	if percent := in.Status.CurrentCPUUtilizationPercentage; percent != nil && len(out.Status.CurrentMetrics) == 0 {
		out.Status.CurrentMetrics = []autoscalingv2.MetricStatus{{Type: "Resource", Resource: &autoscalingv2.ResourceMetricStatus{
			Name: corev1.ResourceCPU, Current: autoscalingv2.MetricValueStatus{AverageUtilization: percent},
		}}}
	}
	return err
}

func cpuMetric(percent int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: "Resource", Resource: &autoscalingv2.ResourceMetricSource{
		Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: "Utilization", AverageUtilization: &percent},
	}}
}
