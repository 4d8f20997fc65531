package crdinstall_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// The server gives a conversion webhook 30 s, so a mock with a fake clock stands in
// for it. crdguard has this test on a real one.
func TestWebhooksThatHangCostOneTimeOutTogetherAndAreNamed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const timeOut = 30 * time.Second
		c, live := &cluster{t: t, group: "example.com"}, map[string]*crd{}
		var manifests []*crd
		for i := range 20 {
			before, after := c.define(fmt.Sprint("Kind", i), ver("v1", sizeAndColor), ver("v2", size)), c.define(fmt.Sprint("Kind", i), ver("v1", size))
			before.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
				ClientConfig: &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: "system", Name: "converter"}},
			}}
			apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(before)
			before.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue}}
			live[before.Name], manifests = before, append(manifests, after)
		}
		var lists atomic.Int64
		c.cfg = &rest.Config{Host: "http://127.0.0.1"}
		testfixture.Intercept(c.cfg, func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
			switch apirequest.Parse(r).Verb {
			case "get":
				return replyJSON(http.StatusOK, live[path.Base(r.URL.Path)])
			case "update":
				return &http.Response{StatusCode: http.StatusOK, Body: r.Body}, nil
			}
			lists.Add(1)
			select {
			case <-time.After(timeOut):
				return reply(http.StatusInternalServerError)
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		})

		for _, patience := range []time.Duration{time.Hour, timeOut / 2} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			start := time.Now()
			lists.Store(0)
			results, err := c.installer(crdinstall.Options{}).Apply(ctx, c.set(manifests...))
			cancel()
			require.Error(t, err)
			for _, result := range results {
				assert.ErrorContains(t, result.Err, "converter.system.svc")
			}
			assert.EqualValues(t, len(manifests), lists.Load())
			assert.Less(t, time.Since(start), timeOut*3/2)
		}
	})
}
