package testenv

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reconcilekit/reconcilekit/testenv/internal/rbac"
)

// RBAC is the rights that an operator ships with.
type RBAC struct {
	// Manifests holds its roles and their bindings; other kinds are skipped.
	// Only the roles that are bound count, or all if there is no binding. A
	// Role without a namespace holds in any.
	Manifests *Manifests
	// ServiceAccount is the name of the operator's. By default the bindings of
	// every subject count.
	ServiceAccount string
	// MayBeUnused lists the rights that the test is known not to need, as
	// Check words them: "patch events.events.k8s.io", "get mirrors.example.com/status".
	MayBeUnused []string
}

// Check compares the rights with every request that the counters have seen, also
// before a Reset. It works alike on both servers. The error names each request
// that a cluster would forbid, and each right that no request needed.
//
// An informer needs list and watch, and an apply that creates an object needs
// create too. Rights that the server checks on the side, such as bind, escalate
// and those on a finalizers subresource, are reported neither way.
func (r RBAC) Check(counters ...*Counter) error {
	grants, err := r.grants()
	if err != nil {
		return fmt.Errorf("RBAC.Manifests: %w", err)
	}
	var needed []rbac.Access
	for _, c := range counters {
		needed = append(needed, c.needed()...)
	}
	missing, unused := rbac.Compare(grants, needed)
	var problems []string
	for _, a := range missing {
		problems = append(problems, fmt.Sprintf("missing: no role allows the request to %s", a))
	}
	for _, g := range unused {
		if !slices.Contains(r.MayBeUnused, g.Right()) {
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

func (r RBAC) grants() ([]rbac.Grant, error) {
	docs, err := r.Manifests.read()
	var m rbac.Manifests
	var errs [4]error
	m.Roles, errs[0] = decode[rbacv1.Role](docs, rbacv1.SchemeGroupVersion)
	m.ClusterRoles, errs[1] = decode[rbacv1.ClusterRole](docs, rbacv1.SchemeGroupVersion)
	m.RoleBindings, errs[2] = decode[rbacv1.RoleBinding](docs, rbacv1.SchemeGroupVersion)
	m.ClusterRoleBindings, errs[3] = decode[rbacv1.ClusterRoleBinding](docs, rbacv1.SchemeGroupVersion)
	if err := errors.Join(append(errs[:], err)...); err != nil {
		return nil, err
	}
	grants := m.Grants(r.ServiceAccount)
	if len(grants) == 0 {
		return nil, errors.New("found no role that is bound to the operator")
	}
	return grants, nil
}
