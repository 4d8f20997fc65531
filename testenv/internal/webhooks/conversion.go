package webhooks

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"
)

// RedirectConversion points the conversion of crd at the gateway, and reports
// whether it has one. It has if it says so, or if its types in scheme are a hub
// and its spokes: kubebuilder adds the webhook with a kustomize patch.
func (g *Gateway) RedirectConversion(crd *apiextensionsv1.CustomResourceDefinition, scheme *runtime.Scheme) (bool, error) {
	path, versions := "/convert", []string{"v1"}
	if c := crd.Spec.Conversion; c != nil && c.Strategy == apiextensionsv1.WebhookConverter {
		if c.Webhook != nil && c.Webhook.ClientConfig != nil {
			to := admissionv1.WebhookClientConfig{URL: c.Webhook.ClientConfig.URL}
			if service := c.Webhook.ClientConfig.Service; service != nil {
				to.Service = &admissionv1.ServiceReference{Path: service.Path}
			}
			var err error
			if path, err = pathOf(to); err != nil {
				return false, err
			}
			versions = c.Webhook.ConversionReviewVersions
		}
	} else if ok, err := convertible(crd, scheme); !ok {
		return false, err
	}
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: new(g.url + path), CABundle: g.ca},
			ConversionReviewVersions: versions,
		},
	}
	return true, nil
}

func convertible(crd *apiextensionsv1.CustomResourceDefinition, scheme *runtime.Scheme) (bool, error) {
	if len(crd.Spec.Versions) < 2 {
		return false, nil
	}
	for _, v := range crd.Spec.Versions {
		if obj, err := scheme.New(schema.GroupVersionKind{Group: crd.Spec.Group, Version: v.Name, Kind: crd.Spec.Names.Kind}); err == nil {
			return conversion.IsConvertible(scheme, obj)
		}
	}
	return false, nil
}
