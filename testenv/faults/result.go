package faults

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

// Verdict is what a sweep, or one of its points, says of the operator.
type Verdict string

const (
	// Passed means that every rule and check was met.
	Passed Verdict = "passed"
	// Failed means that the operator broke one, and did so again when the run was repeated.
	Failed Verdict = "failed"
	// CouldNotTell means that the runs show neither, as when the operator does not
	// start, a step is refused, or the scenario differs from run to run.
	CouldNotTell Verdict = "could not tell"
	// NotReached is for a point at a read that the operator makes only at times.
	NotReached Verdict = "not reached"
)

// Result is the outcome of one point.
type Result struct {
	// Point is the zero value for the runs without faults.
	Point   Point
	Verdict Verdict
	// Err says what went wrong, and shows the requests. It is nil for [Passed] and
	// [NotReached].
	Err error
	// Notes are worth knowing, but no failure.
	Notes []string
}

// Results are those of one sweep: first that of the runs without faults, and then,
// if they passed, one for each point.
type Results []Result

// Verdict is [Failed] if any result is, or else [CouldNotTell] if any is, or else [Passed].
func (rs Results) Verdict() Verdict {
	for _, v := range []Verdict{Failed, CouldNotTell} {
		if slices.ContainsFunc(rs, func(r Result) bool { return r.Verdict == v }) {
			return v
		}
	}
	return Passed
}

// String counts the points by their verdicts.
func (rs Results) String() string {
	points, counts := 0, map[Verdict]int{}
	for _, r := range rs {
		if r.Point != (Point{}) {
			points++
			counts[r.Verdict]++
		}
	}
	return fmt.Sprintf("%d points: %d passed, %d failed, %d could not tell, %d not reached",
		points, counts[Passed], counts[Failed], counts[CouldNotTell], counts[NotReached])
}

// resultOf judges the error of a run. Only a [runner.Finding] counts against the operator.
func resultOf(at Point, err error, notes ...string) Result {
	switch {
	case err == nil:
		return Result{at, Passed, nil, notes}
	case runner.IsFinding(err):
		return Result{at, Failed, err, notes}
	}
	return Result{at, CouldNotTell, fmt.Errorf("%s: %w", CouldNotTell, err), notes}
}

// doubt gives the reason why err, whatever it says, does not count against the operator.
func doubt(reason string, err error) error { return errors.New(reason + ": " + err.Error()) }
