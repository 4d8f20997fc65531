package embedded

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapiv3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/routes"
)

// withOpenAPI builds the published schemas when a client first asks for one.
// Few tests do, and they would take a third of each start.
func withOpenAPI(running context.Context, crds *apiServer) http.Handler {
	handler, informer := crds.GenericAPIServer.Handler, crds.Informers.Apiextensions().V1().CustomResourceDefinitions()
	published := func(context.Context) (bool, error) {
		all, err := informer.Lister().List(labels.Everything())
		for _, crd := range all {
			for _, v := range crd.Spec.Versions {
				if !v.Served || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
					continue
				}
				reply := httptest.NewRecorder()
				handler.NonGoRestfulMux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path.Join("/openapi/v3/apis", crd.Spec.Group, v.Name), nil))
				if !strings.Contains(reply.Body.String(), "/"+crd.Spec.Names.Plural+`"`) {
					return false, nil
				}
			}
		}
		return true, err
	}
	install := sync.OnceFunc(func() {
		specs := routes.OpenAPI{Config: crds.config.OpenAPIConfig, V3Config: crds.config.OpenAPIV3Config}
		v2, static := specs.InstallV2(handler.GoRestfulContainer, handler.NonGoRestfulMux)
		go openapi.NewController(informer).Run(static, v2, running.Done())
		go openapiv3.NewController(informer).Run(specs.InstallV3(handler.GoRestfulContainer, handler.NonGoRestfulMux), running.Done())
		// A CRD whose schema cannot be published must not hold up the others for good.
		_ = wait.PollUntilContextTimeout(running, 10*time.Millisecond, 10*time.Second, true, published)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/openapi/") {
			install()
		}
		handler.ServeHTTP(w, r)
	})
}
