package intent_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/children/internal/intent"
)

func TestADocumentHoldsOnlyWhatIsReallySet(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "a", UID: "old", ResourceVersion: "7", Generation: 2}
	set := &appsv1.StatefulSet{ObjectMeta: meta, Status: appsv1.StatefulSetStatus{Replicas: 1}, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(0)), ServiceName: "a", VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
		Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "c", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{}}}},
			Volumes:    []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		}},
	}}
	for want, obj := range map[string]runtime.Object{
		`spec: {replicas: 0, serviceName: a, volumeClaimTemplates: [{metadata: {name: data}}],
  template: {spec: {containers: [{name: c}], volumes: [{name: v, emptyDir: {}}]}}}`: set,
		`spec: {ports: [{port: 80}]}`: &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}},
		`data: {a: MQ==, empty: ""}`:  &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"a": "1"}, Data: map[string][]byte{"a": {0}, "empty": nil}},
		`spec: {size: 0, nothing: {}}`: &unstructured.Unstructured{Object: map[string]any{
			"metadata": map[string]any{"name": "a", "labels": nil}, "spec": map[string]any{"size": 0, "nothing": map[string]any{"null": nil}},
		}},
	} {
		doc, err := new(intent.Converter).Of(obj, schema.GroupVersionKind{Version: "v1", Kind: "Secret"})
		require.NoError(t, err)
		got, err := yaml.Marshal(doc.Object)
		require.NoError(t, err)
		assert.YAMLEq(t, "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"+want, string(got))
	}
}

func TestAValueThatYAMLTookForANumberIsAnError(t *testing.T) {
	for want, text := range map[string]string{"metadata.labels": `metadata: {labels: {version: 1234}}`, "stringData": `stringData: {pin: 1234}`} {
		obj := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(text), &obj.Object))
		_, err := new(intent.Converter).Of(obj, schema.GroupVersionKind{Version: "v1", Kind: "Secret"})
		assert.EqualError(t, err, "each value in "+want+" must be a string")
	}
}

// With another hash, an upgrade of the library would restart Pods.
func TestTheHashOfDataStaysAsItWasReleased(t *testing.T) {
	hash, err := intent.DataHash(&unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"name": "a", "labels": map[string]any{"a": "b"}}, "data": map[string]any{"k": "v"},
	}})
	require.NoError(t, err)
	assert.Equal(t, "5d083e90396f41d682ae5460009a7b3c", hash)
}
