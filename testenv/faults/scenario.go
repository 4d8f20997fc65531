package faults

import (
	"context"
	"errors"
	"fmt"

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

// Step is a change, and the state that the operator must then reach.
type Step struct {
	// Name is part of the subtests' names. It must be unique in the scenario.
	Name string
	// Do makes the change. It must not wait for the operator, which may be down.
	// Nil changes nothing.
	Do func(ctx context.Context) error
	// Check says what is missing, leaked or duplicated, or returns nil. It looks
	// once, and neither waits nor calls t.Fatal: the sweep calls it again as needed.
	// By default the step must end as it did without faults.
	Check func(ctx context.Context) error
}

func (s Step) do(ctx context.Context) error {
	if s.Do == nil {
		return nil
	}
	if err := s.Do(ctx); err != nil {
		return fmt.Errorf("its Do failed: %w", err)
	}
	return nil
}
