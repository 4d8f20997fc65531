// Package rbac checks requests against roles. It makes no request.
package rbac

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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

func (a Access) as(verb string) Access {
	a.Verb = verb
	return a
}

// breakDown returns each verb on each resource of the rules.
func breakDown(rules []rbacv1.PolicyRule) (all []Access) {
	for _, rule := range rules {
		for _, r := range validation.BreakdownRule(rule) {
			if len(r.Resources) > 0 {
				all = append(all, Access{r.Verbs[0], r.APIGroups[0], r.Resources[0], "", strings.Join(r.ResourceNames, "")})
			}
		}
	}
	return all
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
	ServiceAccounts     []*corev1.ServiceAccount
	Roles               []*rbacv1.Role
	ClusterRoles        []*rbacv1.ClusterRole
	RoleBindings        []*rbacv1.RoleBinding
	ClusterRoleBindings []*rbacv1.ClusterRoleBinding
}

// Grants returns what the roles that are bound to a service account, "name" or
// "namespace/name", allow, or to anyone if it is empty. With no binding at all, every role counts.
func (m Manifests) Grants(serviceAccount string) []Grant {
	var grants []Grant
	add := func(role string, rules []rbacv1.PolicyRule, namespaced bool, namespace string) {
		for _, a := range breakDown(rules) {
			a.Namespace = namespace
			grants = append(grants, Grant{a, role, namespaced})
		}
	}
	binds := func(ref rbacv1.RoleRef, subjects []rbacv1.Subject, kind, name string) bool {
		home, account := path.Split(serviceAccount)
		return ref.Kind == kind && ref.Name == name && (serviceAccount == "" || slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
			return s.Kind == rbacv1.ServiceAccountKind && s.Name == account && (home == "" || s.Namespace == "" || s.Namespace+"/" == home)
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

// rulesOf returns those of a role, if it is among the manifests.
func (m Manifests) rulesOf(r role) (rules []rbacv1.PolicyRule) {
	for _, c := range m.ClusterRoles {
		if r == (role{name: c.Name}) {
			rules = c.Rules
		}
	}
	for _, c := range m.Roles {
		if r.namespace != "" && r == (role{cmp.Or(c.Namespace, r.namespace), c.Name}) {
			rules = c.Rules
		}
	}
	return rules
}

// CheckSubjects refuses a binding that names a service account, or any if that
// is empty, in another namespace than its manifest does, or else an earlier binding.
func (m Manifests) CheckSubjects(serviceAccount string) (err error) {
	homes := map[string][]string{}
	for _, account := range m.ServiceAccounts {
		if account.Namespace != "" {
			homes[account.Name] = append(homes[account.Name], account.Namespace)
		}
	}
	check := func(binding, namespace string, subjects []rbacv1.Subject) {
		for _, s := range subjects {
			switch in := cmp.Or(s.Namespace, namespace); {
			case s.Kind != rbacv1.ServiceAccountKind || in == "" || s.Name != cmp.Or(serviceAccount, s.Name):
			case homes[s.Name] == nil:
				homes[s.Name] = []string{in}
			case !slices.Contains(homes[s.Name], in):
				err = errors.Join(err, fmt.Errorf("%s names the ServiceAccount %s in namespace %s, but that is in %s; if there are two, set RBAC.ServiceAccount to namespace/name",
					binding, s.Name, in, homes[s.Name][0]))
			}
		}
	}
	for _, b := range m.ClusterRoleBindings {
		check("ClusterRoleBinding "+b.Name, "", b.Subjects)
	}
	for _, b := range m.RoleBindings {
		check("RoleBinding "+b.Name, b.Namespace, b.Subjects)
	}
	return err
}
