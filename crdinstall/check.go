package crdinstall

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/plan"
)

// State is how a live CRD stands to its manifest.
type State string

// The states that Check reports.
const (
	InSync         State = "in-sync"
	Missing        State = "missing"
	Drifted        State = "drifted" // differs, or records a lower release
	Newer          State = "newer"   // differs, and Apply would yield to it
	Terminating    State = "terminating"
	NotEstablished State = "not-established" // as shipped, but its names are refused or it is not served yet
	Unknown        State = "unknown"         // could not be read
)

// Skew is the state of one CRD.
type Skew struct {
	// Name is the CRD's.
	Name  string
	State State
	// Release is what the live CRD records, if anything.
	Release string
	// Changes holds the first few paths at which the live CRD differs.
	Changes []string
}

// Check compares the live CRDs with set, in the order of [Set.Names]. It needs
// only the right to get them. Skew is no error; a CRD that cannot be read is.
func (in *Installer) Check(ctx context.Context, set *Set) ([]Skew, error) {
	if err := set.usable(); err != nil {
		return nil, err
	}
	skews, errs := make([]Skew, len(set.crds)), make([]error, len(set.crds))
	each(len(set.crds), func(i int) {
		m := set.crds[i]
		live, err := in.client.Get(ctx, m.Name)
		if err != nil {
			skews[i], errs[i] = Skew{Name: m.Name, State: Unknown}, fmt.Errorf("CRD %s: %w", m.Name, err)
			return
		}
		p := in.newPlan(m, live)
		skews[i] = Skew{Name: m.Name, State: stateOf(p), Release: live.Release(), Changes: p.Changes}
	})
	return skews, errors.Join(errs...)
}

func stateOf(p *plan.Plan) State {
	switch {
	case p.Live == nil:
		return Missing
	case p.Live.Terminating():
		return Terminating
	case len(p.Changes) > 0 && p.Action == plan.Yield:
		return Newer
	case len(p.Changes) > 0:
		return Drifted
	case p.Live.Problem() != "":
		return NotEstablished
	}
	return InSync
}

// Exists reports whether the server serves a kind in a group and version or,
// if gvk.Kind is empty, anything in them. It asks discovery, and so needs no
// rights on CRDs. False with a nil error is a definite no; an error means that
// it cannot tell.
func (in *Installer) Exists(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	if len(validation.IsDNS1035Label(gvk.Version)) > 0 || gvk.Group != "" && len(validation.IsDNS1123Subdomain(gvk.Group)) > 0 {
		return false, fmt.Errorf("%q is not a group and version such as cert-manager.io/v1", gvk.GroupVersion())
	}
	return in.client.Discovery().Serves(ctx, gvk)
}
