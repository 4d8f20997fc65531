package crdinstall_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
)

// as makes the code under test a new user with just these rules.
func (c *cluster) as(user string, rules ...rbacv1.PolicyRule) {
	user += "." + c.group
	c.cfg = c.srv.Config()
	c.cfg.Impersonate.UserName = user
	if len(rules) > 0 {
		testfixture.Grant(c.t, c.srv, user, "widgets."+c.group, rules)
	}
}

// The rules are those in the table of docs/crdinstall.md.
func TestTheDocumentedRBACIsEnoughForEachOperation(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	if !c.srv.Real() {
		t.Skip("needs RBAC; set KUBEBUILDER_ASSETS")
	}
	def := c.widgets(sizeAndColor + ", unused: {type: string}")
	onCRD := func(resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{"apiextensions.k8s.io"}, Resources: []string{resource}, ResourceNames: []string{def.Name}, Verbs: verbs}
	}
	onObjects := func(verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{c.group}, Resources: []string{"widgets"}, Verbs: verbs}
	}
	create := onCRD(crds, "create")
	create.ResourceNames = nil

	c.as("install", create, onCRD(crds, "get", "update"))
	c.install(def)
	c.mustApply(crdinstall.Options{Release: "v1.0.0"}, def)
	c.create(def, "v1", "a", object{"size": 1})
	_, err := c.apply(crdinstall.Options{Release: "v2.0.0"}, c.widgets(sizeAndColor))
	require.ErrorIs(t, err, crdinstall.ErrUninspectable)

	c.as("upgrade", create, onCRD(crds, "get", "update"), onObjects("list"))
	assert.Equal(t, crdinstall.Updated, c.mustApply(crdinstall.Options{Release: "v2.0.0"}, c.widgets(sizeAndColor)))

	for right, rules := range map[string][]rbacv1.PolicyRule{
		"patch widgets":             {onCRD(crds+"/status", "patch"), onObjects("list", "get")},
		"patch " + crds + "/status": {onObjects("list", "get", "patch")},
	} {
		c.as(fmt.Sprint("short", len(rules)), append(rules, onCRD(crds, "get", "update"))...)
		_, err = c.apply(crdinstall.Options{Release: "v3.0.0", Migrate: true}, c.define("Widget", ver("v2", size)))
		require.ErrorIs(t, err, crdinstall.ErrForbidden)
		assert.ErrorContains(t, err, right)
		c.assertAsShipped(c.widgets(sizeAndColor))
	}

	c.as("migrate", create, onCRD(crds, "get", "update"), onCRD(crds+"/status", "patch"), onObjects("list", "get", "patch"))
	def = c.define("Widget", ver("v2", size))
	assert.Equal(t, crdinstall.Migrated, c.mustApply(crdinstall.Options{Release: "v3.0.0", Migrate: true}, def))

	c.as("check", onCRD(crds, "get"))
	skews, err := c.installer(crdinstall.Options{}).Check(t.Context(), c.set(def))
	require.NoError(t, err)
	assert.Equal(t, crdinstall.InSync, skews[0].State)

	c.as("exists")
	found, err := c.installer(crdinstall.Options{}).Exists(t.Context(), schema.GroupVersionKind{Group: c.group, Version: "v2", Kind: "Widget"})
	require.NoError(t, err)
	assert.True(t, found)

	require.NoError(t, c.objects(def, "v2").Delete(t.Context(), "a", metav1.DeleteOptions{}))
	c.as("delete", onCRD(crds, "get", "delete"), onObjects("list"))
	results, err := c.installer(crdinstall.Options{}).Delete(t.Context(), c.set(def))
	require.NoError(t, err)
	assert.Equal(t, crdinstall.Deleted, results[0].Action)
}
