package state

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// play runs a script. Each line is "step", "delete RESOURCE NAME" or "RESOURCE
// NAME FIELDS", with the fields as YAML. $1 and $2 are random values of this run,
// $B1 and $B2 the same in base64, $uid is the UID of the object "a",
// and $now a time.
func play(t *testing.T, script string) Snapshot {
	one, two, uid := "pw"+rand.String(12), string(uuid.NewUUID()), string(uuid.NewUUID())
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	script = strings.NewReplacer("$1", one, "$2", two, "$B1", encode(one), "$B2", encode(two), "$uid", uid,
		"$now", time.Now().Format(time.RFC3339Nano)).Replace(script)
	h := NewHistory(func(obj *unstructured.Unstructured) { delete(obj.Object, "retries") })
	for i, line := range strings.Split(script, ";") {
		words := append(strings.SplitN(strings.TrimSpace(line), " ", 3), "")
		switch words[0] {
		case "step":
			h.BeginStep()
		case "delete":
			require.NoError(t, h.Observe(ID{Resource: words[1], Name: words[2]}, nil))
		default:
			body, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{kind: K, %s}", words[2]))
			require.NoError(t, err)
			var obj unstructured.Unstructured
			require.NoError(t, obj.UnmarshalJSON(body))
			obj.SetResourceVersion(strconv.Itoa(i + 1))
			if obj.SetUID(uuid.NewUUID()); words[1] == "a" {
				require.NoError(t, unstructured.SetNestedField(obj.Object, uid, "metadata", "uid"))
			}
			body, err = obj.MarshalJSON()
			require.NoError(t, err)
			require.NoError(t, h.Observe(ID{Resource: words[0], Name: words[1]}, body))
		}
	}
	return h.Snapshot()
}

func TestOnlyWhatAFaultChangedIsADifference(t *testing.T) {
	const owned = "metadata: {ownerReferences: [{uid: $uid}]}"
	long := strings.Repeat("x", 200)
	for name, c := range map[string]struct{ clean, faulty, want string }{
		"the same":                {"w a x: $1, t: $now, u: $uid; w b-$1; w c-$uid", "w a x: $1, t: $now, u: $uid; w b-$1; w c-$uid", ""},
		"a value":                 {"w a spec: {l: [1, 2]}", "w a spec: {l: [1, 3]}", "w a: .spec.l[1] is 3, want 2"},
		"the end of a long value": {"w a x: " + long + "old", "w a x: " + long + "new", `w a: .x is ...` + long[:60] + `new", want ...` + long[:60] + `old"`},
		"a type":                  {"w a x: 1", `w a x: "1"`, `w a: .x is "1", want 1`},
		"an extra field":          {"w a", "w a m: {k.io/b: c}", `w a: .m["k.io/b"] is "c", want absent`},
		"a missing object":        {"w a; w b-$1", "w a", "w *: is missing"},
		"a second child":          {"w b-$1", "w b-1; w b-2", "w b-2: should not exist"},
		"generated siblings":      {"w $1 x: 1; w $2 x: 2", "w $1 x: 2; w $2 x: 1", ""},
		"the user's mask":         {"w a retries: 0", "w a retries: 1", ""},
		"the user's time":         {"w a at: '2001-01-01T00:00:00Z'", "w a at: '2002-01-01T00:00:00Z'", `w a: .at is "2002-01-01T00:00:00Z", want "2001-01-01T00:00:00Z"`},
		"orders that say nothing": {
			"w a metadata: {finalizers: [p, q]}, conditions: [{type: A}, {type: B}]",
			"w a metadata: {finalizers: [q, p]}, conditions: [{type: B}, {type: A}]", ""},
		"another generation": {"w a metadata: {generation: 1}, observedGeneration: 1", "w a metadata: {generation: 2}, observedGeneration: 2", ""},
		"a stale status": {"w a metadata: {generation: 1}, observedGeneration: 1", "w a metadata: {generation: 2}, observedGeneration: 1",
			"w a: .observedGeneration is <other generation>, want <current generation>"},
		"allocated addresses": {
			"services a spec: {clusterIP: 10.0.0.1, nodePort: 1}; w b url: 10.0.0.1/x",
			"services a spec: {clusterIP: 10.0.0.2, nodePort: 2}; w b url: 10.0.0.2/x", ""},
		"another revision":         {"w a metadata: {annotations: {deployment.kubernetes.io/revision: '2'}}", "w a metadata: {annotations: {deployment.kubernetes.io/revision: '1'}}", ""},
		"a random key":             {"w a m: {$1: x}", "w a m: {$1: x}", ""},
		"a random value is lost":   {"w a x: $1", "w a", "w a: .x is absent, want a random value"},
		"a random value changes":   {"w a x: $1", "w a x: $2; w a x: $1", "w a: .x changed its random value, which it keeps without faults"},
		"it changes across steps":  {"w a x: $2; step", "w a x: $1; step; delete w a; w a x: $2", "w a: .x changed its random value, which it keeps without faults"},
		"it always changes":        {"w a x: $1; step; w a x: $2", "w a x: $1; step; w a x: $2", ""},
		"it is first set later":    {"w a x: $1; step; w a x: $2", "step; w a x: $2", ""},
		"a rotation is lost":       {"w a x: $1; step; w a x: $2", "w a x: $1; step", "w a: .x kept its random value, which changes without faults"},
		"a message after an error": {"w a message: made $1", "w a message: failed; w a message: made $1", ""},
		"a copy differs": {"secrets a data: {k: $B1}; w b x: $1", "secrets a data: {k: $B1}; w b x: $2",
			"w b: .x differs from .data.k of secrets a, which it equals without faults"},
		"a Secret's value":                    {"secrets a data: {k: b2xk}", "secrets a data: {k: bmV3}", "secrets a: .data.k is (a Secret's value), want (a Secret's value)"},
		"a copy of a Secret's value":          {"secrets a data: {k: $B1}; w b", "secrets a data: {k: $B1}; w b url: u/$1", `w b: .url is "u/(a Secret's value)", want absent`},
		"a part of a Secret's value":          {"secrets a stringData: {k: 'db://u:open-sesame@h'}; w b", "secrets a stringData: {k: 'db://u:open-sesame@h'}; w b x: open-sesame", "w b: .x is (a Secret's value), want absent"},
		"a rule that allows all":              {"w a rules: [], limits: {}", "w a rules: [{}]", "w a: .rules[0] is {}, want absent"},
		"garbage as without faults":           {"w a; x b " + owned + "; delete w a", "w a; x c " + owned + "; delete w a", ""},
		"garbage that it should have deleted": {"w a; delete w a", "w a; x b " + owned + "; delete w a", "x b: should not exist"},
		"a child that is no garbage":          {"w a; x b " + owned + "; delete w a", "w a; x b; delete w a", "x b: should not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			expected, err := Learn(play(t, c.clean), play(t, c.clean), "without faults")
			require.NoError(t, err)
			err = expected.Compare(play(t, c.faulty), true)
			if c.want == "" {
				require.NoError(t, err)
				return
			}
			require.EqualError(t, err, "the cluster differs from the runs without faults:\n  "+c.want)
		})
	}
}

