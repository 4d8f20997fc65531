package testenv_test

import (
	"fmt"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
)

func workloadScenarios() map[string]func(*scene) {
	const (
		orphan, foreground, background = client.PropagationPolicy("Orphan"), client.PropagationPolicy("Foreground"), client.PropagationPolicy("Background")
		held, complete, crashing       = testenv.RolloutHeld, testenv.RolloutComplete, testenv.RolloutCrashing
		parallel                       = `{"spec":{"podManagementPolicy":"Parallel"}}`
	)
	replicas := func(n int) string { return fmt.Sprintf(`{"spec":{"replicas":%d}}`, n) }
	partition := func(n int) string {
		return fmt.Sprintf(`{"spec":{"updateStrategy":{"type":"RollingUpdate","rollingUpdate":{"partition":%d}}}}`, n)
	}
	all := map[string]func(*scene){
		"a StatefulSet scales up and down": func(s *scene) {
			set := s.create(s.statefulSet(), replicas(1), `{"metadata":{"annotations":{"a":"b"}}}`)
			s.patch(set, replicas(3))
			s.patch(set, replicas(0))
		},
		"a StatefulSet starts its Pods in order": func(s *scene) {
			s.set(s.pod("db-1"), held)
			s.create(s.statefulSet())
			s.set(s.pod("db-1"), complete)
		},
		"a parallel StatefulSet waits for no Pod": func(s *scene) {
			s.set(s.statefulSet(), held)
			s.patch(s.create(s.statefulSet(), parallel), replicas(1))
		},
		"a StatefulSet rolls forwards and back": func(s *scene) {
			set := s.create(s.statefulSet())
			s.image(set, "a:2")
			s.image(set, "a:1")
		},
		"a StatefulSet's held roll-out stops at its last Pod": func(s *scene) {
			set := s.create(s.statefulSet())
			s.set(set, held)
			s.image(set, "a:2")
			s.set(set, complete)
		},
		"a parallel StatefulSet rolls one Pod at a time": func(s *scene) {
			set := s.create(s.statefulSet(), parallel)
			s.set(s.pod("db-1"), held)
			s.image(set, "a:2")
		},
		"a partition keeps the current revision": func(s *scene) {
			set := s.create(s.statefulSet(), partition(2))
			s.image(set, "a:2")
			s.delete(s.pod("db-0"))
			s.patch(set, partition(0))
		},
		"OnDelete updates only deleted Pods": func(s *scene) {
			s.image(s.create(s.statefulSet(), replicas(2), `{"spec":{"updateStrategy":{"type":"OnDelete"}}}`), "a:2")
			s.delete(s.pod("db-0"))
			s.delete(s.pod("db-1"))
		},
		"a crashing Pod stops a StatefulSet's scaling and roll-out": func(s *scene) {
			set := s.create(s.statefulSet())
			s.set(s.pod("db-0"), crashing)
			s.patch(set, replicas(2))
			s.image(set, "a:2")
			s.set(s.pod("db-0"), complete)
		},
		"a StatefulSet replaces a failed Pod": func(s *scene) {
			s.create(s.statefulSet())
			s.set(s.pod("db-1"), testenv.RolloutFailed)
		},
		"a StatefulSet's ordinals move": func(s *scene) {
			s.patch(s.create(s.statefulSet(), replicas(2), `{"spec":{"ordinals":{"start":5}}}`), `{"spec":{"ordinals":{"start":6}}}`)
		},
		"a StatefulSet's history is limited": func(s *scene) {
			set := s.create(s.statefulSet(), replicas(1), `{"spec":{"revisionHistoryLimit":1}}`)
			s.image(set, "a:2")
			s.image(set, "a:3")
		},
		"a StatefulSet adopts what another left": func(s *scene) {
			s.delete(s.create(s.statefulSet()), orphan)
			s.create(s.statefulSet(), replicas(2))
		},
		"a StatefulSet's retention policy changes": func(s *scene) {
			set := s.create(s.statefulSet(), replicas(1))
			s.patch(set, `{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Delete"}}}`)
			s.patch(set, `{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain"}}}`)
			s.delete(set, foreground)
		},
		"a StatefulSet has two claims and a volume": func(s *scene) {
			set := s.statefulSet()
			log := set.Spec.VolumeClaimTemplates[0]
			log.Name, log.Labels, log.Annotations = "log", map[string]string{"a": "b"}, map[string]string{"c": "d"}
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, log)
			s.create(set, replicas(1), `{"spec":{"template":{"metadata":{"annotations":{"e":"<f>"}},"spec":{"volumes":[{"name":"tmp"},{"name":"log"}]}}}}`)
		},
		"a Deployment scales up and down": func(s *scene) {
			d := s.create(s.deployment(), replicas(1), `{"metadata":{"annotations":{"a":"b"}}}`)
			s.patch(d, replicas(3))
			s.patch(d, replicas(0))
		},
		"a Deployment rolls forwards and back": func(s *scene) {
			d := s.create(s.deployment())
			s.image(d, "a:2")
			s.image(d, "a:1")
		},
		"a Deployment's held roll-out is overtaken": func(s *scene) {
			d := s.create(s.deployment())
			s.set(d, held)
			s.image(d, "a:2")
			s.image(d, "a:3")
			s.set(d, complete)
		},
		"a Deployment that is held from the start is unavailable": func(s *scene) {
			s.set(s.deployment(), held)
			s.set(s.create(s.deployment()), complete)
		},
		"a Deployment's scaling is no roll-out": func(s *scene) {
			d := s.create(s.deployment(), replicas(1))
			s.set(d, held)
			s.patch(d, replicas(2))
		},
		"a Deployment's Pods crash, and it rolls": func(s *scene) {
			d := s.create(s.deployment())
			s.set(d, crashing)
			s.image(d, "a:2")
		},
		"a paused Deployment scales, but does not roll": func(s *scene) {
			d := s.create(s.deployment(), replicas(1))
			s.patch(d, `{"spec":{"paused":true}}`)
			s.image(d, "a:2")
			s.patch(d, replicas(2))
			s.patch(d, `{"spec":{"paused":false}}`)
		},
		"a Deployment's history is limited": func(s *scene) {
			d := s.create(s.deployment(), replicas(1), `{"spec":{"revisionHistoryLimit":1}}`)
			s.image(d, "a:2")
			s.image(d, "a:3")
		},
		"a Deployment adopts what another left": func(s *scene) {
			s.delete(s.create(s.deployment()), orphan)
			s.delete(s.create(s.deployment()), foreground)
		},
		"a ReplicaSet adopts and releases a Pod": func(s *scene) {
			pod := s.create(s.pod("bare"), `{"metadata":{"labels":{"app":"a"}}}`)
			s.create(s.replicaSet(), replicas(2))
			s.patch(pod, `{"metadata":{"labels":{"app":"b"}}}`)
		},
		"a ReplicaSet keeps a failed Pod beside its replacement": func(s *scene) {
			s.create(s.replicaSet())
			s.set(&s.pods()[0], testenv.RolloutFailed)
		},
		"a DaemonSet rolls": func(s *scene) {
			set := s.create(s.daemonSet())
			s.set(set, held)
			s.image(set, "a:2")
			s.set(set, complete)
			s.delete(set)
		},
		"a DaemonSet with OnDelete keeps its Pod": func(s *scene) {
			s.image(s.create(s.daemonSet(), `{"spec":{"updateStrategy":{"type":"OnDelete"}}}`), "a:2")
			s.delete(&s.pods()[0])
		},
		"a Job completes, and leaves its Pod": func(s *scene) { s.delete(s.create(s.job())) },
		"a Job runs some Pods at a time": func(s *scene) {
			s.set(s.job(), held)
			job := s.create(s.job(), `{"spec":{"completions":3,"parallelism":2}}`)
			s.set(job, complete)
			s.delete(job, background)
		},
		"a Job works off a queue": func(s *scene) {
			s.set(s.job(), held)
			s.set(s.create(s.job(), `{"spec":{"parallelism":2}}`), complete)
		},
		"an indexed Job completes": func(s *scene) {
			s.create(s.job(), `{"spec":{"completionMode":"Indexed","completions":3,"parallelism":2}}`)
		},
		"a Job fails after its retry": func(s *scene) {
			s.set(s.job(), testenv.RolloutFailed)
			s.create(s.job(), `{"spec":{"backoffLimit":1}}`)
		},
		"a Job fails when its container keeps crashing": func(s *scene) {
			s.set(s.job(), crashing)
			s.create(s.job(), `{"spec":{"backoffLimit":1,"template":{"spec":{"restartPolicy":"OnFailure"}}}}`)
		},
		"a suspended Job is resumed": func(s *scene) {
			s.patch(s.create(s.job(), `{"spec":{"suspend":true}}`), `{"spec":{"suspend":false}}`)
		},
		"a budget counts a Deployment's Pods": func(s *scene) {
			d := s.create(s.deployment())
			budget := s.create(s.budget(), `{"spec":{"minAvailable":"30%"}}`)
			s.patch(budget, `{"spec":{"minAvailable":3}}`)
			s.set(d, crashing)
		},
		"a budget allows one eviction": func(s *scene) {
			set := s.create(s.statefulSet())
			s.create(s.budget(), `{"spec":{"maxUnavailable":1}}`)
			s.set(set, held)
			s.then(s.evict("db-2"))
			require.True(s, apierrors.IsTooManyRequests(s.evict("db-1")))
		},
	}
	for _, policy := range []string{`"whenScaled":"Delete"`, `"whenDeleted":"Delete"`, `"whenScaled":"Delete","whenDeleted":"Delete"`} {
		all["a StatefulSet's claims have "+policy] = func(s *scene) {
			set := s.create(s.statefulSet(), `{"spec":{"persistentVolumeClaimRetentionPolicy":{`+policy+`}}}`)
			s.patch(set, replicas(1))
			s.patch(set, replicas(2))
			s.delete(set)
		}
	}
	for _, strategy := range []string{
		`"type":"Recreate"`, `"rollingUpdate":{"maxSurge":0,"maxUnavailable":2}`, `"rollingUpdate":{"maxSurge":"50%","maxUnavailable":0}`,
	} {
		all["a Deployment's strategy is "+strategy] = func(s *scene) {
			d := s.create(s.deployment(), `{"spec":{"strategy":{`+strategy+`}}}`)
			s.set(d, held)
			s.image(d, "a:2")
			s.set(d, complete)
		}
	}
	return all
}
