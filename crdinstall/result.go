package crdinstall

import "github.com/reconcilekit/reconcilekit/crdinstall/internal/plan"

// Action is what was done to a CRD or, in a dry run, what would be.
type Action string

// The actions of Apply and Delete.
const (
	Created   Action = "created"
	Updated   Action = "updated"
	Migrated  Action = "migrated" // updated, with its objects rewritten
	Unchanged Action = "unchanged"
	Yielded   Action = "yielded"   // left alone, since it may be newer
	Suspended Action = "suspended" // left alone, since it has reconcilekit.dev/guard=off
	Deleted   Action = "deleted"
	Absent    Action = "absent"  // there was nothing to delete
	Failed    Action = "failed"  // see Result.Err
	Skipped   Action = "skipped" // not tried, because another CRD failed first
)

// Result is the outcome for one CRD.
type Result struct {
	// Name is the CRD's.
	Name   string
	Action Action
	// Release is what the CRD recorded before the call, if anything.
	Release string
	// Changes holds the first few paths at which the live CRD differed.
	Changes []string
	// Note says why the CRD was left alone, or which field managers lose fields
	// with a removed version. It is for people, and mostly empty.
	Note string
	// Err is set if Action is Failed.
	Err error
}

func actionOf(p *plan.Plan) Action {
	return [...]Action{plan.Create: Created, plan.Update: Updated, plan.Migrate: Migrated, plan.Keep: Unchanged, plan.Yield: Yielded, plan.Suspend: Suspended}[p.Action]
}
