package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// names are what a CRD claims within its group.
type names struct {
	plural, singular, kind, listKind string
	short                            []string
}

func (n names) resources() []string { return append([]string{n.plural, n.singular}, n.short...) }
func (n names) kinds() []string     { return []string{n.kind, n.listKind} }

// clash returns a name that both claim, or "".
func (n names) clash(other names) string {
	for _, pair := range [][2][]string{{n.kinds(), other.kinds()}, {n.resources(), other.resources()}} {
		for _, name := range pair[0] {
			if name != "" && slices.Contains(pair[1], name) {
				return name
			}
		}
	}
	return ""
}

func clashesWithin(crds []*manifest) error {
	var errs []error
	groups := map[string][]*manifest{}
	for _, m := range crds {
		own := m.spec.names()
		for _, other := range groups[m.spec.group()] {
			if name := own.clash(other.spec.names()); name != "" {
				errs = append(errs, m.origin.errorf("%w: %s and %s in %s both claim %q; rename one", ErrNameConflict, m.name, other.name, other.origin, name))
				break
			}
		}
		groups[m.spec.group()] = append(groups[m.spec.group()], m)
	}
	return errors.Join(errs...)
}

// checkNames holds the names that m claims against the rest of its group,
// which a dry run does not do. It asks discovery, to need no right to list CRDs.
func (r *run) checkNames(ctx context.Context, m *manifest) error {
	group := m.spec.group()
	found, err := r.discovery.group(ctx, group)
	if err != nil {
		return err
	}
	for _, v := range found.Versions {
		resources, err := r.discovery.resources(ctx, group, v.Version, r.started)
		if err != nil {
			return err
		}
		for _, resource := range resources {
			holder := resource.Name + "." + group
			inSet := slices.ContainsFunc(r.set.crds, func(m *manifest) bool { return m.name == holder })
			if inSet || strings.Contains(resource.Name, "/") {
				continue
			}
			if name := m.spec.names().clash(discoveredNames(resource)); name != "" {
				return fmt.Errorf("%w: %q belongs to %s; change the name in %s, or remove that CRD", ErrNameConflict, name, holder, m.origin)
			}
		}
	}
	return nil
}

// discoveredNames has no list kind, because discovery does not show it.
func discoveredNames(r metav1.APIResource) names {
	return names{plural: r.Name, singular: r.SingularName, kind: r.Kind, short: r.ShortNames}
}
