// Package rbac checks requests against roles. It makes no request.
package rbac

import (
	"path"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// Access is what a request needs, or what one verb of a rule allows. An empty
// Namespace or Name is all of them.
type Access struct {
	Verb, Group, Resource, Namespace, Name string
}

// Right reads like "patch mirrors.example.com/status", as kubectl auth can-i takes it.
func (a Access) Right() string {
	resource, subresource, _ := strings.Cut(a.Resource, "/")
	return a.Verb + " " + path.Join(strings.TrimSuffix(resource+"."+a.Group, "."), subresource)
}

func (a Access) String() string {
	s := a.Right()
	if a.Name != "" {
		s += " named " + a.Name
	}
	if a.Namespace != "" {
		s += " in namespace " + a.Namespace
	}
	return s
}

func (a Access) rule() []rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{Verbs: []string{a.Verb}, APIGroups: []string{a.Group}, Resources: []string{a.Resource}}
	if a.Name != "" {
		rule.ResourceNames = []string{a.Name}
	}
	return []rbacv1.PolicyRule{rule}
}

// Grant is one verb on one resource that a role allows.
type Grant struct {
	Access
	Role string
	// namespaced is true for a Role or RoleBinding. With no Namespace, kustomize
	// will give it one, so any will do.
	namespaced bool
}

func (g Grant) allows(a Access) bool {
	if g.namespaced && (a.Namespace == "" || g.Namespace != "" && g.Namespace != a.Namespace) {
		return false
	}
	covered, _ := validation.Covers(g.rule(), a.rule())
	return covered
}

// observable is false for what the server checks during a request for something else.
func (g Grant) observable() bool {
	return slices.Contains([]string{"*", "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}, g.Verb) &&
		!strings.HasSuffix(g.Resource, "/finalizers")
}

// Manifests are an operator's roles and bindings.
type Manifests struct {
	Roles               []*rbacv1.Role
	ClusterRoles        []*rbacv1.ClusterRole
	RoleBindings        []*rbacv1.RoleBinding
	ClusterRoleBindings []*rbacv1.ClusterRoleBinding
}

// Grants returns what the roles that are bound to a service account allow, or
// to anyone if it is empty. With no binding at all, every role counts.
func (m Manifests) Grants(serviceAccount string) []Grant {
	var grants []Grant
	add := func(role string, rules []rbacv1.PolicyRule, namespaced bool, namespace string) {
		for _, rule := range rules {
			for _, r := range validation.BreakdownRule(rule) {
				if len(r.Resources) > 0 {
					grants = append(grants, Grant{Access{r.Verbs[0], r.APIGroups[0], r.Resources[0], namespace, strings.Join(r.ResourceNames, "")}, role, namespaced})
				}
			}
		}
	}
	binds := func(ref rbacv1.RoleRef, subjects []rbacv1.Subject, kind, name string) bool {
		return ref.Kind == kind && ref.Name == name && (serviceAccount == "" || slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
			return s.Kind == rbacv1.ServiceAccountKind && s.Name == serviceAccount
		}))
	}
	all := len(m.RoleBindings)+len(m.ClusterRoleBindings) == 0 && serviceAccount == ""
	for _, role := range m.ClusterRoles {
		if all || slices.ContainsFunc(m.ClusterRoleBindings, func(b *rbacv1.ClusterRoleBinding) bool { return binds(b.RoleRef, b.Subjects, "ClusterRole", role.Name) }) {
			add("ClusterRole "+role.Name, role.Rules, false, "")
		}
		for _, b := range m.RoleBindings {
			if binds(b.RoleRef, b.Subjects, "ClusterRole", role.Name) {
				add("ClusterRole "+role.Name, role.Rules, true, b.Namespace)
			}
		}
	}
	for _, role := range m.Roles {
		if all || slices.ContainsFunc(m.RoleBindings, func(b *rbacv1.RoleBinding) bool {
			return binds(b.RoleRef, b.Subjects, "Role", role.Name) && (b.Namespace == role.Namespace || b.Namespace == "" || role.Namespace == "")
		}) {
			add("Role "+role.Name, role.Rules, true, role.Namespace)
		}
	}
	return grants
}

// Compare returns what no grant allows, and the grants that nothing needs.
func Compare(grants []Grant, needed []Access) (missing []Access, unused []Grant) {
	missing = slices.DeleteFunc(slices.Clone(needed), func(a Access) bool {
		// Every user may ask about itself.
		return strings.HasPrefix(a.Resource, "selfsubject") || slices.ContainsFunc(grants, func(g Grant) bool { return g.allows(a) })
	})
	unused = slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return !g.observable() || slices.ContainsFunc(needed, g.allows) })
	return missing, unused
}
