package apirequest

import (
	"bytes"
	"io"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestARequestNamesTheObjectAsItIsStored(t *testing.T) {
	for line, want := range map[string]Request{
		"GET /apis/apps/v1":                                        {Verb: "get"},
		"GET /api/v1/watch":                                        {Verb: "get"},
		"PUT /api/v1/namespaces/a/finalize":                        {Verb: "update", Resource: "namespaces", Subresource: "finalize", Name: "a"},
		"DELETE /api/v1/namespaces/a/pods":                         {Verb: "deletecollection", Resource: "pods", Namespace: "a"},
		"GET /api/v1/pods?watch=1&fieldSelector=metadata.name%3Db": {Verb: "watch", Resource: "pods"},
		"PATCH /apis/apps/v1/namespaces/a/deployments/b/status?dryRun=All": {
			Verb: "patch", Group: "apps", Resource: "deployments", Subresource: "status", Namespace: "a", Name: "b", DryRun: true,
		},
	} {
		method, target, _ := strings.Cut(line, " ")
		assert.Equal(t, want, Parse(httptest.NewRequest(method, target, nil)), line)
	}
}

func TestADryRunShowsInTheBodyOfADeleteWhichStaysReadable(t *testing.T) {
	for _, form := range scheme.Codecs.SupportedMediaTypes() {
		if form.MediaType == runtime.ContentTypeYAML {
			continue // no client sends it
		}
		for _, dryRun := range [][]string{nil, {metav1.DryRunAll}} {
			body, err := runtime.Encode(scheme.Codecs.EncoderForVersion(form.Serializer, corev1.SchemeGroupVersion), &metav1.DeleteOptions{DryRun: dryRun})
			assert.NoError(t, err)
			r := httptest.NewRequest("DELETE", "/api/v1/namespaces/a/pods/b", bytes.NewReader(body))
			assert.Equal(t, dryRun != nil, Parse(r).DryRun, form.MediaType)
			left, _ := io.ReadAll(r.Body)
			assert.Equal(t, body, left)
		}
	}
}
