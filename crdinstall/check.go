package crdinstall

import (
	"context"
	"errors"
	"fmt"
)

// State is how a live CRD stands to its manifest.
type State string

// The states that Check reports.
const (
	InSync         State = "in-sync"
	Missing        State = "missing"
	Drifted        State = "drifted" // differs, or records a lower release
	Newer          State = "newer"   // differs, and records a higher release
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
	inParallel(len(set.crds), maxInFlight, func(i int) {
		m := set.crds[i]
		live, err := in.client.getCRD(ctx, m.name)
		if err != nil {
			skews[i], errs[i] = Skew{Name: m.name, State: Unknown}, fmt.Errorf("CRD %s: %w", m.name, err)
			return
		}
		p := newPlan(m, live, in.opts)
		skews[i] = Skew{Name: m.name, State: p.state(), Release: live.release(), Changes: p.changes}
	})
	return skews, errors.Join(errs...)
}

func (p *plan) state() State {
	switch {
	case p.live == nil:
		return Missing
	case p.live.terminating():
		return Terminating
	case len(p.changes) > 0 && p.action == Yielded:
		return Newer
	case len(p.changes) > 0:
		return Drifted
	case p.live.problem() != "":
		return NotEstablished
	}
	return InSync
}
