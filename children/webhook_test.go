package children_test

import (
	"context"
	"encoding/pem"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// mutate has a webhook label each object in the namespace. In a workload it also
// rewrites the image, removes the limits and adds a sidecar.
func (e *env) mutate() {
	hook := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		var obj unstructured.Unstructured
		assert.NoError(e.t, obj.UnmarshalJSON(req.Object.Raw))
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{"mutated": "true"}))
		if field, found, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "template", "spec"); found {
			pod := field.(map[string]any)
			main := pod["containers"].([]any)[0].(map[string]any)
			main["image"], main["resources"] = "mirror/"+strings.TrimPrefix(main["image"].(string), "mirror/"), nil
			pod["containers"] = []any{main, map[string]any{"name": "sidecar", "image": "proxy"}}
		}
		mutated, err := obj.MarshalJSON()
		assert.NoError(e.t, err)
		return admission.PatchResponseFromRaw(req.Object.Raw, mutated)
	})})
	e.t.Cleanup(hook.Close)
	all := []string{"*"}
	config := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: named(e.Namespace), Webhooks: []admissionv1.MutatingWebhook{{
		Name: domain, AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
		ClientConfig: admissionv1.WebhookClientConfig{
			URL: &hook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}),
		},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: all, APIVersions: all, Resources: all, Scope: new(admissionv1.NamespacedScope)},
		}},
	}}}
	require.NoError(e.t, e.Other.Create(e.t.Context(), config))
	e.t.Cleanup(func() { assert.NoError(e.t, e.Other.Delete(context.Background(), config)) })
	require.Eventually(e.t, func() bool {
		probe := here(e, configMap("probe"))
		return e.Other.Create(e.t.Context(), probe, client.DryRunAll) == nil && len(probe.Labels) > 0
	}, patience, 10*time.Millisecond, "the webhook is not called")
}

func TestAMutatingWebhookCostsNoRequest(t *testing.T) {
	e := newEnv(t, countedKinds()...)
	e.mutate()
	requireCounts(t, e)
}

func TestARewrittenImageAndAnAddedTolerationCauseNoWrite(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{})
	e.mutate()
	set := statefulSet("a", "shop:1")
	e.apply(listOf(set))
	e.edit(set, `{"spec":{"template":{"spec":{"tolerations":[{"key":"spot","operator":"Exists"}]}}}}`)
	e.catchUp()
	e.requireRest(listOf(set))

	e.edit(set, `[{"op":"add","path":"`+container+`/args/-","value":"--debug"}]`)
	e.untilAction(listOf(set), repaired)
	pod := stored(e, set).Spec.Template.Spec
	assert.Equal(t, "mirror/shop:1", pod.Containers[0].Image)
	assert.Equal(t, []string{"serve"}, pod.Containers[0].Args)
	assert.Len(t, pod.Tolerations, 1)
}
