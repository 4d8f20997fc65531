package testenv_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// operatorRole is a ClusterRole with the rules, bound to a ServiceAccount of its name.
func operatorRole(name string, rules ...string) string {
	return `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ` + name + `}, rules: [` + strings.Join(rules, ",") + `]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ` + name + `},
 roleRef: {kind: ClusterRole, name: ` + name + `}, subjects: [{kind: ServiceAccount, name: ` + name + `, namespace: default}]}
`
}

func rolesOf(text string) *testenv.Manifests {
	return testenv.FS(fstest.MapFS{"roles.yaml": {Data: []byte(text)}})
}

func testRolesThatTheOperatorCreates(t *testing.T, server *testenv.Server) {
	const (
		create   = `{apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create]}`
		hold     = `{apiGroups: [""], resources: [pods], verbs: [get]}`
		escalate = `{apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [escalate]}`
		bind     = `{apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [bind]}`
		unheld   = "missing: the operator gives others the right to get pods in namespace default"
	)
	for _, test := range []struct {
		name, want string
		rules      []string
	}{
		{"holds", "", []string{create, hold}},
		{"lacks", unheld, []string{create}},
		{"escalates", unheld, []string{create, escalate}},
		{"escalates-and-binds", "", []string{create, escalate, bind}},
	} {
		text := operatorRole(test.name, test.rules...)
		cfg, counter := testenv.Count(server.Config())
		role := &rbacv1.Role{ObjectMeta: named(test.name), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}}
		binding := &rbacv1.RoleBinding{ObjectMeta: named(test.name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: test.name}}
		require.NoError(t, newClient(t, cfg).Create(t.Context(), role))
		require.NoError(t, newClient(t, cfg).Create(t.Context(), binding))
		err := testenv.RBAC{Manifests: rolesOf(text)}.Check(counter)
		if test.want == "" {
			require.NoError(t, err, test.name)
		} else {
			require.ErrorContains(t, err, test.want, test.name)
		}
	}
}

// replying is a server that gives every request one reply.
type replying struct {
	code int
	body string
}

func (r replying) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: r.code, Body: io.NopCloser(strings.NewReader(r.body))}, nil
}

// requested returns a counter that has seen requests such as "GET /api/v1/pods", each with that reply.
func requested(t *testing.T, reply replying, requests ...string) *testenv.Counter {
	cfg, counter := testenv.Count(&rest.Config{Host: "http://127.0.0.1", Transport: reply, QPS: -1})
	for _, request := range requests {
		method, uri, _ := strings.Cut(request, " ")
		body, _ := kubernetes.NewForConfigOrDie(cfg).RESTClient().Verb(method).RequestURI(uri).DoRaw(t.Context())
		require.Equal(t, reply.body, string(body))
	}
	return counter
}

func TestARequestThatTheServerForbadeFailsTheCheck(t *testing.T) {
	roles := testenv.RBAC{Manifests: rolesOf(operatorRole("a", `{apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}`))}
	check := func(message string) error {
		return roles.Check(requested(t, replying{403, message}, "POST /apis/rbac.authorization.k8s.io/v1/namespaces/a/rolebindings"))
	}
	require.ErrorContains(t, check("is attempting to grant RBAC permissions not currently held"),
		"forbidden: the server refused the request to create rolebindings.rbac.authorization.k8s.io in namespace a")
	require.NoError(t, check("unable to create new content in namespace a because it is being terminated"))
	require.NoError(t, check(`admission webhook "a.example.com" denied the request`))
}

func testARealRefusal(t *testing.T, server *testenv.Server) {
	if !server.Real() {
		t.Skip("the embedded server enforces no roles")
	}
	text := operatorRole("binder", `{apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}`)
	for doc := range strings.SplitSeq(text, "---\n") {
		require.NoError(t, server.Client().Create(t.Context(), parse(t, doc)))
	}
	cfg, counter := testenv.Count(server.Config())
	cfg.Impersonate.UserName = "system:serviceaccount:" + corev1.NamespaceDefault + ":binder"
	binding := &rbacv1.RoleBinding{ObjectMeta: named("admins"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}}
	require.ErrorContains(t, newClient(t, cfg).Create(t.Context(), binding, client.DryRunAll), "forbidden")
	require.ErrorContains(t, testenv.RBAC{Manifests: rolesOf(text)}.Check(counter), "forbidden: the server refused")
}

func TestOneLineAcceptsWhatTheLibraryNeedsOnlyAtTimes(t *testing.T) {
	rules := []string{
		`{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch, patch]}`,
		`{apiGroups: [example.com], resources: [widgets/status], verbs: [patch]}`,
		`{apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}`,
		`{apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}`,
		`{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}`,
		`{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, create, update]}`,
	}
	const informer = "?watch=true&sendInitialEvents=true"
	counters := []*testenv.Counter{
		requested(t, replying{code: 200}, "GET /apis/example.com/v1/widgets"+informer, "GET /api/v1/services"+informer, "GET /api/v1/secrets"+informer,
			"PATCH /apis/example.com/v1/namespaces/a/widgets/a/status", "GET /apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com"),
		requested(t, replying{code: 201}, "PATCH /api/v1/namespaces/a/services/a"),
	}
	require.ErrorContains(t, testenv.RBAC{Manifests: rolesOf(operatorRole("a", rules...))}.Check(counters...), "unused")
	require.NoError(t, testenv.RBAC{Manifests: rolesOf(operatorRole("a", rules...)), AcceptLibraryRights: true}.Check(counters...))

	rules = append(rules, `{apiGroups: [""], resources: [secrets], verbs: [delete]}`, `{apiGroups: [""], resources: [pods], verbs: [get]}`)
	require.EqualError(t, testenv.RBAC{Manifests: rolesOf(operatorRole("a", rules...)), AcceptLibraryRights: true}.Check(counters...),
		"the roles do not match the requests:\nunused: ClusterRole a allows delete secrets\nunused: ClusterRole a allows get pods")
}

func TestASubjectInTheWrongNamespaceFailsTheCheck(t *testing.T) {
	counter := requested(t, replying{code: 200}, "GET /api/v1/pods")
	bound := operatorRole("a", `{apiGroups: [""], resources: [pods], verbs: [list]}`)
	check := func(text, account string) error {
		return testenv.RBAC{Manifests: rolesOf(text), ServiceAccount: account}.Check(counter)
	}
	const account = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: "
	require.NoError(t, check(bound+account+"default}}", ""))
	require.ErrorContains(t, check(bound+account+"system}}", ""), "ClusterRoleBinding a names the ServiceAccount a in namespace default, but that is in system")
	require.NoError(t, check(bound, "default/a"))
	require.ErrorContains(t, check(bound, "system/a"), "found no role")

	elsewhere := "---\n" + strings.NewReplacer("namespace: default", "namespace: other", "metadata: {name: a}", "metadata: {name: b}").Replace(bound)
	require.ErrorContains(t, check(bound+elsewhere, "a"), "in namespace other, but")
	require.NoError(t, check(bound+elsewhere, "default/a"))
}
