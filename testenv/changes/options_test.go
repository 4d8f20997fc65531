package changes_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
)

func objects(t *testing.T, text string) []client.Object {
	var obj unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte(text), &obj))
	return []client.Object{&obj}
}

func TestAnExemptionHidesEachBugThatItNamesAndNoOther(t *testing.T) {
	t.Parallel()
	opts := quick()
	opts.Values = map[string][]string{"spec.image": {"other: 7"}}
	opts.Exempt = []changes.Exemption{
		{Field: "spec.expose", Object: "services/a", Reason: "clients keep its address"},
		{Field: "spec.note", Reason: "it is for people"},
		{Object: "deployments", Path: ".spec.replicas", Reason: "out of date"},
	}
	report, err := changes.Run(t.Context(), operatorWith(keepsImage, keepsService, disownsSecret), samples(t), opts)
	require.EqualError(t, err, "the exemption object=deployments,path=.spec.replicas matches no finding; correct it or remove it")
	require.Regexp(t, `(?s)^sample leak.*\nspec.image/change stale.* to "other: 7"`, textOf(report.Findings))
	require.Len(t, report.Findings, 2)
	require.Contains(t, textOf(report.Exempted), "exempt: clients keep its address")
	require.Empty(t, report.Hints)
}

func TestEachBugOfTheSampleIsLeftOutWithIt(t *testing.T) {
	t.Parallel()
	opts := quick()
	opts.Skip = only(`^spec.image/change$`)
	report, err := changes.Run(t.Context(), operatorWith(keepsImage, disownsSecret), samples(t), opts)
	require.NoError(t, err)
	requireOne(t, report, "spec.image/change stale")
}

func TestARefusalThatQuotesTheSamplesPasswordHidesIt(t *testing.T) {
	t.Parallel()
	const required = "required: [image, password]"
	opts := quick()
	opts.Skip = only(`^spec.(image|note)/`)
	opts.Server.CRDs = crdWith(t, required, required+"\n              x-kubernetes-validations: [{rule: '!has(self.note)', messageExpression: self.password}]")
	report, err := changes.Run(t.Context(), operatorWith(), samples(t), opts)
	require.NoError(t, err)
	require.Regexp(t, `spec.note/set(?s).*\(a Secret's value\)`, report.Remarks())
	require.NotContains(t, report.Remarks(), "sesame")
}

func TestALimitPicksOneChangeOfEachFieldFirstAndSaysWhatIsLeft(t *testing.T) {
	t.Parallel()
	byCount, byTime := quick(), quick()
	byCount.MaxChanges, byTime.MaxTime = 5, 2500*time.Millisecond
	for _, opts := range []changes.Options{byCount, byTime} {
		names, report, err := changes.Plan(t.Context(), samples(t), opts)
		require.NoError(t, err)
		require.Equal(t, []string{"spec.expose/set", "spec.image/change", "spec.labels/set", "spec.note/set", "spec.password/change"}, names)
		require.Contains(t, report.Remarks(), "10 left out, since they are past the limit: spec.expose/change, spec.expose/remove")
	}
}

func TestEachBugIsMissedWithANoteOnceTheTimeIsOver(t *testing.T) {
	t.Parallel()
	opts := quick()
	opts.MaxTime = time.Nanosecond
	report, err := changes.Run(t.Context(), operatorWith(keepsImage), samples(t), opts)
	require.EqualError(t, err, "none of the changes could be played")
	require.Contains(t, report.Remarks(), "since the time was over: sample, spec.expose/set")
}

func TestEachBugInTheInputHasItsCause(t *testing.T) {
	t.Parallel()
	const widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: "
	for want, c := range map[string]struct {
		operator changes.Operator
		samples  []client.Object
		change   func(*changes.Options)
	}{
		"Gadget a fits no CRD":                           {samples: objects(t, "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a}}")},
		`unknown field "spec.imgae"`:                     {samples: objects(t, widget+"{imgae: web}}")},
		"spec.password: Required value":                  {samples: objects(t, widget+"{image: web}}")},
		"no sample is of a kind that a CRD":              {samples: []client.Object{&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}}}},
		"never reacts to the samples":                    {operator: operatorWith(ignoresWidgets)},
		"does not start.*must keep running":              {operator: func(context.Context, *rest.Config) error { return nil }},
		`values are given for ."spec.imgae".`:            {change: func(o *changes.Options) { o.Values = map[string][]string{"spec.imgae": {"a"}} }},
		"a value of spec.expose: yaml":                   {change: func(o *changes.Options) { o.Values = map[string][]string{"spec.expose": {"{"}} }},
		"type string, and the field of the type boolean": {change: func(o *changes.Options) { o.Values = map[string][]string{"spec.expose": {"banana"}} }},
		"a value of spec.labels: it is empty":            {change: func(o *changes.Options) { o.Values = map[string][]string{"spec.labels": {""}} }},
		"field=spec.note has no reason":                  {change: func(o *changes.Options) { o.Exempt = []changes.Exemption{{Field: "spec.note"}} }},
		"every change is skipped":                        {change: func(o *changes.Options) { o.Skip = only("absent") }},
	} {
		opts := quick()
		if c.change != nil {
			c.change(&opts)
		}
		if c.samples == nil {
			c.samples = samples(t)
		}
		report, err := changes.Run(t.Context(), c.operator, c.samples, opts)
		require.Error(t, err, want)
		require.Regexp(t, want, err.Error())
		require.Empty(t, report.Findings)
	}
}

func TestTheCorpusPrometheusGetsTheSamePlanEachTime(t *testing.T) {
	t.Parallel()
	if os.Getenv("CRD_CORPUS") == "" {
		t.Skip("needs CRD_CORPUS")
	}
	crd := filepath.Join(os.Getenv("CRD_CORPUS"), "prometheus-operator", "v0.93.0", "monitoring.coreos.com_prometheuses.yaml")
	sample := objects(t, "{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: main}, spec: {replicas: 2}}")
	opts := changes.Options{Server: testenv.Options{Embedded: true, CRDs: testenv.Paths(crd)}}
	names, report, err := changes.Plan(t.Context(), sample, opts)
	require.NoError(t, err)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(names))), report.Planned, "each has a name of its own")
	require.Subset(t, names, []string{"spec.replicas/change", "spec.affinity/set", "spec.remoteWrite[0].url/change", "spec.storage.volumeClaimTemplate.spec/set"})
	require.NotContains(t, names, "spec.affinity.nodeAffinity/set")

	again, _, err := changes.Plan(t.Context(), sample, opts)
	require.NoError(t, err)
	require.Equal(t, names, again)
}
