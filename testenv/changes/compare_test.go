package changes

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

func TestOnlyWhatTellsOfThePastIsPassedOver(t *testing.T) {
	soon := time.Now().AddDate(0, 3, 0).Unix()
	for d, want := range map[[3]string]bool{
		{`.metadata.annotations["a.io/generation"]`, `"2"`, `"1"`}:                      true,
		{".data.REPORT_GENERATION", `"true"`, `"false"`}:                                false,
		{".status.observedGeneration", "<other generation>", "<current generation>"}:    false,
		{".status.conditions[Ready].message", `"at generation 2"`, `"at generation 1"`}: true,
		{".status.notAfter", `"2040-01-01T00:00:09Z"`, `"2040-01-01T00:00:01Z"`}:        true,
		{".status.notAfter", `"2041-01-01T00:00:00Z"`, `"2040-01-01T00:00:00Z"`}:        false,
		{".status.expiresAt", fmt.Sprint(soon + 9), fmt.Sprint(soon)}:                   true,
		{".spec.timeoutSeconds", "61", "60"}:                                            false,
		{".status.updated", `"<time>"`, state.Absent}:                                   true,
		{".status.updated", state.Absent, `"<time>"`}:                                   false,
		{".spec.ports[0].nodePort", "30080", state.AnyNodePort}:                         true,
		{".spec.ports[0].nodePort", state.AnyNodePort, "30080"}:                         false,
	} {
		require.Equal(t, want, isOfThePast(state.Difference{Path: d[0], Is: d[1], Want: d[2]}), d)
	}
}

func TestTheSamplesOwnSpecAndAChildsStatusAreNotCompared(t *testing.T) {
	sample, child := state.ID{Resource: "widgets"}, state.ID{Resource: "deployments"}
	snapshot := func(value string) *state.Snapshot {
		h := state.NewHistory(nil)
		for _, id := range []state.ID{sample, child} {
			require.NoError(t, h.Observe(id, fmt.Appendf(nil, `{"kind":"K","metadata":{"resourceVersion":"1"},"spec":{"x":%[1]q},"status":{"x":%[1]q}}`, value)))
		}
		return new(h.Snapshot())
	}
	want, err := state.Learn(*snapshot("6m0s"), *snapshot("6m0s"), "")
	require.NoError(t, err)
	children, own := (&cast{subjects: []subject{{id: sample}}}).compare(want, snapshot("6m"), nil)
	require.Equal(t, []int{1, 1}, []int{len(children), len(own)})
	require.Equal(t, []string{".spec.x", ".status.x"}, []string{children[0].Path, own[0].Path})
}

func TestAComplaintIsReadFromConditionsOrAPhase(t *testing.T) {
	for status, want := range map[string]string{
		`{conditions: [{type: Ready, status: "True"}, {type: Degraded, status: "False"}], phase: Running, ready: true}`: "",
		`{conditions: [{type: Ready, status: "False", reason: NoSecret}]}`:                                              `Ready is "False" for the reason "NoSecret"`,
		`{conditions: [{type: Stalled, status: "True", reason: Invalid}]}`:                                              `Stalled is "True" for the reason "Invalid"`,
		`{phase: Failed}`: `status.phase is "Failed"`,
		`{ready: false}`:  "status.ready is false",
	} {
		body, err := yaml.YAMLToJSON([]byte(`{kind: K, metadata: {resourceVersion: "1"}, status: ` + status + "}"))
		require.NoError(t, err)
		h := state.NewHistory(nil)
		require.NoError(t, h.Observe(state.ID{}, body))
		require.Equal(t, want, complaint(new(h.Snapshot()), state.ID{}))
	}
}

func TestAnOperatorThatIgnoresEveryChangeHasOneBug(t *testing.T) {
	seen := func(field, resource string) sighting {
		return sighting{change: field, fields: []string{field}, symptoms: []symptom{symptomAt(Stale, state.ID{Resource: resource}, Detail{Path: ".x"}, resource+field)}}
	}
	all := []sighting{seen("spec.a", "services"), seen("spec.b", "services"), seen("spec.c", "configmaps")}
	for want, updated := range map[int]sets.Set[string]{1: nil, 2: sets.New(anyChild), 3: sets.New(anyChild, "services")} {
		findings, _ := grouping{updated: updated}.findings(all)
		require.Len(t, findings, want)
	}
}

func TestAFixtureThatASpecNamesGetsAPeer(t *testing.T) {
	object := func(kind, name string, spec plan.Object) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: plan.Object{"kind": kind, "metadata": plan.Object{"name": name}, "spec": spec}}
	}
	c := cast{
		fixtures: []*unstructured.Unstructured{object("Secret", "login", nil), object("ConfigMap", "unnamed", nil)},
		subjects: []subject{{Unstructured: object("Widget", "a", plan.Object{"secretName": "login"})}},
	}
	c.addPeers()
	require.Equal(t, map[string][]string{"login": {"login-2"}, "login-2": {"login"}}, c.peers())

	c.fixtures = []*unstructured.Unstructured{object("Secret", "login", nil), object("ConfigMap", "login", nil), object("ConfigMap", "other", nil)}
	c.addPeers()
	require.Equal(t, []string{"login-2"}, slices.Compact(c.peers()["login"]), "the field may refer to either kind")
	require.Len(t, c.fixtures, 5)

	ports := func(port plan.Object) []plan.Value { return []plan.Value{port} }
	c.fixtures = []*unstructured.Unstructured{
		object("Service", "login", plan.Object{"clusterIP": "10.0.0.9", "ports": ports(plan.Object{"port": int64(80), "nodePort": int64(30080)})}),
		object("Secret", "login", nil),
	}
	c.addPeers()
	require.Len(t, c.fixtures, 4)
	require.Equal(t, object("Service", "login-2", plan.Object{"ports": ports(plan.Object{"port": int64(80)})}), c.fixtures[2], "it asks for no address that is taken")
}

func TestASwapInAUnionIsAlsoAChangeOfItsType(t *testing.T) {
	var schema plan.Schema
	require.NoError(t, yaml.Unmarshal([]byte("properties: {spec: {type: object, required: [type], properties: "+
		"{type: {type: string, enum: [Disk, Bucket]}, disk: {type: string}, bucket: {type: string}}}}"), &schema))
	p, err := plan.New(schema, plan.Object{"spec": plan.Object{"type": "Disk", "disk": "a"}}, "spec", plan.Sources{})
	require.NoError(t, err)
	swap := trial{Change: p.Changes[len(p.Changes)-1]}
	require.Equal(t, []string{"spec.disk", "spec.bucket", "spec.type"}, swap.fields())
}
