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
		lost := fields.Entries{entry("us", "Apply", c.owned)}.Drift("us", doc, func() map[string]any { return nil })
		assert.Equal(t, c.want, lost.String(), "%s beside %s", c.doc, c.owned)
	}
}

func TestAClaimTakesOurOldFieldsAndLeavesThoseOfOthers(t *testing.T) {
	ours, applier := entry("us", "Apply", `{"f:a":{}}`), entry("helm", "Apply", `{"f:a":{}}`)
	restore := entry("restore", "Update", `{"f:a":{},"f:b":{}}`)
	for name, c := range map[string]struct {
		have, want fields.Entries // nil if it stays as it is
		exclusive  bool
	}{
		"nothing to claim":  {have: fields.Entries{ours, applier, entry("kubectl", "Update", `{"f:b":{}}`)}, exclusive: true},
		"no entries":        {exclusive: true},
		"shared, and left":  {have: fields.Entries{ours, restore}},
		"shared, and taken": {fields.Entries{ours, restore}, fields.Entries{ours, entry("restore", "Update", `{"f:b":{}}`)}, true},
		"wholly shared":     {fields.Entries{ours, entry("restore", "Update", `{"f:a":{}}`)}, fields.Entries{ours}, true},
		"a former manager":  {have: fields.Entries{entry("old", "Update", `{"f:a":{}}`)}, want: fields.Entries{ours}},
	} {
		got, differ, err := c.have.Claim("us", []string{"us", "old"}, c.exclusive)
		require.NoError(t, err)
		if assert.Equal(t, c.want != nil, differ, name) && differ {
			assert.Equal(t, c.want, got, name)
		}
	}
}
