package plan

import (
	"fmt"
	"slices"
	"strings"
)

// coreType is a type of Kubernetes that CRDs embed. Values made field by field
// would mostly be invalid in a child, and tell nothing more.
type coreType struct {
	// properties are some of its own. It has at most so many in all.
	properties string
	most       int
	// values are YAML. There are none if a valid one depends on the rest of the Pod.
	values []string
}

func coreTypes() []coreType {
	two := func(format string, a, b string) []string {
		return []string{fmt.Sprintf(format, a), fmt.Sprintf(format, b)}
	}
	const container = `{name: extra-%[1]s, image: "example.invalid/extra-%[1]s:1"}`
	const claim = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}`
	return []coreType{
		{"limits requests", 3, []string{`{requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}`, `{requests: {cpu: 200m}}`}},
		{"nodeAffinity podAffinity podAntiAffinity", 3, two(
			`{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone-%s, operator: DoesNotExist}]}]}}}`, "a", "b")},
		{"effect operator tolerationSeconds", 5, two(`{key: taint-%s, operator: Exists, effect: NoSchedule}`, "a", "b")},
		{"fsGroup runAsUser sysctls", 20, []string{`{runAsUser: 1001, fsGroup: 1001}`, `{runAsUser: 1002}`}},
		{"allowPrivilegeEscalation capabilities runAsUser", 20, []string{`{runAsUser: 1003, readOnlyRootFilesystem: true}`, `{runAsUser: 1004}`}},
		{"containers restartPolicy hostIPC", 60, two(`{containers: [`+container+`]}`, "a", "b")},
		{"image stdinOnce terminationMessagePath", 40, two(container, "a", "b")},
		{"name emptyDir hostPath", 50, two(`{name: volume-%s, emptyDir: {medium: Memory}}`, "a", "b")},
		{"name mountPath subPath", 10, nil},
		{"name devicePath", 2, nil},
		{"name value valueFrom", 3, two(`{name: VARIABLE_%[1]s, value: value-%[1]s}`, "A", "B")},
		{"configMapRef secretRef prefix", 3, two(`{configMapRef: {name: variables-%s}}`, "a", "b")},
		{"httpGet tcpSocket periodSeconds", 12, two(`{tcpSocket: {port: %s}, periodSeconds: 20}`, "8081", "8082")},
		{"postStart preStop", 3, two(`{preStop: {exec: {command: [stop-%s]}}}`, "a", "b")},
		{"matchLabels matchExpressions", 2, two(`{matchLabels: {selected-%s: "true"}}`, "a", "b")},
		{"maxSkew topologyKey whenUnsatisfiable", 12, two(`{maxSkew: 1, topologyKey: zone-%s, whenUnsatisfiable: ScheduleAnyway}`, "a", "b")},
		{"accessModes resources volumeMode", 12, two(claim, "1Gi", "2Gi")},
		{"key name optional", 3, two(`{name: source-%[1]s, key: key-%[1]s}`, "a", "b")},
		{"nameservers options searches", 3, two(`{searches: [%s.example.invalid]}`, "a", "b")},
		{"containerPort hostPort protocol", 5, two(`{name: extra-%[1]s, containerPort: %[1]s}`, "9081", "9082")},
		{"port nodePort targetPort appProtocol", 6, two(`{name: extra-%[1]s, port: %[1]s}`, "9081", "9082")},
		{"medium sizeLimit", 3, []string{`{medium: Memory}`, `{sizeLimit: 1Gi}`}},
	}
}

// coreValues returns whole values, if s is that of a core type.
func coreValues(s Schema) (values []Value, known bool) {
	for _, t := range coreTypes() {
		lacks := func(name string) bool { _, has := s.Properties[name]; return !has }
		if len(s.Properties) > t.most || slices.ContainsFunc(strings.Fields(t.properties), lacks) {
			continue
		}
		for _, text := range t.values {
			v, _ := parse(text, Schema{}) // A test reads them all.
			values = append(values, v)
		}
		return values, true
	}
	return nil, false
}
