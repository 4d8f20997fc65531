package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

func secretWrite(verb, namespace, name string) write {
	return write{Request: apirequest.Request{Verb: verb, Resource: "secrets", Namespace: namespace, Name: name}, created: verb == "create"}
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
	a := []stepRecord{{name: "s", writes: []write{
		secretWrite("patch", "x", "a"), secretWrite("patch", "y", "a"), secretWrite("patch", "x", "a"),
		secretWrite("create", "x", ""), secretWrite("delete", "tmp-1", "b-1"),
	}}}
	b := []stepRecord{{name: "s", writes: []write{
		secretWrite("delete", "tmp-2", "b-2"), secretWrite("create", "x", ""),
		secretWrite("patch", "y", "a"), secretWrite("patch", "x", "a"), secretWrite("patch", "x", "a"),
	}}}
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
	once, twice := []stepRecord{{name: "s", writes: []write{w}}}, []stepRecord{{name: "s", writes: []write{w, w}}}
	for _, p := range []plan{newPlan(once, twice), newPlan(twice, once)} {
		require.Equal(t, []string{"s/crash-after/patch_secrets_x_a"}, pointNames(p.points, CrashAfter))
		require.Len(t, p.unsteady, 1)
		require.Equal(t, 2, p.unsteady[0].N)
	}
}

func TestOnlyFaultsThatCanStrikeArePlanned(t *testing.T) {
	always := []Fault{CrashBefore, CrashAfter, LostReply, ServerError}
	watched := secretWrite("patch", "x", "a")
	watched.watched = true
	call := write{Request: apirequest.Request{Verb: verbCall, Name: "c"}}
	require.ElementsMatch(t, always, faultsAt(call, stepRecord{}))
	require.ElementsMatch(t, append(always, Outage), faultsAt(call, stepRecord{finalized: true}))
	require.ElementsMatch(t, append(always, Throttled), faultsAt(secretWrite("create", "x", "a"), stepRecord{}))
	require.ElementsMatch(t, append(always, Throttled, Conflict, Lag), faultsAt(watched, stepRecord{}))
}
