package changes_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
)

// crdWith returns the CRD with pairs of texts replaced.
func crdWith(t *testing.T, oldNew ...string) *testenv.Manifests {
	text, err := os.ReadFile("testdata/config/crd/widgets.yaml")
	require.NoError(t, err)
	return testenv.FS(fstest.MapFS{"crd.yaml": {Data: []byte(strings.NewReplacer(oldNew...).Replace(string(text)))}})
}

func newFields() []string {
	return []string{"note: {type: string}", "note: {type: string}\n                zone: {type: string}\n                tier: {type: string, default: gold}", "turns: {type: integer}", "turns: {type: integer}\n                phase: {type: string}"}
}

func runUpgrade(t *testing.T, old, next changes.Operator, crd []string, exempt ...changes.Exemption) (changes.Report, error) {
	opts := quick()
	upgrade := changes.Upgrade{Old: old, New: next, OldCRDs: opts.Server.CRDs}
	database := metav1.ObjectMeta{Name: "a-data", Labels: map[string]string{"app": "database"}}
	pod := corev1.PodSpec{Containers: []corev1.Container{{Name: "database", Image: "database:1"}}}
	set := &appsv1.StatefulSet{ObjectMeta: database, Spec: appsv1.StatefulSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: database.Labels}, Template: corev1.PodTemplateSpec{ObjectMeta: database, Spec: pod},
		UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
	}}
	opts.Setup = func(ctx context.Context, cfg *rest.Config) error { // as if the StatefulSet had made them
		core := kubernetes.NewForConfigOrDie(cfg).CoreV1()
		_, claimErr := core.PersistentVolumeClaims("default").Create(ctx, newClaim(database), metav1.CreateOptions{})
		_, podErr := core.Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: database, Spec: pod}, metav1.CreateOptions{})
		return errors.Join(claimErr, podErr)
	}
	opts.Server.CRDs, opts.Exempt = crdWith(t, crd...), exempt
	return changes.RunUpgrade(t.Context(), upgrade, append(samples(t), set), opts)
}

func TestEachBugOfAnUpgradeIsOneFinding(t *testing.T) {
	t.Parallel()
	const lossyVersion = "  versions:\n    - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true, " +
		"properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {zone: {type: string}}}}}}}\n"
	for name, c := range map[string]struct {
		old, next trait
		crd, want []string
	}{
		"restart":          {next: addsAVariable, want: []string{"restart: in the upgrade", `deployments default/a: .spec.template.spec.containers[0].env[0].name changes from absent to "RELEASE"`}},
		"replaced":         {next: renamesSecret, want: []string{"replaced", "secrets default/a: is replaced by a-auth"}},
		"regenerated":      {next: lengthensToken, want: []string{"regenerated", "secrets default/a: .data.token gets another value"}},
		"refused":          {next: narrowsSelector, want: []string{"refused: after the upgrade", "deployments default/a", "field is immutable"}},
		"unlike fresh":     {next: marksNewChildren, want: []string{"missing", "deployments default/a: .spec.minReadySeconds is absent, want 5"}},
		"claim deleted":    {next: deletesClaim, want: []string{"replaced", "persistentvolumeclaims default/a-data: is deleted"}},
		"pod deleted":      {next: deletesPod, want: []string{"restart: in the upgrade", "pods default/a-data: is deleted"}},
		"crash":            {next: panicsAtOnce, want: []string{"crash: after the upgrade", "the operator panicked: no room for it"}},
		"old CRD back":     {old: installsItsCRD, crd: newFields(), want: []string{"erased", "widgets.example.com: .spec.zone", "puts its own CRD back"}},
		"sample refused":   {crd: []string{"required: [image,", "required: [note, image,"}, want: []string{"refused: in a new installation", "spec.note: Required value"}},
		"password refused": {crd: []string{"password: {type: string}", "password: {type: string, pattern: '^[0-9]+$'}"}, want: []string{"refused: in a new installation", "spec.password: Invalid value"}},
		"erased":           {old: updatesWhole, crd: newFields(), want: []string{"erased", `widgets default/a: .spec.zone is absent, want "zone-a"`}},
		"dropped field":    {crd: []string{"note: {type: string}", ""}, want: []string{"data-loss", "widgets.example.com: .spec.note is no longer in the schema"}},
		"lossy version":    {crd: []string{"  versions:\n", lossyVersion, "      storage: true", "      storage: false"}, want: []string{"data-loss", "would erase a new field"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report, err := runUpgrade(t, operatorWith(c.old), operatorWith(c.next), c.crd)
			require.NoError(t, err)
			requireOne(t, report, c.want...)
		})
	}
}

func TestEachBugOfAMigrationThatDropsAFieldOfTheSpecIsFound(t *testing.T) {
	t.Parallel()
	migrating := func(ctx context.Context, cfg *rest.Config) error {
		c, err := client.New(cfg, client.Options{Scheme: newScheme()})
		if err != nil {
			return err
		}
		old := &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}}
		if err := c.Patch(ctx, old, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"note":null}}`))); client.IgnoreNotFound(err) != nil {
			return err
		}
		return operatorWith()(ctx, cfg)
	}
	sample := objects(t, "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {image: web, password: open-sesame, note: daily}}")
	report, err := changes.RunUpgrade(t.Context(), changes.Upgrade{Old: operatorWith(), New: migrating}, sample, quick())
	require.NoError(t, err)
	requireOne(t, report, `widgets default/a: .spec.note is absent, want "daily"`)
}

func TestAnUpgradeThatOnlyAddsFieldsAndChangesAnOnDeleteTemplateHasNoFinding(t *testing.T) {
	t.Parallel()
	report, err := runUpgrade(t, operatorWith(), operatorWith(upgradesDatabase), newFields())
	require.NoError(t, err)
	require.Equal(t, changes.Report{}, report)
}

func TestEachBugOfTheOldReleaseIsCouldNotTell(t *testing.T) {
	t.Parallel()
	report, err := runUpgrade(t, operatorWith(ignoresWidgets), operatorWith(), nil)
	require.ErrorContains(t, err, "never reacts to the samples")
	require.Empty(t, report.Findings)
}

func TestEachBugOfAnUpgradeCanBeAcceptedAndHidesNoOther(t *testing.T) {
	t.Parallel()
	restart := changes.Exemption{Kind: changes.Restart, Object: "deployments/a", Reason: "announced"}
	report, err := runUpgrade(t, programWith(), programWith(addsAVariable, lengthensToken), nil, restart, changes.Exemption{Kind: changes.Erased, Reason: "out of date"})
	require.EqualError(t, err, "the exemption kind=erased matches no finding; correct it or remove it")
	requireOne(t, report, "regenerated")
	require.Len(t, report.Exempted, 1)
	require.Equal(t, "announced", report.Exempted[0].Reason)
}
