package readiness

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
)

func TestAStatefulSetWithoutAPartitionIsReadyOnceAllReplicasAreUpdated(t *testing.T) {
	set := &appsv1.StatefulSet{
		Spec:   appsv1.StatefulSetSpec{Replicas: new(int32(2))},
		Status: appsv1.StatefulSetStatus{Replicas: 2, ReadyReplicas: 2, UpdatedReplicas: 1},
	}
	kind := appsv1.SchemeGroupVersion.WithKind("StatefulSet")
	assert.False(t, Of(set, kind, nil).Ready)
	set.Status.UpdatedReplicas = 2
	assert.True(t, Of(set, kind, nil).Ready)
}
