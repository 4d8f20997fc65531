package embedded

import (
	"fmt"
	"io"
	"net/url"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	webhookinitializer "k8s.io/apiserver/pkg/admission/plugin/webhook/initializer"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
)

// newAdmission returns our plugins, then upstream's plugins for webhooks.
func newAdmission(stores stores, opts Options, client kubernetes.Interface, caches informers.SharedInformerFactory) (admission.Interface, error) {
	plugins, names := admission.NewPlugins(), []string{lifecycle.PluginName, mutating.PluginName, validating.PluginName}
	plugins.Register(lifecycle.PluginName, func(io.Reader) (admission.Interface, error) {
		return admission.NewChainHandler(&namespaceAdmission{stores, opts.NamespaceController}, classAdmission{stores, opts}), nil
	})
	mutating.Register(plugins)
	validating.Register(plugins)
	noFile, err := admission.ReadAdmissionConfiguration(names, "", nil)
	if err != nil {
		return nil, err
	}
	return plugins.NewFromPlugins(names, noFile, admission.PluginInitializers{
		initializer.New(client, nil, caches, authorizerfactory.NewAlwaysAllowAuthorizer(), feature.DefaultFeatureGate, nil, nil, nil),
		webhookinitializer.NewPluginInitializer(nil, noServices{}),
	}, nil)
}

// noServices fails a webhook that is given as a Service, rather than sending a
// cluster-internal name to the machine's resolver.
type noServices struct{}

func (noServices) ResolveEndpoint(namespace, name string, _ int32) (*url.URL, error) {
	return nil, fmt.Errorf("nothing runs behind service %s/%s in testenv; give the webhook a loopback URL", namespace, name)
}
