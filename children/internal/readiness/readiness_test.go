package readiness_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/children/internal/readiness"
)

func TestAStatusOfAnEarlierGenerationIsNeverReady(t *testing.T) {
	always := func(client.Object) readiness.Result { return readiness.Result{Ready: true} }
	for status, want := range map[string]bool{
		`{observedGeneration: 2}`: true,
		`{observedGeneration: 1}`: false,
		`{conditions: [{type: Ready, status: "True", observedGeneration: 2}]}`: true,
		`{conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`: false,
	} {
		obj := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(`{apiVersion: a/v1, kind: A, metadata: {generation: 2}, status: `+status+`}`), obj))
		assert.Equal(t, want, readiness.Of(obj, obj.GroupVersionKind(), nil).Ready, status)
		assert.Equal(t, want, readiness.Of(obj, obj.GroupVersionKind(), always).Ready, status)
	}
}
