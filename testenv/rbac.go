package testenv

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reconcilekit/reconcilekit/testenv/internal/rbac"
)

// RBAC is the rights that an operator ships with.
type RBAC struct {
	// Manifests holds its roles, their bindings and its ServiceAccount; other
	// kinds are skipped. Only the roles that are bound count, or all if there is
	// no binding. A Role without a namespace holds in any.
	Manifests *Manifests
	// ServiceAccount is the operator's, as "name" or "namespace/name". By default
	// the bindings of every subject count.
	ServiceAccount string
	// MayBeUnused lists the rights that the test is known not to need, as
	// Check words them: "patch events.events.k8s.io", "get mirrors.example.com/status".
	MayBeUnused []string
	// AcceptLibraryRights lets those rights be unused that this library needs only
	// after a lost race or on a rare path: get on a kind that the operator watches
	// or patches, delete on one that it applies, patch on one whose status it
	// saves, the writes of Events, and those of the CRDs that it reads.
	AcceptLibraryRights bool
}

// Check compares the rights with every request that the counters have seen, also
// before a Reset. It works alike on both servers. The error names each request
// that a cluster would forbid, and each right that no request needed.
//
// An informer needs list and watch, and an apply that creates an object needs
// create too. To write a role or bind one, the operator must hold its rights, or
// escalate or bind. A 403 is an error too, unless it came from a webhook, a
// policy, a quota or a terminating namespace. Rights that the server checks on
// the side, such as those on a finalizers subresource, are never called unused.
func (r RBAC) Check(counters ...*Counter) error {
	m, err := r.read()
	if err != nil {
		return fmt.Errorf("RBAC.Manifests: %w", err)
	}
	grants := m.Grants(r.ServiceAccount)
	if len(grants) == 0 {
		return errors.New("RBAC.Manifests: found no role that is bound to the operator")
	}
	usage := rbac.NewUsage()
	for _, c := range counters {
		c.addUsageTo(usage)
	}
	verdict := usage.Compare(grants, m)
	var problems []string
	for _, a := range verdict.Missing {
		problems = append(problems, fmt.Sprintf("missing: no role allows the request to %s", a))
	}
	for _, a := range verdict.Unheld {
		problems = append(problems, fmt.Sprintf("missing: the operator gives others the right to %s, and no role allows it that, or to escalate and bind", a))
	}
	for _, a := range verdict.Forbidden {
		problems = append(problems, fmt.Sprintf("forbidden: the server refused the request to %s", a))
	}
	for _, g := range verdict.Unused {
		if accepted := slices.Contains(r.MayBeUnused, g.Right()) || r.AcceptLibraryRights && usage.Reserves(g); !accepted {
			problems = append(problems, fmt.Sprintf("unused: %s allows %s", g.Role, g.Access))
		}
	}
	for _, right := range r.MayBeUnused {
		if !slices.ContainsFunc(grants, func(g rbac.Grant) bool { return g.Right() == right }) {
			problems = append(problems, fmt.Sprintf("RBAC.MayBeUnused: no role allows %q", right))
		}
	}
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return errors.New("the roles do not match the requests:\n" + strings.Join(slices.Compact(problems), "\n"))
}

func (r RBAC) read() (m rbac.Manifests, err error) {
	docs, err := r.Manifests.read()
	var errs [5]error
	m.Roles, errs[0] = decode[rbacv1.Role](docs, rbacv1.SchemeGroupVersion)
	m.ClusterRoles, errs[1] = decode[rbacv1.ClusterRole](docs, rbacv1.SchemeGroupVersion)
	m.RoleBindings, errs[2] = decode[rbacv1.RoleBinding](docs, rbacv1.SchemeGroupVersion)
	m.ClusterRoleBindings, errs[3] = decode[rbacv1.ClusterRoleBinding](docs, rbacv1.SchemeGroupVersion)
	m.ServiceAccounts, errs[4] = decode[corev1.ServiceAccount](docs, corev1.SchemeGroupVersion)
	return m, errors.Join(append(errs[:], err, m.CheckSubjects(r.ServiceAccount))...)
}
