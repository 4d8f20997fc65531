package embedded

import (
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extserver "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	basecompatibility "k8s.io/component-base/compatibility"

	"github.com/reconcilekit/reconcilekit/testenv/internal/builtin"
)

type apiServer struct {
	*extserver.CustomResourceDefinitions
	config *server.Config
}

// newAPIServer assembles the server that admin will talk to.
func newAPIServer(admin *rest.Config, address string, etcd backend, opts Options, client kubernetes.Interface, caches informers.SharedInformerFactory) (*apiServer, error) {
	kinds := builtin.Kinds()
	scheme, err := newScheme(kinds)
	if err != nil {
		return nil, err
	}
	stores := stores{}

	cfg := server.NewRecommendedConfig(extserver.Codecs)
	cfg.ExternalAddress = address
	cfg.LoopbackClientConfig = rest.CopyConfig(admin)
	cfg.EffectiveVersion = namedVersion{compatibility.DefaultBuildEffectiveVersion()}
	cfg.MergedResourceConfig = extserver.DefaultAPIResourceConfigSource()
	cfg.EnableProfiling = false
	cfg.SkipOpenAPIInstallation = true // see withOpenAPI
	cfg.Authentication.Authenticator = authenticatorfactory.NewFromTokens(map[string]*user.DefaultInfo{
		admin.BearerToken: {Name: "admin", Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}},
	}, nil)
	cfg.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	if cfg.AdmissionControl, err = newAdmission(stores, opts, client, caches); err != nil {
		return nil, err
	}
	// Start waits for the informer itself. This hook would end the process if
	// the server were stopped while it polls.
	cfg.DisabledPostStartHooks.Insert("crd-informer-synced")
	definitions, err := openAPIDefinitions(kinds)
	if err != nil {
		return nil, err
	}
	namer := openapinamer.NewDefinitionNamer(extserver.Scheme, scheme)
	cfg.OpenAPIConfig = server.DefaultOpenAPIConfig(definitions, namer)
	cfg.OpenAPIV3Config = server.DefaultOpenAPIV3Config(definitions, namer)

	// Custom resources get a watch cache, as in a cluster. The other kinds do
	// without, since every start would wait for theirs to fill.
	custom := etcd.with(unstructured.UnstructuredJSONScheme)
	custom.cached = true
	cfg.RESTOptionsGetter = etcd.with(extserver.Codecs.LegacyCodec(apiextensionsv1.SchemeGroupVersion))
	crds, err := (&extserver.Config{
		GenericConfig: cfg,
		ExtraConfig: extserver.ExtraConfig{
			CRDRESTOptionsGetter: custom,
			MasterCount:          1,
			ServiceResolver:      noServices{},
			AuthResolverWrapper:  webhook.NewDefaultAuthenticationInfoResolverWrapper(nil, nil, cfg.LoopbackClientConfig, cfg.TracerProvider),
		},
	}).Complete().New(server.NewEmptyDelegate())
	if err != nil {
		return nil, fmt.Errorf("assemble the CRD server: %w", err)
	}
	if err := installBuiltins(crds.GenericAPIServer, scheme, kinds, etcd, stores, opts); err != nil {
		crds.GenericAPIServer.Destroy()
		return nil, fmt.Errorf("install built-in kinds: %w", err)
	}
	installDiscovery(crds)
	return &apiServer{crds, &cfg.Config}, nil
}

// namedVersion replaces the placeholder version of a build without linker
// flags, which kubectl and Helm cannot parse.
type namedVersion struct {
	basecompatibility.EffectiveVersion
}

func (v namedVersion) Info() *version.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion = fmt.Sprintf("v%s.%s.0+testenv", info.Major, info.Minor)
	return info
}
