package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// role names a Role, or a ClusterRole if it has no namespace.
type role struct{ namespace, name string }

// handout is a write that gives rights to others: of a role, or of a binding of one.
type handout struct {
	role role
	// namespace is where the rights hold, or empty for everywhere.
	namespace string
	// permit is the right to escalate or bind, which spares the writer holding the role's rights.
	permit Access
}

// Usage sums up the uses of an operator's rights.
type Usage struct {
	needed, forbidden sets.Set[Access]
	handouts          sets.Set[handout]
	// rules has every right, with no namespace, that the operator has ever written in a role.
	rules map[role]sets.Set[Access]
}

// NewUsage returns an empty Usage.
func NewUsage() *Usage {
	return &Usage{sets.New[Access](), sets.New[Access](), sets.New[handout](), map[role]sets.Set[Access]{}}
}

// Add records a use.
func (s *Usage) Add(u Use) {
	if u.Resource == "" {
		return
	}
	s.needed.Insert(u.Access)
	if u.streams {
		s.needed.Insert(u.as("list"))
	}
	if u.Created {
		s.needed.Insert(u.as("create"))
	}
	if u.Forbidden {
		s.forbidden.Insert(u.Access)
	}
	write := func(name string, rules []rbacv1.PolicyRule) {
		r := role{u.Namespace, cmp.Or(u.Name, name)}
		s.rules[r] = s.rules[r].Union(sets.New(breakDown(rules)...))
		s.handouts.Insert(handout{r, u.Namespace, u.as("escalate")})
	}
	bind := func(ref rbacv1.RoleRef) {
		r := role{name: ref.Name}
		if ref.Kind == "Role" {
			r.namespace = u.Namespace
		}
		s.handouts.Insert(handout{r, u.Namespace, Access{"bind", rbacv1.GroupName, strings.ToLower(ref.Kind) + "s", u.Namespace, ref.Name}})
	}
	switch o := u.written.(type) {
	case *rbacv1.Role:
		write(o.Name, o.Rules)
	case *rbacv1.ClusterRole:
		write(o.Name, o.Rules)
	case *rbacv1.RoleBinding:
		bind(o.RoleRef)
	case *rbacv1.ClusterRoleBinding:
		bind(o.RoleRef)
	}
}

// Merge adds all that other has recorded.
func (s *Usage) Merge(other *Usage) {
	maps.Copy(s.needed, other.needed)
	maps.Copy(s.forbidden, other.forbidden)
	maps.Copy(s.handouts, other.handouts)
	for r, rights := range other.rules {
		s.rules[r] = s.rules[r].Union(rights)
	}
}

// Verdict is how an operator's grants fit their usage.
type Verdict struct {
	// Missing has the requests that no grant allows, and Forbidden the others that the server refused.
	Missing, Forbidden []Access
	// Unheld has the rights that the operator gives to others, and may not.
	Unheld []Access
	Unused []Grant
}

// Compare holds the grants against the usage. m has the roles that the operator may bind, beside those that it wrote.
func (s *Usage) Compare(grants []Grant, m Manifests) Verdict {
	allowed := func(a Access) bool {
		// Every user may ask about itself.
		return strings.HasPrefix(a.Resource, "selfsubject") || slices.ContainsFunc(grants, func(g Grant) bool { return g.allows(a) })
	}
	var given []Access
	for h := range s.handouts {
		for _, a := range append(s.rules[h.role].UnsortedList(), breakDown(m.rulesOf(h.role))...) {
			if a.Namespace = h.namespace; !allowed(h.permit) {
				given = append(given, a)
			}
		}
	}
	used := append(s.needed.UnsortedList(), given...)
	return Verdict{
		Missing:   slices.DeleteFunc(s.needed.UnsortedList(), allowed),
		Forbidden: slices.DeleteFunc(s.forbidden.UnsortedList(), func(a Access) bool { return !allowed(a) }),
		Unheld:    slices.DeleteFunc(given, allowed),
		Unused:    slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return !g.observable() || slices.ContainsFunc(used, g.allows) }),
	}
}

// Reserves reports whether the library needs a right at times, given what the operator was seen to do.
func (s *Usage) Reserves(g Grant) bool {
	did := func(verb, resource string) bool {
		return slices.ContainsFunc(s.needed.UnsortedList(), func(a Access) bool { return a.Verb == verb && a.Group == g.Group && a.Resource == resource })
	}
	if g.Group == "events.k8s.io" && g.Resource == "events" {
		return g.Verb == "create" || g.Verb == "patch"
	}
	switch g.Verb {
	case "get": // to tell what became of a write, or to read past the cache
		return did("watch", g.Resource) || did("patch", g.Resource) || did("patch", g.Resource+"/status")
	case "patch": // to add or remove a finalizer
		return did("patch", g.Resource+"/status")
	case "delete": // to prune or re-create a child
		return did("patch", g.Resource) && did("create", g.Resource)
	case "create", "update": // to restore or upgrade a CRD or its protection
		return did("get", g.Resource) && (g.Resource == "customresourcedefinitions" || strings.HasPrefix(g.Resource, "validatingadmissionpolic"))
	}
	return false
}
