package faults

import (
	"strconv"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/trace"
)

// Point is a fault and the place where it strikes. A [Gap], a [Restart] or an
// [OldView] has only a Step.
type Point struct {
	Step  string
	Fault Fault
	// Verb is get, list, create, update, patch, delete or deletecollection, or "call"
	// for a [Call], which has only a Name. A request through [Transport] has its path
	// as Name. It is a call with its method as Resource, or a get of "outside".
	Verb        string
	Group       string
	Resource    string
	Subresource string
	// Namespace and Name are "*" if they differ from run to run.
	Namespace string
	Name      string
	// N tells like writes in one step apart, from 1. Writes that fail or change
	// nothing are not counted, since their number depends on timing. A read is
	// counted if it is the first, or if what it looks for has come or gone since the last.
	N int
}

// String is the name of the point's subtest, such as
// "create/lost-reply/patch_mirrors.status_default_a".
func (p Point) String() string {
	name := p.Step + "/" + string(p.Fault)
	if p.Verb == "" {
		return name
	}
	name += "/" + trace.Join("_", p.Verb, trace.Join(".", p.Resource, p.Subresource), p.Namespace, p.Name)
	if p.N > 1 {
		name += "#" + strconv.Itoa(p.N)
	}
	return name
}
