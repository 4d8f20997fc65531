package apirequest

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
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
