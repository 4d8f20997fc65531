package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

func secretWrite(verb, namespace, name string) runner.Write {
	return runner.Write{
		Request: apirequest.Request{Verb: verb, Resource: "secrets", Namespace: namespace, Name: name},
		Changed: true, Created: verb == "create",
	}
}

func oneStep(writes ...runner.Write) []stepRecord {
	return []stepRecord{{Step: runner.Step{Name: "s", Operator: writes}}}
}

func faultsAt(w runner.Write, next stepRecord) (faults []Fault) {
	for _, at := range pointsAt(Point{}, site{write: &w, next: next}) {
		faults = append(faults, at.Fault)
	}
	return faults
}

func pointNames(points []Point, fault Fault) (names []string) {
	for _, at := range points {
		if at.Fault == fault {
			names = append(names, at.String())
		}
	}
	return names
}

func TestPointsDoNotDependOnOrderOrGeneratedNames(t *testing.T) {
	a := oneStep(
		secretWrite("patch", "x", "a"), secretWrite("patch", "y", "a"), secretWrite("patch", "x", "a"),
		secretWrite("create", "x", ""), secretWrite("delete", "tmp-1", "b-1"),
	)
	b := oneStep(
		secretWrite("delete", "tmp-2", "b-2"), secretWrite("create", "x", ""),
		secretWrite("patch", "y", "a"), secretWrite("patch", "x", "a"), secretWrite("patch", "x", "a"),
	)
	p := newPlan(a, b)
	require.Equal(t, []string{
		"s/lost-reply/create_secrets_x_*",
		"s/lost-reply/delete_secrets_*_*",
		"s/lost-reply/patch_secrets_x_a",
		"s/lost-reply/patch_secrets_x_a#2",
		"s/lost-reply/patch_secrets_y_a",
	}, pointNames(p.points, LostReply))
	require.Equal(t, p.points, newPlan(b, a).points)
	require.Empty(t, p.unsteady)
}

func TestWriteOfOnlyOneCleanRunIsSetAside(t *testing.T) {
	w := secretWrite("patch", "x", "a")
	once, twice := oneStep(w), oneStep(w, w)
	for _, p := range []plan{newPlan(once, twice), newPlan(twice, once)} {
		require.Equal(t, []string{"s/crash-after/patch_secrets_x_a"}, pointNames(p.points, CrashAfter))
		require.Len(t, p.unsteady, 1)
		require.Equal(t, 2, p.unsteady[0].N)
	}
}

func TestOnlyFaultsThatCanStrikeArePlanned(t *testing.T) {
	always := []Fault{CrashBefore, CrashAfter, LostReply, ServerError}
	watched := secretWrite("patch", "x", "a")
	watched.Watched = true
	call := runner.Write{Request: apirequest.Request{Verb: runner.VerbCall, Name: "c"}}
	require.ElementsMatch(t, always, faultsAt(call, stepRecord{}))
	require.ElementsMatch(t, append(always, Outage), faultsAt(call, stepRecord{finalized: true}))
	require.ElementsMatch(t, append(always, Throttled, DeniedNotFound, DeniedConflict), faultsAt(secretWrite("create", "x", "a"), stepRecord{}))
	require.ElementsMatch(t, append(always, Throttled, DeniedNotFound, DeniedConflict, Conflict, Lag), faultsAt(watched, stepRecord{}))
}
