package main

import (
	"context"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// mutateChildren has a webhook label each child, and rewrite the image of each
// Deployment and add a sidecar to it. It returns once that is in force.
func mutateChildren(ctx context.Context, c *cluster, namespace string) (stop func(), err error) {
	hook := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(mutate)})
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})
	err = c.user.Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "mutate"},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "mutate.bench.example.com", ClientConfig: admissionv1.WebhookClientConfig{URL: &hook.URL, CABundle: ca},
			SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{"", "apps"}, APIVersions: []string{"v1"}, Resources: []string{"configmaps", "services", "deployments"}},
			}},
		}},
	})
	if err != nil {
		return hook.Close, err
	}
	return hook.Close, wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "probe"}}
		err := c.user.Create(ctx, probe, client.DryRunAll)
		return len(probe.Labels) > 0, err
	})
}

func mutate(_ context.Context, req admission.Request) admission.Response {
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(req.Object.Raw); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	err := unstructured.SetNestedField(obj.Object, "true", "metadata", "labels", "mutated")
	path := []string{"spec", "template", "spec", "containers"}
	if containers, _, _ := unstructured.NestedSlice(obj.Object, path...); len(containers) > 0 {
		shop := containers[0].(map[string]any)
		shop["image"] = "mirror." + strings.TrimPrefix(shop["image"].(string), "mirror.")
		sidecar := map[string]any{"name": "sidecar", "image": "example.com/proxy"}
		err = errors.Join(err, unstructured.SetNestedSlice(obj.Object, []any{shop, sidecar}, path...))
	}
	mutated, marshalErr := obj.MarshalJSON()
	if err := errors.Join(err, marshalErr); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, mutated)
}
