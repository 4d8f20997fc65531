package crdinstall_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

func replyJSON(code int, body any) (*http.Response, error) {
	data, err := json.Marshal(body)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(data))}, err
}

func TestAWebhooksMisleadingRefusalIsAnErrorInItsWords(t *testing.T) {
	t.Parallel()
	const words = "the policy is not ready"
	for _, tc := range []struct{ verb, resource string }{{"patch", "widgets"}, {"create", crds}, {"update", crds}, {"patch", crds}, {"delete", crds}} {
		for code, reason := range map[int32]metav1.StatusReason{404: metav1.StatusReasonNotFound, 409: metav1.StatusReasonConflict} {
			t.Run(fmt.Sprint(tc.verb, " ", tc.resource, " ", code), func(t *testing.T) {
				t.Parallel()
				c := newCluster(t)
				after, specs := c.storedAsV1(1)
				unhindered := c.installer(crdinstall.Options{Migrate: true})
				c.intercept(func(req apirequest.Request, send func() (*http.Response, error)) (*http.Response, error) {
					if req.DryRun || req.Verb != tc.verb || req.Resource != tc.resource {
						return send()
					}
					return replyJSON(int(code), metav1.Status{
						TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure,
						Code: code, Reason: reason, Message: words, Details: &metav1.StatusDetails{Kind: "configmaps", Name: "policy"},
					})
				})
				installer := c.installer(crdinstall.Options{Migrate: true, Force: true})
				call, set := installer.Apply, c.set(after)
				switch tc.verb {
				case "create":
					set = c.set(c.define("Gadget", ver("v1", size)))
				case "delete":
					call = installer.Delete
				}
				_, err := call(t.Context(), set)
				require.ErrorContains(t, err, words)
				assert.NotContains(t, err.Error(), "keeps changing")
				assert.False(t, apierrors.IsNotFound(err), "callers ignore such errors")
				assert.Contains(t, c.live(after).Status.StoredVersions, "v1")

				_, err = unhindered.Apply(t.Context(), c.set(after))
				require.NoError(t, err)
				c.assertMigrated(after, specs)
			})
		}
	}
}

func TestAnObjectWhoseNamespaceWasForcedAwayStopsTheMigration(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	if !c.srv.Real() {
		t.Skip("needs kube-apiserver's admission; set KUBEBUILDER_ASSETS")
	}
	after, specs := c.storedAsV1(1)
	namespaces := kubernetes.NewForConfigOrDie(c.srv.Config()).CoreV1().Namespaces()
	doomed := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: strings.Split(c.group, ".")[0]}}
	_, err := namespaces.Create(t.Context(), doomed, metav1.CreateOptions{})
	require.NoError(t, err)
	orphans := c.dynamic.Resource(schema.GroupVersionResource{Group: c.group, Version: "v1", Resource: "widgets"}).Namespace(doomed.Name)
	_, err = orphans.Create(t.Context(), instance(after, "v1", "orphan", object{}), metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, namespaces.Delete(t.Context(), doomed.Name, metav1.DeleteOptions{}))
	require.Eventually(t, func() bool {
		if live, err := namespaces.Get(t.Context(), doomed.Name, metav1.GetOptions{}); err == nil {
			live.Spec.Finalizers = nil
			_, _ = namespaces.Finalize(t.Context(), live, metav1.UpdateOptions{}) // the patch shows whether it worked
		}
		_, err := orphans.Patch(t.Context(), "orphan", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		return apierrors.IsNotFound(err)
	}, deadline, tick)

	_, err = c.apply(crdinstall.Options{Migrate: true}, after)
	require.ErrorContains(t, err, doomed.Name+"/orphan")
	assert.ErrorContains(t, err, "create its namespace again, or delete the object")
	assert.Equal(t, []string{"v1", "v2"}, c.live(after).Status.StoredVersions)
	_, err = orphans.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)

	require.NoError(t, orphans.Delete(t.Context(), "orphan", metav1.DeleteOptions{}))
	c.mustApply(crdinstall.Options{Migrate: true}, after)
	c.assertMigrated(after, specs)
}

func TestObjectsThatBreakARuleOnTheRootAreNamedWithTheRule(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	after, specs := c.storedAsV1(3)
	after.Spec.Versions[0].Schema.OpenAPIV3Schema.XValidations = apiextensionsv1.ValidationRules{{Rule: "self.spec.size > 1"}}

	_, err := c.apply(crdinstall.Options{Migrate: true}, after)
	for _, text := range []string{namespace + "/w0", namespace + "/w1", "self.spec.size > 1", "correct the object"} {
		assert.ErrorContains(t, err, text)
	}
	for _, name := range []string{"w0", "w1"} {
		_, err := c.objects(after, "v2").Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"size":5}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		specs[name] = object{"size": int64(5)}
	}
	c.mustApply(crdinstall.Options{Migrate: true}, after)
	c.assertMigrated(after, specs)
}

func TestACRDThatIsTooLargeToStoreKeepsTheSetFromBeingWritten(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	small, large := c.define("Ant", ver("v1", size)), c.widgets(size)
	large.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = strings.Repeat("x", 1700<<10)
	results, err := c.apply(crdinstall.Options{}, small, large)
	require.ErrorContains(t, err, "too large")
	assert.Equal(t, crdinstall.Skipped, results[0].Action)
	_, err = c.crds.Get(t.Context(), small.Name, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err))
}
