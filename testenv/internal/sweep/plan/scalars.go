package plan

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// scalars returns valid values other than the current one and the default: every
// one of an enum, and otherwise the two that the operator most likely takes.
func scalars(path Path, s Schema, current Value) (values []Value) {
	if current == nil {
		current = decoded(s.Default)
	}
	limit, candidates := 2, guesses(path, s, current)
	if len(s.Enum) > 0 {
		limit, candidates = len(s.Enum), nil
		for _, choice := range s.Enum {
			candidates = append(candidates, decoded(&choice))
		}
	}
	if counts(path) && s.Type == "integer" { // A zero is easily taken for no value.
		limit, candidates = limit+1, slices.Insert(candidates, min(len(candidates), 2), Value(int64(0)))
	}
	var rules spec.Schema
	if raw, err := json.Marshal(s); err != nil || rules.UnmarshalJSON(raw) != nil {
		return nil
	}
	for _, v := range candidates {
		known := equal(v, current) || slices.ContainsFunc(values, func(w Value) bool { return equal(v, w) })
		if len(values) < limit && v != nil && v != "" && !known && validate.AgainstSchema(&rules, v, strfmt.Default) == nil {
			values = append(values, v)
		}
	}
	return values
}

// guesses come in the order of their promise. The schema has the last word on each.
func guesses(path Path, s Schema, current Value) []Value {
	switch {
	case s.Type == "boolean":
		return []Value{true, false}
	case s.Type == "string":
		return each(texts(path, s, current))
	case s.XIntOrString && s.Pattern != "":
		return slices.Concat(each(texts(path, s, current)), each(numbers(path, s, current)))
	case s.XIntOrString, s.Type == "integer":
		return each(numbers(path, s, current))
	case s.Type == "number":
		return append(each(numbers(path, s, current)), 0.5, 0.25)
	}
	return nil
}

func numbers(path Path, s Schema, current Value) (all []int64) {
	if n, ok := current.(int64); ok {
		all = append(all, n+1, n+2)
	}
	switch name := word(path); {
	case strings.HasSuffix(name, "nodeport"):
		all = append(all, 30080, 30081)
	case strings.HasSuffix(name, "port"), strings.HasSuffix(name, "ports"):
		all = append(all, 8081, 8082)
	case strings.HasSuffix(name, "seconds"):
		all = append(all, 60, 90)
	}
	all = append(all, 2, 3)
	for _, bound := range []*float64{s.Minimum, s.MultipleOf} {
		if bound != nil {
			all = append(all, int64(*bound), int64(*bound)+1, 2*int64(*bound))
		}
	}
	if s.Maximum != nil {
		all = append(all, int64(*s.Maximum), int64(*s.Maximum)-1)
	}
	return all
}

func texts(path Path, s Schema, current Value) (all []string) {
	name := word(path)
	// The sample shows the format best. But a near copy of a password must not get into a report.
	text, _ := current.(string)
	if strings.HasSuffix(name, "image") && text != "" && (!matches(`:[^/]*$`, text) || strings.HasSuffix(text, ":latest")) {
		all = append(all, "example.invalid/app") // With another tag the server would default the pull policy otherwise.
	}
	if s.Format == "" && !matches(`password|token|secret$|key$|credential`, name) {
		if m := regexp.MustCompile(`^(.*?)(\d{1,9})(\D*)$`).FindStringSubmatch(text); m != nil {
			n, _ := strconv.Atoi(m[2])
			all = append(all, m[1]+strconv.Itoa(n+1)+m[3], m[1]+strconv.Itoa(n+2)+m[3])
		}
	}
	for _, row := range textsByName() {
		if matches(row[0], name) || matches(row[0], s.Format) {
			all = append(all, row[1:]...)
		}
	}
	if matches(`(?i)one of|values|options|e\.g\.|example|such as|either`, s.Description) {
		for _, m := range regexp.MustCompile("[\"'`]([\\w./:-]+)[\"'`]").FindAllStringSubmatch(s.Description, -1) {
			all = append(all, m[1])
		}
	}
	all = append(all, name+"-a", name+"-b", "aa", "bb", "1Gi", "2Gi", "30s", "45s")
	if s.MinLength != nil && *s.MinLength < 1<<10 {
		all = append(all, strings.Repeat("a", int(*s.MinLength)), strings.Repeat("b", int(*s.MinLength)))
	}
	return append(all, matching(s.Pattern, 0), matching(s.Pattern, 1))
}

// textsByName has a pattern for a field's name or format, and then its values.
// Hosts and addresses are those that are set aside for documentation.
func textsByName() [][]string {
	return [][]string{
		{`namespaces?$`, "kube-public", "kube-system"}, // These exist.
		{`pullpolicy$`, "Always", "Never"},
		{`restartpolicy$`, "OnFailure", "Never"},
		{`dnspolicy$`, "Default", "ClusterFirstWithHostNet"},
		{`servicetype$`, "NodePort", "LoadBalancer"},
		{`accessmodes?$`, "ReadWriteOnce", "ReadWriteMany"},
		{`protocol$`, "UDP", "SCTP"},
		{`image$`, "example.invalid/app:1.1.0", "example.invalid/app:1.2.0"},
		{`repository$|registry$`, "example.invalid/a", "example.invalid/b"},
		{`version$|tag$`, "v1.1.0", "v1.2.0", "1.1.0", "1.2.0"},
		{`urls?$|^uri$|endpoints?$`, "https://a.example.invalid", "https://b.example.invalid"},
		{`hosts?$|hostnames?$|domains?$|dnsnames?$|servername$`, "a.example.invalid", "b.example.invalid"},
		{`cidrs?$|ranges$`, "192.0.2.0/24", "198.51.100.0/24"},
		{`^ips?$|^ipv4$|(cluster|external|balancer|host|pod)ips?$`, "192.0.2.1", "192.0.2.2"},
		{`^ipv6$`, "2001:db8::1", "2001:db8::2"},
		{`email$`, "a@example.invalid", "b@example.invalid"},
		{`paths?$|dir$|directory$|file$`, "/srv/a", "/srv/b"},
		{`timeout$|interval$|period$|duration$|ttl$|delay$|retention$`, "5m", "7m"},
		{`schedule$|cron$`, "0 1 * * *", "0 2 * * *"},
		{`timezone$`, "Etc/UTC", "Europe/Paris"},
		{`cpu$`, "100m", "200m"},
		{`size$|memory$|storage$|capacity$`, "1Gi", "2Gi"},
		{`loglevel$`, "debug", "warn"},
		{`^datetime$|^date-time$`, "2001-01-01T00:00:00Z", "2002-01-01T00:00:00Z"},
		{`^date$`, "2001-01-01", "2002-01-01"},
		{`^byte$`, "b25l", "dHdv"},
		{`^uuid$`, "00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"},
	}
}

// word is the name of the field in lower case, fit for the name of an object.
func word(path Path) string {
	for path.last().item {
		path = path[:len(path)-1]
	}
	name := regexp.MustCompile(`[^a-z0-9]`).ReplaceAllString(strings.ToLower(path.last().key), "")
	if name == "" {
		return "value"
	}
	return name[max(0, len(name)-40):]
}

func counts(path Path) bool { return strings.HasSuffix(word(path), "replicas") }

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

func decoded(raw *apiextensionsv1.JSON) (v Value) {
	if raw != nil {
		_ = json.Unmarshal(raw.Raw, &v) // The server has read it.
	}
	return v
}

func each[T Value](typed []T) (values []Value) {
	for _, v := range typed {
		values = append(values, v)
	}
	return values
}
