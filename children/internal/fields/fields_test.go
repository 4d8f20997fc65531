package fields_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/children/internal/fields"
)

func entry(manager string, operation metav1.ManagedFieldsOperationType, set string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, APIVersion: "v1", FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(set)}
}

func TestDriftIsAFieldOfTheDocumentThatWeNoLongerOwn(t *testing.T) {
	const tcp, udp = `"k:{\"port\":53,\"protocol\":\"TCP\"}":{".":{},"f:port":{}}`, `"k:{\"port\":53,\"protocol\":\"UDP\"}":{".":{},"f:port":{},"f:protocol":{}}`
	const dns = `{ports: [{port: 53}, {port: 53, protocol: UDP}]}`
	for _, c := range []struct{ doc, owned, want string }{
		{`{kind: K, apiVersion: v1, metadata: {name: a, namespace: b, a: 1}}`, `{"f:metadata":{"f:a":{}},"f:more":{}}`, ""},
		{`{a: {b: 1, c: 2}}`, `{"f:a":{"f:b":{}}}`, ".a.c"},
		{`{a: {b: 1}}`, `{}`, ".a.b"},
		{`{atomic: {b: 1}, args: [x]}`, `{"f:atomic":{},"f:args":{}}`, ""},
		{`{args: [x]}`, `{}`, ".args"},
		{`{emptyDir: {}}`, `{}`, ".emptyDir"},
		{`{env: []}`, `{}`, ""},
		{`{set: [a, b]}`, `{"f:set":{"v:\"a\"":{},"v:\"b\"":{}}}`, ""},
		{`{set: [a, b]}`, `{"f:set":{"v:\"a\"":{}}}`, `.set[="b"]`},
		{dns, `{"f:ports":{` + tcp + `,` + udp + `}}`, ""},
		{dns, `{"f:ports":{` + udp + `}}`, ".ports"},
		{dns, `{"f:ports":{` + tcp + `}}`, `.ports[port=53,protocol="UDP"]`},
		{`{ports: [{port: 53, name: a}]}`, `{"f:ports":{` + tcp + `}}`, `.ports[port=53,protocol="TCP"].name`},
	} {
		var doc map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(c.doc), &doc))
		lost, _ := fields.Entries{entry("us", "Apply", c.owned)}.Drift("us", doc, func() map[string]any { return nil })
		assert.Equal(t, c.want, lost.String(), "%s beside %s", c.doc, c.owned)
	}
}

func TestOnlyAWriterThatCopiedOurMarksLosesWhatItSharesWithUs(t *testing.T) {
	const mark = `"f:metadata":{"f:annotations":{"f:ours":{}}}`
	ours := entry("us", "Apply", `{"f:a":{},`+mark+`}`)
	for name, c := range map[string]struct{ other, want metav1.ManagedFieldsEntry }{
		"a restore":       {entry("restore", "Update", `{"f:a":{},"f:b":{},"f:new":{},`+mark+`}`), entry("restore", "Update", `{"f:b":{}}`)},
		"an earlier user": {entry("kubectl", "Update", `{"f:a":{}}`), entry("kubectl", "Update", `{"f:a":{}}`)},
		"an applier":      {entry("helm", "Apply", `{"f:a":{},`+mark+`}`), entry("helm", "Apply", `{"f:a":{},`+mark+`}`)},
	} {
		got := fields.Entries{ours, c.other}.Unshare("us", "ours", map[string]any{"new": "v"})
		assert.True(t, got.Equal(fields.Entries{ours, c.want}), "%s: %v", name, got)
	}
}

func TestOnlyTheFieldThatCannotStandBesideOursIsInTheWay(t *testing.T) {
	const (
		items = `{"f:spec":{"f:l":{"k:{\"port\":1}":{"f:port":{}},"k:{\"port\":2}":{"f:port":{}},"k:{\"port\":3}":{"f:port":{}}}}}`
		two   = "Forbidden: may not specify more than 1 type"
	)
	parse := func(text string) (doc map[string]any) {
		require.NoError(t, yaml.Unmarshal([]byte("spec: "+text), &doc))
		return doc
	}
	for _, c := range []struct{ field, message, ours, stored, want string }{
		{"spec.s.rolling", "Forbidden", `{s: {type: Recreate}}`, `{s: {type: Rolling, rolling: {}, theirs: 1}}`, ".spec.s.rolling"},
		{"spec.s.rolling", "Forbidden", `{s: {type: Rolling}}`, `{s: {type: Rolling, rolling: {}}}`, ""},
		{"spec.s.rolling", "Invalid value: {}: only allowed for Rolling", `{s: {type: OnDelete}}`, `{s: {type: Rolling, rolling: {}}}`, ".spec.s.rolling"},
		{"spec.Ranges", "Forbidden", `{type: A}`, `{type: B, ranges: [a]}`, ".spec.ranges"},
		{"spec.theirs.field", "Forbidden", `{}`, `{theirs: {field: 1}}`, ""},
		{"spec.l[1].tcp", two, `{l: [{port: 1, tcp: {}}, {port: 2, http: {}}]}`, `{l: [{port: 1, tcp: {}, a: {}}, {port: 2, tcp: {}, a: 1}]}`, ".spec.l[port=2].tcp"},
		{"spec.p.tcp", two, `{p: {tcp: {}}}`, `{p: {http: {}, delay: 1}}`, ".spec.p.http"},
		{"spec.p.tcp", two, `{p: {tcp: {}}}`, `{p: {http: {}, other: {}}}`, ""},
		{"spec.e.from", "Invalid value: \"\": not when `value` is set", `{e: {from: {}}}`, `{e: {value: a, other: b}}`, ".spec.e.value"},
		{"spec", "Invalid value: {min, max, a}: min and max cannot be both set", `{min: 1}`, `{max: 1, a: 1}`, ".spec.max"},
		{"spec.r.requests", "Invalid value: must be below the cpu limit", `{r: {requests: {}}}`, `{r: {limits: {}}}`, ""},
		{"spec.r.requests", "Invalid value: must be below the cpu limit", `{r: {limits: {}}}`, `{r: {requests: {}}}`, ""},
		{"spec.b", "Invalid value: cannot set both resource and service backends", `{b: {service: {}}}`, `{b: {resource: {}}}`, ".spec.b.resource"},
		{"spec.l[2].name", "Duplicate value", `{l: [{port: 1, name: a}]}`, `{l: [{port: 2, name: a}, {port: 3, name: b}]}`, ".spec.l[port=2]"},
		{"spec.l[0].name", "Required value", `{l: [{port: 1, name: a}]}`, `{l: [{port: 2}, {port: 3, name: b}]}`, ".spec.l[port=2]"},
	} {
		cause := metav1.StatusCause{Field: c.field, Message: c.message, Type: map[string]metav1.CauseType{
			"Forbidden": metav1.CauseTypeForbidden, "Duplicate value": metav1.CauseTypeFieldValueDuplicate, "Required value": metav1.CauseTypeFieldValueRequired,
		}[c.message]}
		var got string
		if found := (fields.Entries{entry("other", "Update", items)}).InTheWay([]metav1.StatusCause{cause}, parse(c.ours), parse(c.stored)); found != nil {
			got = found.String()
		}
		assert.Equal(t, c.want, got, "%s beside %s", c.ours, c.stored)
	}
}