func TestRunsWithoutFaultsMustAgreeOnTheObjects(t *testing.T) {
	_, err := Learn(play(t, "w a"), play(t, "w a; w b"), "without faults")
	require.ErrorContains(t, err, "w b: only in the second")
}

// Each line of a script but those of the object "a" has a new UID.
func TestOnlyAnObjectThatIsMadeAgainMoreOftenIsReplaced(t *testing.T) {
	for name, c := range map[string]struct{ clean, faulty, want string }{
		"an update":                 {"w a", "w a; w a x: 1", "[]"},
		"deleted and made again":    {"w b", "w b; delete w b; w b", "[w b]"},
		"with the deletion unseen":  {"w b; step", "w b; step; w b", "[w b]"},
		"as without faults":         {"w b; step; w b", "w b; step; w b", "[]"},
		"once more than that":       {"w b; step; w b", "w b; step; w b; w b", "[w b]"},
		"deleted a step late":       {"w b; delete w b; step; w b", "w b; step; w b", "[]"},
		"made a step late":          {"w b; step", "step; w b", "[]"},
		"in an earlier step":        {"w b; step", "w b; w b; step", "[]"},
		"gone in the end":           {"w b; delete w b", "w b; w b; delete w b", "[]"},
		"under a generated name":    {"w b-$1", "w b-1; delete w b-1; w b-2", "[w b-2]"},
		"a surplus that is deleted": {"w b-$1", "w b-1; w b-2; delete w b-2", "[]"},
	} {
		require.Equal(t, c.want, fmt.Sprint(Replaced(play(t, c.clean), play(t, c.clean), play(t, c.faulty))), name)
	}
}

func TestAStepThatWasCutShortNeedNotLeaveWhatItNeverMade(t *testing.T) {
	const script = "w kept; step; w new"
	expected, err := Learn(play(t, script), play(t, script), "without faults")
	require.NoError(t, err)
	require.NoError(t, expected.Compare(play(t, "step; w new"), false))
	require.ErrorContains(t, expected.Compare(play(t, "step; w new"), true), "w kept: is missing")
	require.ErrorContains(t, expected.Compare(play(t, "w kept; step; delete w kept; w new"), false), "w kept: is missing")
	require.ErrorContains(t, expected.Compare(play(t, "w kept; step"), false), "w new: is missing")
}

