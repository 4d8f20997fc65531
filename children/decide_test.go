package children

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
)

func TestWhatIsDoneAboutAListedChild(t *testing.T) {
	for _, c := range []struct {
		facts facts
		want  Action
	}{
		{facts{}, Created},
		{facts{exists: true}, Failed},
		{facts{exists: true, terminating: true}, Failed},
		{facts{exists: true, relation: marks.Claimed}, Failed},
		{facts{exists: true, adopt: true, relation: marks.Controlled}, Failed},
		{facts{exists: true, adopt: true}, Adopted},
		{facts{exists: true, adopt: true, terminating: true}, Waiting},
		{facts{exists: true, relation: marks.Likely}, Adopted},
		{facts{exists: true, relation: marks.Own, terminating: true, changed: true}, Waiting},
		{facts{exists: true, relation: marks.Own, orphaned: true}, Adopted},
		{facts{exists: true, relation: marks.Own, changed: true, drifted: true}, Updated},
		{facts{exists: true, relation: marks.Own, drifted: true}, Repaired},
		{facts{exists: true, relation: marks.Own, unmarked: true}, Repaired},
		{facts{exists: true, relation: marks.Own}, Unchanged},
	} {
		assert.Equal(t, c.want, decide(c.facts), "%+v", c.facts)
	}
}

func TestKindsThatHoldDataArePrunedOnlyOnRequest(t *testing.T) {
	for kind, byDefault := range map[string]bool{
		"PersistentVolumeClaim": false, "PersistentVolume": false, "Namespace": false, "CustomResourceDefinition.apiextensions.k8s.io": false,
		"Secret": true, "Namespace.example.com": true,
	} {
		for policy, want := range map[PrunePolicy]bool{"": byDefault, PruneAlways: true, PruneFirst: true, PruneNever: false, "misspelt": false} {
			assert.Equal(t, want, prunable(schema.ParseGroupKind(kind), policy, false), "%s, %q", kind, policy)
			assert.Equal(t, want && policy != "", prunable(schema.ParseGroupKind(kind), policy, true), "generated %s, %q", kind, policy)
		}
	}
}

func TestARepeatedWriteIsPutOffAndThenAllowed(t *testing.T) {
	r, key, now := repeats{writes: map[repeatKey]repeat{}}, repeatKey{}, time.Now()
	for range repeatBurst {
		assert.Zero(t, r.delay(key, "a", now))
		r.wrote(key, "a", now)
	}
	r.expire(now)
	assert.Equal(t, repeatInterval, r.delay(key, "a", now))
	assert.Zero(t, r.delay(key, "b", now))
	assert.Zero(t, r.delay(key, "a", now.Add(repeatInterval)))
	r.expire(now.Add(time.Hour))
	assert.Empty(t, r.writes)
}

func TestAMessageNamesFiveChildrenAtMost(t *testing.T) {
	state := slices.Repeat(State{{Kind: schema.GroupKind{Kind: "Job"}, Key: client.ObjectKey{Name: "a"}, Readiness: Readiness{Message: "no"}}}, 7)
	assert.Equal(t, strings.Repeat("Job a: no; ", 5)+"and 2 more", state.Message())
}
