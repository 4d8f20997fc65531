package children_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// monitor returns an object of a kind that only this test knows, and the CRD of that kind.
func (e *env) monitor(scope string) (obj, crd *unstructured.Unstructured) {
	group := e.Namespace + ".example.com"
	obj, crd = custom("Monitor", e.Namespace, map[string]any{"port": "web"}), &unstructured.Unstructured{}
	obj.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Monitor"})
	require.NoError(e.t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: monitors.%s}
spec:
  group: %[1]s
  scope: %s
  names: {kind: Monitor, plural: monitors}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`,
		group, scope), crd))
	return obj, crd
}

func TestChildrenOfAnOptionalKindFollowItsCRD(t *testing.T) {
	for _, scope := range []string{"Namespaced", "Cluster"} {
		t.Run(strings.ToLower(scope), func(t *testing.T) {
			e := prepare(t, &corev1.ConfigMap{})
			monitor, crd := e.monitor(scope)
			e.opts.OptionalKinds = append(e.opts.OptionalKinds, monitor)
			if scope == "Namespaced" {
				e.opts.Namespaces = []string{e.Namespace}
			}
			e.addFinalizer()
			e.start()
			l := list{{Object: monitor}, {Object: configMap("a"), Stage: 1}}
			assert.True(t, e.apply(l, children.Skipped, created).Ready())
			e.requireRest(l)

			create(e, crd)
			e.untilAction(l, created)
			e.requireRest(l)
			e.apply(l, unchanged, unchanged)

			// The objects stay, so no event says that they are out of reach.
			e.edit(crd, `[{"op":"replace","path":"/spec/versions/0/served","value":false}]`)
			e.untilAction(l, children.Skipped)
			e.requireRequests(0)
			e.start() // which has skipped nothing, and must find the child that is there
			e.edit(crd, `[{"op":"replace","path":"/spec/versions/0/served","value":true}]`)
			e.awaitRequeue()
			e.untilAction(l, unchanged)

			e.remove(crd)
			for state, _ := e.try(l); state[0].Action != children.Skipped; state, _ = e.try(l) {
				if state[0].Err == nil { // or the controller would retry
					e.awaitRequeue()
				}
			}
			e.deleteChildren()
			assert.False(t, e.exists(configMap("a")))
		})
	}
}

func TestAnOptionalKindThatCannotBeListedIsNotTakenForAbsent(t *testing.T) {
	e := prepare(t)
	e.opts.OptionalKinds = append(e.opts.OptionalKinds, custom("Plain", "", nil))
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !strings.HasSuffix(r.URL.Path, "/plains") {
			return next.RoundTrip(r)
		}
		refusal := httptest.NewRecorder()
		refusal.WriteHeader(http.StatusForbidden)
		return refusal.Result(), nil
	})
	e.start()
	state := e.apply(listOf(custom("Plain", "a", nil)), children.Waiting)
	assert.Contains(t, state.Message(), "check the right to list")
	assert.ErrorIs(t, e.kids.Delete(t.Context(), e.owner), children.ErrTerminating)
}

func TestAChangeOfStatusRequeuesTheOwnerOfAKindInWatchStatus(t *testing.T) {
	child := custom("Plain", "a", map[string]any{"size": "1"})
	e := prepare(t, child, &corev1.PersistentVolumeClaim{}, &corev1.ConfigMap{})
	e.opts.WatchStatus = append(e.opts.WatchStatus, child)
	e.start()
	e.apply(listOf(child))
	for i, l := range []list{listOf(child), {{Object: child, Stage: 1}, {Object: claim("pending", "1Gi")}}} {
		leader := fmt.Sprint("pod-", i)
		e.apply(l)
		e.edit(child, `{"status":{"leader":"`+leader+`"}}`)
		e.awaitRequeue()
		e.until(l, func(s children.State) bool {
			seen, _, _ := unstructured.NestedString(s[0].Object.(*unstructured.Unstructured).Object, "status", "leader")
			return seen == leader
		})
		e.requireRequests(0)
	}

	e.opts.WatchStatus[0] = &corev1.ConfigMap{}
	_, err := children.New(e.cluster(), e.ownerKind, e.opts)
	assert.ErrorContains(t, err, "only the metadata")
}
