package embedded

import (
	"errors"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

// addAutoscalingV1 lets the store of autoscaling/v2 serve v1 too.
func addAutoscalingV1(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(autoscalingv1.SchemeGroupVersion, &autoscalingv1.HorizontalPodAutoscaler{}, &autoscalingv1.HorizontalPodAutoscalerList{})
	scheme.AddTypeDefaultingFunc(&autoscalingv1.HorizontalPodAutoscaler{}, builtin.Default)
	return errors.Join(addConversion(scheme, builtin.AutoscalerToV1), addConversion(scheme, builtin.AutoscalerFromV1), addConversion(scheme, autoscalersToV1))
}

func autoscalersToV1(in *autoscalingv2.HorizontalPodAutoscalerList, out *autoscalingv1.HorizontalPodAutoscalerList) (err error) {
	out.ListMeta, out.Items = in.ListMeta, make([]autoscalingv1.HorizontalPodAutoscaler, len(in.Items))
	for i := range in.Items {
		err = errors.Join(err, builtin.AutoscalerToV1(&in.Items[i], &out.Items[i]))
	}
	return err
}

func addConversion[A, B any](scheme *runtime.Scheme, convert func(*A, *B) error) error {
	return scheme.AddConversionFunc(new(A), new(B), func(a, b any, _ conversion.Scope) error { return convert(a.(*A), b.(*B)) })
}
