package plan

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func schemaOf(t *testing.T, spec string) (s Schema) {
	require.NoError(t, yaml.UnmarshalStrict([]byte("{type: object, properties: {spec: "+spec+"}}"), &s))
	return s
}

func docOf(t *testing.T, spec string) Object {
	v, err := parse("{spec: "+spec+"}", Schema{})
	require.NoError(t, err)
	return v.(Object)
}

func text(v Value) string {
	raw, _ := json.Marshal(v)
	return strings.ReplaceAll(string(raw), `"`, "")
}

// lines has for each change its name and its two specs.
func lines(t *testing.T, properties, sample string, from Sources) (all []string) {
	doc := docOf(t, sample)
	p, err := New(schemaOf(t, "{type: object, "+properties+"}"), doc, "spec", from)
	require.NoError(t, err)
	require.Equal(t, docOf(t, sample), doc, "the sample stays as it is")
	for _, c := range p.Changes {
		all = append(all, fmt.Sprintf("%s %s %s", c.Name(), text(c.From["spec"]), text(c.To["spec"])))
	}
	return all
}

func TestEachFieldIsSetChangedRemovedAndSwapped(t *testing.T) {
	require.Equal(t, []string{
		"spec.image/change {image:web:1,on:true} {image:web:2,on:true}",
		"spec.on/change {image:web:1,on:true} {image:web:1,on:false}",
		"spec.on/remove {image:web:1,on:true} {image:web:1}",
		"spec.on/set {image:web:1} {image:web:1,on:true}",
		"spec.tls.port/change {image:web:1,on:true,tls:{port:8081}} {image:web:1,on:true,tls:{port:8082}}",
		"spec.tls/set {image:web:1,on:true} {image:web:1,on:true,tls:{port:8081}}",
		"spec.tls/remove {image:web:1,on:true,tls:{port:8081}} {image:web:1,on:true}",
		"spec.on/swap-tls {image:web:1,on:true} {image:web:1,tls:{port:8081}}",
	}, lines(t, `required: [image], properties: {image: {type: string}, "on": {type: boolean},
		tls: {type: object, required: [port], properties: {port: {type: integer, maximum: 8082}}}}`, `{image: "web:1", "on": true}`, Sources{}))
}

func TestValuesFitTheSchemaAndTheFieldsName(t *testing.T) {
	for _, c := range []struct{ name, schema, current, want string }{
		{"mode", "{type: string, enum: [a, b, c], default: b}", "null", "[a,c]"},
		{"replicas", "{type: integer, default: 1}", "null", "[2,3,0]"},
		{"replicas", "{type: integer, minimum: 1, maximum: 3}", "3", "[2,1]"},
		{"size", "{type: integer, minimum: 100, multipleOf: 50}", "null", "[100,200]"},
		{"enabled", "{type: boolean, default: true}", "null", "[false]"},
		{"scrapeInterval", "{type: string}", "null", "[5m,7m]"},
		{"every", "{type: string, default: 10m}", "null", "[11m,12m]"},
		{"at", "{type: string, format: date-time}", "null", "[2001-01-01T00:00:00Z,2002-01-01T00:00:00Z]"},
		{"kind", `{type: string, description: 'One of "Fast" or "Safe".'}`, "null", "[Fast,Safe]"},
		{"code", `{type: string, pattern: '^[A-Z]{2}-\d+$'}`, "null", "[AA-1,BB-2]"},
		{"memory", `{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: '^\d+[GM]i$'}`, "null", "[1Gi,2Gi]"},
		{"image", "{type: string}", "nginx", "[example.invalid/app]"},
		{"targetNamespace", "{type: string}", "null", "[kube-public,kube-system]"},
		{"password", "{type: string}", "hunter22", "[password-a]"},
		{"args", "{type: array, items: {type: string}, maxItems: 1}", "null", "[[args-a]]"},
		{"args", "{type: array, items: {type: string}}", "[p, q]", "[[p,q,args-a],[p]]"},
		{"ports", "{type: array, items: {type: object, properties: {name: {type: string}, at: {type: integer}}}}", "[{name: web, at: 80}]", "[[{at:80,name:web},{at:80,name:name-a}]]"},
		{"labels", "{type: object, additionalProperties: {type: string}}", "{k: v}", "[{k:v,labels-a:labelsa-a}]"},
		{"limits", "{type: object, properties: {limits: {type: object}, requests: {type: object}}}", "null", "[{limits:{memory:128Mi},requests:{cpu:100m,memory:64Mi}},{requests:{cpu:200m}}]"},
		{"raw", "{type: object, x-kubernetes-preserve-unknown-fields: true}", "null", "null"},
	} {
		values, _ := valuesOf(Path{{key: c.name}}, schemaOf(t, c.schema).Properties["spec"], docOf(t, c.current)["spec"])
		require.Equal(t, c.want, text(values), "%s %s", c.name, c.schema)
	}
}

func TestEachCoreTypeHasTwoValuesOrNone(t *testing.T) {
	for _, core := range coreTypes() {
		s := Schema{Properties: map[string]Schema{}}
		for _, name := range strings.Fields(core.properties) {
			s.Properties[name] = Schema{}
		}
		values, known := coreValues(s)
		require.True(t, known, core.properties)
		require.Len(t, values, len(core.values))
		require.True(t, len(values) == 0 || (values[0] != nil && values[1] != nil && !equal(values[0], values[1])), core.properties)
	}
}

