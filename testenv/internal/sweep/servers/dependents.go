package servers

import (
	"context"
	"path"
	"strings"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// dependent is a resource whose objects the server's controllers make. They
// can outlast a run: a claim is retained, and a Pod can be orphaned.
type dependent struct{ api, resource string }

func dependents() []dependent {
	return []dependent{{"/apis/apps/v1", "replicasets"}, {"/apis/apps/v1", "controllerrevisions"}, {"/api/v1", "pods"}, {"/api/v1", "persistentvolumeclaims"}}
}

// KeepDependents notes what the controllers have made of the set-up, which is to stay.
func (s *Server) KeepDependents(ctx context.Context) (err error) {
	if err := s.Settle(ctx); err != nil {
		return err
	}
	s.kept = map[string]map[string]uint64{}
	for _, d := range dependents() {
		if s.kept[d.resource], err = s.List(ctx, path.Join(d.api, d.resource)); err != nil {
			return err
		}
	}
	return nil
}

// IsNewDependent reports whether [Server.PurgeDependents] would remove an object.
func (s *Server) IsNewDependent(id state.ID) bool {
	kept, isDependent := s.kept[id.Resource]
	_, isKept := kept[id.Namespace+"/"+id.Name]
	return isDependent && !isKept && (id.Group == "" || id.Group == "apps")
}

// PurgeDependents removes what the controllers have made since [Server.KeepDependents].
func (s *Server) PurgeDependents(ctx context.Context) error {
	if s.kept == nil {
		return nil
	}
	for _, d := range dependents() {
		if err := s.Settle(ctx); err != nil {
			return err
		}
		all, err := s.List(ctx, path.Join(d.api, d.resource))
		if err != nil {
			return err
		}
		for key := range all {
			namespace, name, _ := strings.Cut(key, "/")
			if s.IsNewDependent(state.ID{Resource: d.resource, Namespace: namespace, Name: name}) {
				if err := s.Purge(ctx, d.resource, path.Join(d.api, "namespaces", namespace, d.resource, name)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
