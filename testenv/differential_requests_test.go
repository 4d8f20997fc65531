package testenv_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// step is one request of testdata/requests.yaml.
type step struct {
	Do   string
	Body runtime.RawExtension
	// Code is that of the refusal, or 0.
	Code int32
	// Shows is a part of the reply.
	Shows string
}

func scripts(t *testing.T) (byName map[string][]step) {
	text, err := os.ReadFile("testdata/requests.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &byName))
	return byName
}

// send makes the request, checks the reply, and returns what must be the same on both servers.
func (s step) send(t require.TestingT, api rest.Interface, do func(*rest.Request) rest.Result) map[string]any {
	method, uri, _ := strings.Cut(s.Do, " ")
	request := api.Verb(method).RequestURI(uri).MaxRetries(0).SetHeader("Content-Type", "application/json")
	if method == "PATCH" {
		request.SetHeader("Content-Type", "application/merge-patch+json")
	}
	result := do(request.Body(s.Body.Raw))
	text, _ := result.Raw()
	var code int32
	if status, ok := errors.AsType[*apierrors.StatusError](result.Error()); ok {
		code = status.ErrStatus.Code
	}
	require.Equal(t, s.Code, code, "%s: %s", s.Do, text)
	require.Contains(t, string(text), s.Shows, s.Do)
	obj := &unstructured.Unstructured{}
	require.NoError(t, obj.UnmarshalJSON(text))
	if items, _ := obj.Object["items"].([]any); len(items) > 0 {
		obj.Object = items[0].(map[string]any)
	}
	obj.SetManagedFields(nil)
	return answer(t, obj, result.Error())
}

// playScript returns the answers to the steps, which it sends in a namespace of the script's name.
func playScript(t *testing.T, server *testenv.Server, name string, steps []step) (answers []map[string]any) {
	cfg := dynamic.ConfigFor(server.Config())
	cfg.WarningHandler = rest.NoWarnings{}
	api, err := rest.UnversionedRESTClientFor(cfg)
	require.NoError(t, err)
	require.NoError(t, server.Client().Create(t.Context(), parse(t, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name))))
	do := func(r *rest.Request) rest.Result { return r.Do(t.Context()) }
	for _, s := range steps {
		s.Do = strings.Replace(s.Do, "~", "namespaces/"+name, 1)
		if strings.HasSuffix(s.Do, "?dryRun=All") && server.Real() { // whose admission plugins read caches
			require.EventuallyWithT(t, func(t *assert.CollectT) { s.send(t, api, do) }, time.Minute, 20*time.Millisecond)
		}
		answers = append(answers, s.send(t, api, do))
	}
	return answers
}

func TestTheEmbeddedServerAnswersAsRecordedFromACluster(t *testing.T) {
	t.Parallel()
	server := testenv.NewWith(t, testenv.Options{Embedded: true, Controllers: testenv.NoControllers})
	for name, steps := range scripts(t) {
		t.Run(name, func(t *testing.T) { playScript(t, server, name, steps) })
	}
}

func (p pair) testRequests(t *testing.T) {
	for name, steps := range scripts(t) {
		t.Run(name, func(t *testing.T) {
			want, got := playScript(t, p.cluster, name, steps), playScript(t, p.embedded, name, steps)
			for i, s := range steps {
				assert.Empty(t, cmp.Diff(want[i], got[i]), "step %d, %s (-cluster +embedded)", i, s.Do)
			}
		})
	}
}