func TestATextIsMadeForAPattern(t *testing.T) {
	for _, pattern := range []string{`^(0|(([0-9]+)y)?(([0-9]+)s)?)$`, `^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`, `^s3://.+/[^/]{3,}$`, `(?i)^(abort|warn)$`} {
		for n := range 2 {
			require.Regexp(t, regexp.MustCompile(pattern), matching(pattern, n))
		}
	}
}

func TestGivenValuesAndOtherSamplesComeBeforeGuesses(t *testing.T) {
	from := Sources{Values: map[string][]string{"spec.db.url": {"007", "a: b"}}, Peers: map[string][]string{"shop": {"office"}}}
	require.Equal(t, []string{
		"spec.db.url/change {db:{url:007},to:[shop]} {db:{url:a: b},to:[shop]}",
		"spec.db/set {to:[shop]} {db:{url:007},to:[shop]}",
		"spec.db/remove {db:{url:007},to:[shop]} {to:[shop]}",
		"spec.to[0]/change {to:[shop]} {to:[office]}",
		"spec.to/change {to:[shop]} {to:[shop,office]}",
	}, lines(t, `required: [to], properties: {to: {type: array, items: {type: string}},
		db: {type: object, required: [url], properties: {url: {type: string}}}}`, `{to: [shop]}`, from))
}

func TestAMemberOfAUnionIsSetWithItsType(t *testing.T) {
	all := lines(t, "required: [type], properties: {type: {type: string, enum: [Mirror, URLRewrite]}, mirror: {type: boolean}, urlRewrite: {type: boolean}}", "{type: Mirror}", Sources{})
	require.Contains(t, all, "spec.urlRewrite/set {type:URLRewrite} {type:URLRewrite,urlRewrite:true}")
	require.Contains(t, all, "spec.mirror/swap-urlRewrite {mirror:true,type:Mirror} {type:URLRewrite,urlRewrite:true}")
}

func TestAFreeFormSpecIsChangedAsTheSampleShowsIt(t *testing.T) {
	all := lines(t, "x-kubernetes-preserve-unknown-fields: true", `{a.b: {c: 1}}`, Sources{})
	require.Contains(t, all, `spec["a.b"].c/change {a.b:{c:1}} {a.b:{c:2}}`)
	require.Contains(t, all, `spec["a.b"]/remove {a.b:{c:1}} {}`)
}

func TestSwapsGrowWithTheFieldsAndNotWithTheirPairs(t *testing.T) {
	var properties []string
	for i := range 100 {
		properties = append(properties, fmt.Sprintf("f%d: {type: string}", i))
	}
	require.Len(t, lines(t, "properties: {"+strings.Join(properties, ", ")+"}", "{}", Sources{}), 400)
}

func TestARefusedSpecIsTriedWithoutEachSibling(t *testing.T) {
	url, sample := Path{{key: "spec"}, {key: "external"}, {key: "url"}}, docOf(t, "{native: {}}")
	tries := func(spec string) string { return text(slices.Collect(Tries(docOf(t, spec), url, sample))) }
	require.Equal(t, "[{spec:{external:{a:1,url:u},native:{}}},{spec:{external:{url:u},native:{}}},{spec:{external:{a:1,url:u}}}]", tries("{native: {}, external: {url: u, a: 1}}"))
	require.Equal(t, "[{spec:{external:{},native:{}}},{spec:{external:{}}},{spec:{native:{}}}]", tries("{native: {}, external: {}}"))
}

func TestALossIsAFieldThatIsPrunedOrRetyped(t *testing.T) {
	const list = "{type: array, items: {type: object, properties: {%s}}}"
	for _, c := range []struct{ old, next, want string }{
		{"{type: object, properties: {a: {type: string}}}", "{type: object, properties: {a: {type: string}, b: {type: string}}}", "[]"},
		{"{type: object, properties: {a: {type: string}}}", "{type: object, x-kubernetes-preserve-unknown-fields: true}", "[]"},
		{"{type: object, properties: {a: {type: string}}}", "{type: object, additionalProperties: {type: string}}", "[]"},
		{"{type: integer}", "{type: number}", "[]"},
		{"{type: integer}", "{x-kubernetes-int-or-string: true}", "[]"},
		{"{x-kubernetes-int-or-string: true}", "{type: integer}", "[{spec changes its type from integer or string to integer}]"},
		{"{type: string}", "{type: object}", "[{spec changes its type from string to object}]"},
		{fmt.Sprintf(list, "a: {type: string}"), fmt.Sprintf(list, ""), "[{spec[0].a is no longer in the schema, so the server prunes it}]"},
		{"{type: object, x-kubernetes-preserve-unknown-fields: true}", "{type: object}", "[{spec.* is no longer in the schema, so the server prunes it}]"},
	} {
		require.Equal(t, c.want, fmt.Sprint(Losses(schemaOf(t, c.old), schemaOf(t, c.next))), "%s to %s", c.old, c.next)
	}
}
