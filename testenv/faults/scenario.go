package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/rest"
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
	// Always says what must hold at every moment, such as "at most one migration
	// ever ran". It is called after each Do, after each change that the operator
	// makes and before the operator learns of it, and at the end of each step.
	// Calls do not overlap, so it can keep what it has seen in the scenario's
	// variables. It must not write. Its first error fails the run. By default
	// only the end of each step counts.
	Always func(ctx context.Context) error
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
		for _, rule := range step.Waive {
			if !slices.Contains(allRules(), rule) {
				return fmt.Errorf("step %q waives %q, which is none of the rules %q", step.Name, rule, allRules())
			}
		}
	}
	return nil
}

// Step is a change, and the state that the operator must then reach.
type Step struct {
	// Name is part of the subtests' names. It must be unique in the scenario.
	Name string
	// Do makes the change. It must not wait for the operator, which may be down.
	// Nil changes nothing.
	Do func(ctx context.Context) error
	// Check says what is missing, leaked or duplicated, or returns nil. It looks
	// once, and neither waits nor calls t.Fatal: the sweep calls it again as needed.
	// It adds to the rules, which by default are all that the step must meet.
	Check func(ctx context.Context) error
	// Waive names the rules that this step need not meet. By default it must meet all.
	Waive []Rule
}
