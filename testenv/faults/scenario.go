package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// Scenario is an operator and what happens to it.
type Scenario struct {
	// Operator runs the operator until ctx ends. It is called again after a
	// crash, perhaps before the crashed call has returned, and after it returns
	// an error. If it returns nil it has finished, like a Job.
	//
	// [Manager] and [Program] make one. A controller-runtime manager of your own
	// needs SkipNameValidation, and its metrics server turned off.
	Operator func(ctx context.Context, cfg *rest.Config) error
	// Steps are played in order. The operator starts after the first Do, which
	// is therefore the place for namespaces and other fixtures.
	Steps []Step
}

// Step is a change, and the state that the operator must then reach.
type Step struct {
	// Name is part of the subtests' names. It must be unique in the scenario.
	Name string
	// Do makes the change. It must not wait for the operator, which may be down.
	// Nil changes nothing.
	Do func(ctx context.Context) error
	// Check says what is missing, leaked or duplicated, or returns nil. It looks
	// once and does not wait: the sweep calls it again as needed.
	//
	// Without a Check, the cluster must end as it did without faults. The operator
	// must then also come to rest, and write nothing after a [Restart].
	Check func(ctx context.Context) error
}

// Options configures [Sweep].
type Options struct {
	// Setup prepares each server once, typically by installing CRDs. What it
	// makes is kept for all runs, and its requests are not swept. Unless
	// Server has CRDs, the default runs the operator until it is at rest, which
	// suits one that installs its own.
	Setup func(ctx context.Context, cfg *rest.Config) error
	// Skip leaves points out of the sweep. By default none is left out.
	Skip func(Point) bool
	// Ignore names the resources whose requests are neither fault points nor
	// signs of work. Nil means "events" and "leases".
	Ignore []string
	// Quiet is how long the operator must be silent before a check counts. Raise
	// it above any timer or slow outside call after which the operator could
	// still do harm. The sweep adds time for start-up, back-off and broken
	// watches. The default is 50 ms.
	Quiet time.Duration
	// Patience is how long the operator may stay silent while a check fails. A
	// step without a Check is over once the operator has not written for so long
	// in the first run without faults. The default is 3 s.
	Patience time.Duration
	// Timeout bounds one step by the wall clock, as a last resort. The default
	// is 2 minutes.
	Timeout time.Duration
	// Parallel is the number of runs at a time, each on its own server. The
	// default grows with the number of points, to 8, or to 4 with a real
	// kube-apiserver.
	Parallel int
	// Extra adds the faults that are not planned by default: [DeniedNotFound] and
	// [DeniedConflict].
	Extra []Fault
	// Server gives each server its CRDs, controllers and the like. By default it
	// is empty.
	Server testenv.Options
	// ServeWebhooks adds the operator's admission and conversion webhooks to a
	// manager of their own, one for each server. That stands for a second replica:
	// it meets no faults, and answers while the operator is down. Server.Webhooks
	// names their configurations. By default none are served.
	ServeWebhooks func(manager.Manager) error
	// RequireRest asks of every step what is asked of one without a Check: that
	// the operator stops writing, and writes nothing after a [Restart].
	RequireRest bool
	// Mask may change each object before it is compared in a step without a
	// Check, as by removing a count of retries. It is called concurrently. By
	// default only what differs between the two runs without faults is masked.
	Mask func(*unstructured.Unstructured)
}

func (o Options) withDefaults() (Options, error) {
	if o.Quiet < 0 || o.Patience < 0 || o.Timeout < 0 || o.Parallel < 0 {
		return o, errors.New("options Quiet, Patience, Timeout and Parallel must not be negative")
	}
	for _, f := range o.Extra {
		if !f.isDenial() {
			return o, fmt.Errorf("option Extra has %q; it takes only %s and %s", f, DeniedNotFound, DeniedConflict)
		}
	}
	o.Quiet = cmp.Or(o.Quiet, 50*time.Millisecond)
	o.Patience = cmp.Or(o.Patience, 3*time.Second)
	o.Timeout = cmp.Or(o.Timeout, 2*time.Minute)
	if o.Ignore == nil {
		o.Ignore = []string{"events", "leases"}
	}
	return o, nil
}

func (s Scenario) validate() error {
	if s.Operator == nil {
		return errors.New("the scenario has no Operator")
	}
	if len(s.Steps) == 0 {
		return errors.New("the scenario has no Steps")
	}
	seen := map[string]bool{}
	for i, step := range s.Steps {
		switch {
		case step.Name == "":
			return fmt.Errorf("step %d has no Name", i+1)
		case seen[step.Name]:
			return fmt.Errorf("two steps are named %q; give each its own name", step.Name)
		}
		seen[step.Name] = true
	}
	return nil
}