func TestAFieldThatChangesAndComesBackHasChanged(t *testing.T) {
	const first = "w a x: 1, v: 1, z: 1"
	before, after := play(t, first), play(t, first+"; step; w a x: 2, z: 1, more: 1; "+first)
	before.objects[0].uid = after.objects[0].uid
	changed, deleted := after.Since(before)
	require.Empty(t, deleted)
	require.Equal(t, []Difference{{Object: ID{Resource: "w", Name: "a"}, Path: ".more", Is: Absent, Want: Absent}}, changed[:1])
	require.Len(t, changed, 3)
}

func TestASuccessorIsTheNewObjectThatIsMostAlike(t *testing.T) {
	before, after := play(t, "w b data: {k: 1}; w c data: {old: 1}"), play(t, "w d data: {k: 2}; w e data: {k: 1}; x f data: {old: 1}")
	for i := range after.objects {
		after.objects[i].created = true
	}
	require.Equal(t, "e", after.Successor(before, ID{Resource: "w", Name: "b"}))
	require.Empty(t, after.Successor(before, ID{Resource: "w", Name: "c"}))
}

func TestAValueOfASpecThatASecretHoldsIsHiddenToo(t *testing.T) {
	scheme.Scheme.AddKnownTypes(schema.GroupVersion{Group: "example.k8s.io", Version: "v1"}, &unstructured.Unstructured{}) // as a test suite does
	h := NewHistory(nil)
	require.NoError(t, h.Observe(ID{Group: "example.k8s.io", Resource: "widgets"}, []byte(`{"kind":"W","metadata":{"resourceVersion":"1"},"spec":{"password":"open/sesame","pin":"4711","image":"web-server"}}`)))
	require.NoError(t, h.Observe(ID{Resource: "secrets"}, []byte(`{"kind":"S","metadata":{"resourceVersion":"2"},"stringData":{"url":"db://4711:open%2fsesame@db"}}`)))
	require.Equal(t, "web-server cannot log in with "+Hidden, h.Secrets().Redact("web-server cannot log in with open/sesame"))
	require.Equal(t, Hidden, h.Secrets().Mask(`"4711"`))
}

func TestASecretsValueIsHiddenInEachEscapedForm(t *testing.T) {
	s := Secrets{}
	s.addValue("open&sesame/42")
	s.addValue("so be it! *")
	s.addValue("only/a+line\n")
	for _, form := range []string{"open&sesame/42", `open\u0026sesame/42`, `open\\u0026sesame/42`, "open%26sesame%2F42", "open&sesame%2F42", "so%20be%20it!%20*", "so+be+it%21+*", "only%2Fa%2Bline"} {
		require.Equal(t, `"db://`+Hidden+`@db"`, s.Mask(`"db://`+form+`@db"`))
	}
}

func TestASecretsValueIsHiddenThoughAnotherOverlapsIt(t *testing.T) {
	s := Secrets{}
	for _, value := range []string{"admin", "admin#open-sesame", "sesame-seeds", "42 per cent", "value"} {
		s.addValue(value)
	}
	for text, want := range map[string]string{
		"db://admin:admin%23open-sesame@db%2Fa": "db://?:?@db%2Fa",
		"-p admin#open-sesame-seeds":            "-p ?",
		"100%42 per cent, admin%23open-sesame":  "100%?, ?",
		"admin %4":                              "? %4",
	} {
		want = strings.ReplaceAll(want, "?", Hidden)
		require.Equal(t, want, s.Mask(text))
		require.Equal(t, want, s.Mask(want))
	}
}

func TestASecretsValueIsHiddenThoughAnAddressOrANamespaceInItIsRewritten(t *testing.T) {
	const dsn = "db://u:open-sesame@10.0.0.1/lane-7"
	const first = "services a spec: {clusterIP: 10.0.0.1}; secrets b stringData: {k: '" + dsn + "'}; w b"
	want, err := Learn(play(t, first), play(t, first), "")
	require.NoError(t, err)
	got := play(t, first+" args: '-v "+dsn+"'").Moved("lane-7", "home", func(string) bool { return false })
	require.Contains(t, want.Differences(got), Difference{Object: ID{Resource: "w", Name: "b"}, Path: ".args", Is: `"-v ` + Hidden + `"`, Want: Absent})
}
