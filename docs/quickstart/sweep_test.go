package main

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func TestASiteSurvivesEveryFault(t *testing.T) {
	if testing.Short() {
		t.Skip("a sweep takes a while")
	}
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: faults.Manager(newScheme(), setUp), Steps: []faults.Step{
			{Name: "create", Do: c.Create(blog())},
			{Name: "delete", Do: c.Delete(blog())},
		}}
	}, faults.Options{Server: cluster()})
}

func TestASiteFollowsEveryChange(t *testing.T) {
	if testing.Short() {
		t.Skip("a sweep takes a while")
	}
	changes.Sweep(t, faults.Manager(newScheme(), setUp), []client.Object{blog()}, changes.Options{Server: cluster()})
}
