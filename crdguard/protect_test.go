package crdguard_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/crdguard"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func needsRealServer(t *testing.T) {
	if !server.Real() {
		t.Skip("needs admission and RBAC; set KUBEBUILDER_ASSETS")
	}
}

func (c *cluster) awaitPolicy() (policy *admissionv1.ValidatingAdmissionPolicy) {
	c.t.Helper()
	admission := kubernetes.NewForConfigOrDie(server.Config()).AdmissionregistrationV1()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		var err error
		policy, err = admission.ValidatingAdmissionPolicies().Get(c.t.Context(), "crdguard."+c.name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Empty(t, policy.Spec.MatchConditions)
		binding, err := admission.ValidatingAdmissionPolicyBindings().Get(c.t.Context(), policy.Name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, []admissionv1.ValidationAction{admissionv1.Deny}, binding.Spec.ValidationActions)
	}, deadline, tick)
	return policy
}

func (c *cluster) awaitDenial() {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		return apierrors.IsForbidden(c.crds.Delete(c.t.Context(), c.name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	}, deadline, tick)
}

func TestTheProtectionIsKeptAndThenCostsNoWrite(t *testing.T) {
	c := newCluster(t)
	g := c.guard(c.install("", c.ship("", "size")), crdguard.Options{Protect: true})
	c.awaitPolicy()

	admission, name := kubernetes.NewForConfigOrDie(server.Config()).AdmissionregistrationV1(), "crdguard."+c.name
	patch := `{"metadata":{"labels":null},"spec":{"matchConditions":[{"name":"never","expression":"false"}]}}`
	_, err := admission.ValidatingAdmissionPolicies().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(t, err)
	c.awaitPolicy()
	require.NoError(t, admission.ValidatingAdmissionPolicyBindings().Delete(t.Context(), name, metav1.DeleteOptions{}))
	c.awaitPolicy()

	g.counter.Reset()
	g.awaitReconciles()
	assert.Empty(t, g.counter.Requests().Writes())
}

func TestTheFieldManagerNamesTheWriterOfCRDAndPolicy(t *testing.T) {
	for option, want := range map[string][]string{"": {"crdinstall", "crdguard"}, "mine": {"mine", "mine"}} {
		t.Run("option="+option, func(t *testing.T) {
			c := newCluster(t)
			set := c.ship("", "size")
			c.guardIn(server.Config(), manager.Options{}, set, crdinstall.Options{FieldManager: option}, crdguard.Options{Protect: true})
			c.awaitShipped("", set)
			policy := c.awaitPolicy()

			var writers []string
			for _, entry := range slices.Concat(c.live().ManagedFields, policy.ManagedFields) {
				if entry.Subresource == "" {
					writers = append(writers, entry.Manager)
				}
			}
			assert.Equal(t, want, writers)
		})
	}
}

func TestProtectionDeniesDeletionUntilTheCRDIsAnnotated(t *testing.T) {
	needsRealServer(t)
	c := newCluster(t)
	c.guard(c.install("", c.ship("", "size")), crdguard.Options{Protect: true})
	c.create("precious", "size")
	c.awaitDenial()

	err := c.crds.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=" + c.name})
	assert.ErrorContains(t, err, "would delete all its instances")
	t.Run("kubectl", func(t *testing.T) {
		if _, err := exec.LookPath("kubectl"); err != nil {
			t.Skip(err)
		}
		dir := t.TempDir()
		kubeconfig := filepath.Join(dir, "kubeconfig")
		require.NoError(t, os.WriteFile(kubeconfig, server.Kubeconfig(), 0o600))
		out, err := exec.CommandContext(t.Context(), "kubectl", "--kubeconfig", kubeconfig, "--cache-dir", dir, "delete", "crd", c.name).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(out), "reconcilekit.dev/guard=off")
	})
	assert.Nil(t, c.live().DeletionTimestamp)
	_, err = c.widgets.Get(t.Context(), "precious", metav1.GetOptions{})
	require.NoError(t, err)

	c.annotate(crdguard.Annotation, `"off"`)
	c.delete()
}

// The rules are those in the table of docs/crdguard.md.
func TestTheDocumentedRBACIsEnough(t *testing.T) {
	needsRealServer(t)
	for mode, opts := range map[string]crdguard.Options{"observe": {ObserveOnly: true}, "repair": {}, "protect": {Protect: true}} {
		t.Run(mode, func(t *testing.T) {
			c, admin := newCluster(t), kubernetes.NewForConfigOrDie(server.Config())
			rule := func(group string, resources, names []string, verbs ...string) rbacv1.PolicyRule {
				return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, ResourceNames: names, Verbs: verbs}
			}
			rules := []rbacv1.PolicyRule{
				rule("apiextensions.k8s.io", []string{crds}, []string{c.name}, "get", "list", "watch"),
				rule("events.k8s.io", []string{"events"}, nil, "create", "patch"),
			}
			if !opts.ObserveOnly {
				rules = append(rules,
					rule("apiextensions.k8s.io", []string{crds}, nil, "create"),
					rule("apiextensions.k8s.io", []string{crds}, []string{c.name}, "update"),
					rule(c.group, []string{"widgets"}, nil, "list"))
			}
			if policies := []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings"}; opts.Protect {
				rules = append(rules,
					rule(admissionv1.GroupName, policies, nil, "list", "watch", "create"),
					rule(admissionv1.GroupName, policies, []string{"crdguard." + c.name}, "get", "update"))
			}
			testfixture.Grant(t, server, c.name, c.name, rules)

			cfg := server.Config()
			cfg.Impersonate.UserName = c.name
			mgr, set := newManager(t, cfg, manager.Options{}), c.install("", c.ship("", "size"))
			opts.Registerer = prometheus.NewRegistry()
			require.NoError(t, crdguard.Add(mgr, set, crdinstall.Options{}, opts))
			testenv.Run(t, mgr.Start)
			awaitEvent := func(reason string) {
				require.Eventually(t, func() bool {
					list, err := admin.EventsV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
					return err == nil && slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool { return e.Regarding.Name == c.name && e.Reason == reason })
				}, deadline, tick)
			}

			c.edit(addField)
			switch mode {
			case "observe":
				awaitEvent("Drifted")
			case "repair":
				awaitEvent("Restored")
				c.delete()
				awaitEvent("Recreated")
			case "protect":
				c.awaitDenial()
				_, err := admin.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Patch(t.Context(), "crdguard."+c.name,
					types.MergePatchType, []byte(`{"spec":{"validationActions":["Warn"]}}`), metav1.PatchOptions{})
				require.NoError(t, err)
				c.awaitPolicy()
			}
		})
	}
}
