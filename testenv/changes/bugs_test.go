package changes_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/changes"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func TestEachBugIsOneFindingThatSaysWhereItIs(t *testing.T) {
	t.Parallel()
	shows := map[trait][]string{
		keepsImage: {"spec.image/change stale: after the change\n", `change: spec.image from "web:1" to "web:2"`,
			`deployments default/a: .spec.template.spec.containers[0].image is "web:1", want "web:2"`},
		neverUpdates:       {"spec.image/change stale", "also in: spec.labels"},
		mergesLabels:       {"deployments default/a: .metadata.labels.labels-", "left-over", "want absent"},
		keepsService:       {"spec.expose/set left-over: after the change is reverted", "services default/a: is present, want absent", "spec.expose/remove"},
		exposesOnlyAtFirst: {"spec.expose/set missing", "change: spec.expose from absent to true", "services default/a: is absent, want present"},
		keepsPassword: {"spec.password/change stale", "change: spec.password from (a Secret's value) to (a Secret's value)",
			"secrets default/a: .data.dsn is (a Secret's value), want (a Secret's value)"},
		selectsByLabels: {"refused: after the change", "deployments default/a: the server refuses to update it", "field is immutable"},
		panicsOnASwap:   {"spec.labels/swap-note crash", "the operator panicked: assignment to entry in nil map"},
		spins:           {"spec.expose/set crash", "never comes to rest"},
		disownsSecret:   {"sample leak: after the samples are deleted", "secrets default/a: is still there"},
		keepsFinalizer:  {"sample leak", `widgets default/a: is still there, held by the finalizer "example.com/cleanup"`},
		ignoresServices: {"spec.expose/set not-restored: after someone deletes services default/a", "does not come back"},
	}
	// Bugs share an operator, which shows that none hides another or is taken for it.
	for _, bugs := range [][]trait{
		{keepsImage, mergesLabels, keepsService, disownsSecret},
		{exposesOnlyAtFirst, keepsPassword, selectsByLabels, ignoresServices},
		{neverUpdates, keepsFinalizer},
		{panicsOnASwap, spins},
	} {
		t.Run(string(bugs[0]), func(t *testing.T) {
			t.Parallel()
			opts := quick()
			if bugs[0] == panicsOnASwap { // Each change of a wave that crashes is played again.
				opts.Skip = only(`^spec.image/|^spec.expose/set|^spec.labels/swap-note`)
			}
			report, err := changes.Run(t.Context(), operatorWith(bugs...), samples(t), opts)
			require.NoError(t, err)
			require.Empty(t, report.LeftOut, "it goes on after a finding")
			require.Len(t, report.Findings, len(bugs), textOf(report.Findings))
			require.NotContains(t, fmt.Sprintf("%#v", report), "sesame")
			for _, bug := range bugs {
				i := slices.IndexFunc(report.Findings, func(f changes.Finding) bool { return strings.Contains(f.Change+" "+f.String(), shows[bug][0]) })
				require.NotEqual(t, -1, i, "%s is not among\n%s", bug, textOf(report.Findings))
				requireOne(t, changes.Report{Findings: report.Findings[i : i+1]}, shows[bug]...)
			}
		})
	}
}

func TestTheTwinOfEachBugHasOnlyAHint(t *testing.T) {
	t.Parallel()
	opts := quick()
	opts.Server.Controllers = testenv.AllControllers
	var progress []string
	opts.Progress = func(line string) { progress = append(progress, line) }
	shared := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "shared"}}
	report, err := changes.Run(t.Context(), operatorWith(), append(samples(t), shared), opts)
	require.NoError(t, err)
	require.Empty(t, textOf(report.Findings))
	require.Equal(t, "findings: 0, exempt: 0, changes played: 15 of 15", report.String())
	require.Len(t, report.Hints, 1)
	require.Equal(t, []changes.Detail{{Path: "spec.note", Message: "changes nothing"}}, report.Hints[0].Details)
	require.Regexp(t, `^planned 15 changes.*\nchanges are played many at a time.*\nplayed \d+ of 15 changes`, strings.Join(progress, "\n"))
	require.NotContains(t, strings.Join(progress, "\n"), "confirming", "a false alarm costs time")
}

func TestEachBugThatPanicsShowsItsFrame(t *testing.T) {
	t.Parallel()
	onApp := faults.Manager(newScheme(), func(_ context.Context, mgr ctrl.Manager) error {
		a, err := app.New(mgr, app.Hooks[*Widget]{Apply: func(_ context.Context, w *Widget) (app.Result, error) {
			if w.Spec.Note != "" {
				w.Spec.Labels["note"] = w.Spec.Note
			}
			return app.Result{}, nil
		}, Report: func(w *Widget, _ app.Outcome) { w.Status.ObservedGeneration = w.Generation }}, app.Options{})
		if err != nil {
			return err
		}
		return a.Builder().Complete(a)
	})
	for name, operator := range map[string]changes.Operator{
		"a program that exits":    programWith(panicsOnASwap, exitsOnPanic),
		"a program that recovers": programWith(panicsOnASwap),
		"a hook of an app":        onApp,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := quick()
			opts.Skip = only(`^spec.image/|^spec.labels/swap-note`)
			report, err := changes.Run(t.Context(), operator, samples(t), opts)
			require.NoError(t, err)
			requireOne(t, report, "spec.labels/swap-note crash", "the operator panicked: assignment to entry in nil map\n", "_test.go:")
			require.Equal(t, 2, report.Played)
		})
	}
}

func TestEachBugThatNoSingleChangeShowsIsFound(t *testing.T) {
	t.Parallel()
	for bug, c := range map[trait]struct{ plays, shows, err string }{
		panicsAtOnce:    {`^sample`, "sample crash: when the samples are created", "the operator crashes on the samples, so no change was played"},
		panicsInACrowd:  {`^spec.image/`, "the operator panicked: no room for it", "<nil>"},
		ignoresItsClaim: {`^sample`, "not-restored: after someone deletes persistentvolumeclaims default/a", "<nil>"},
	} {
		t.Run(string(bug), func(t *testing.T) {
			t.Parallel()
			opts := quick()
			opts.Skip, opts.Server.Controllers = only(c.plays), testenv.AllControllers // A Pod holds the claim.
			report, err := changes.Run(t.Context(), operatorWith(bug), samples(t), opts)
			require.Equal(t, c.err, fmt.Sprint(err))
			requireOne(t, report, c.shows)
		})
	}
}

// erratic makes one more Job each time that it meets a note.
type erratic struct {
	client.Client
	notes *atomic.Int32
}

func (e erratic) Reconcile(ctx context.Context, w *Widget) (_ ctrl.Result, err error) {
	children := int32(1)
	if w.Spec.Note != "" {
		children += e.notes.Add(1)
	}
	for i := range children {
		child := &batchv1.Job{ObjectMeta: named(w, fmt.Sprint("-", i))}
		child.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "work", Image: w.Spec.Image}}}
		err = errors.Join(err, ctrl.SetControllerReference(w, child, e.Scheme()), client.IgnoreAlreadyExists(e.Create(ctx, child)))
	}
	return ctrl.Result{}, err
}

func TestEachBugThatGivesOneSpecOtherChildrenIsCouldNotTell(t *testing.T) {
	t.Parallel()
	var notes atomic.Int32
	operator := faults.Manager(newScheme(), func(_ context.Context, mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(&Widget{}).Complete(reconcile.AsReconciler(mgr.GetClient(), erratic{mgr.GetClient(), &notes}))
	})
	opts := quick()
	opts.Skip = only(`^spec.note/change`)
	report, err := changes.Run(t.Context(), operator, samples(t), opts)
	require.ErrorContains(t, err, "spec.note/change")
	require.ErrorContains(t, err, "of new objects with the same spec")
	require.Empty(t, textOf(report.Findings))
}

func TestEachBugOfAnOperatorOfAnotherStyleIsFoundWithNoFalseAlarm(t *testing.T) {
	t.Parallel()
	for style, manner := range map[trait]string{polls: "on a timer", throttled: "many at a time", hashesNames: "a server to itself", ownsARole: "a server to itself", fillsNote: "many at a time"} {
		t.Run(string(style), func(t *testing.T) {
			t.Parallel()
			opts := quick()
			opts.Skip = only(`^sample|^spec.image/|^spec.expose/set`)
			switch style {
			case polls:
				opts.Patience = 1200 * time.Millisecond
			case throttled:
				opts.Quiet = 0
			}
			var progress strings.Builder
			opts.Progress = func(line string) { progress.WriteString(line + "\n") }
			report, err := changes.Run(t.Context(), operatorWith(style, keepsImage), samples(t), opts)
			require.NoError(t, err)
			requireOne(t, report, "spec.image/change stale")
			require.Empty(t, report.Findings[0].Also)
			require.Len(t, report.Findings[0].Details, 1)
			require.Contains(t, progress.String(), manner)
		})
	}
}

func TestEachBugBehindAHashOfTheNamespaceIsFoundThoughTheSampleHasNone(t *testing.T) {
	t.Parallel()
	opts := quick()
	opts.Skip = only(`^spec.note/change`)
	report, err := changes.Run(t.Context(), operatorWith(keepsChecksum), samples(t), opts)
	require.NoError(t, err)
	requireOne(t, report, "spec.note/change stale", ".metadata.annotations.checksum")
}

// admitter defaults the labels from the image. It forbids a note, exposing a Widget later, and deleting one with the second image.
type admitter struct{}

func (admitter) Default(_ context.Context, w *Widget) error {
	if w.Spec.Labels == nil {
		w.Spec.Labels = map[string]string{"image": strings.ReplaceAll(w.Spec.Image, ":", "-")}
	}
	return nil
}

func (admitter) ValidateCreate(_ context.Context, w *Widget) (admission.Warnings, error) {
	if w.Spec.Note != "" {
		return nil, errors.New("notes are over")
	}
	return nil, nil
}

func (admitter) ValidateUpdate(_ context.Context, old, w *Widget) (admission.Warnings, error) {
	if w.Spec.Expose && !old.Spec.Expose {
		return nil, errors.New("too late to expose it")
	}
	return nil, nil
}

func (admitter) ValidateDelete(_ context.Context, w *Widget) (admission.Warnings, error) {
	if w.Spec.Image == "web:2" {
		return nil, errors.New("it is protected")
	}
	return nil, nil
}

func TestEachBugBehindWebhooksIsFoundAndWhatTheyRefuseIsLeftOut(t *testing.T) {
	t.Parallel()
	opts := quick()
	opts.Skip = only(`^sample|^spec.image/|^spec.(expose|note)/set`)
	opts.Server.Webhooks = testenv.Paths("testdata/webhooks.yaml")
	opts.ServeWebhooks = func(mgr ctrl.Manager) error {
		mgr.GetWebhookServer().Register("/deny", &admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
			byGarbageCollector := strings.Contains(string(req.Options.Raw), "preconditions")
			return admission.ValidationResponse(byGarbageCollector, "it has data")
		})})
		return ctrl.NewWebhookManagedBy(mgr, &Widget{}).WithDefaulter(admitter{}).WithValidator(admitter{}).Complete()
	}
	report, err := changes.Run(t.Context(), operatorWith(keepsImage), samples(t), opts)
	require.NoError(t, err)
	requireOne(t, report, "spec.image/change stale")
	require.Len(t, report.Findings[0].Details, 1, "the defaulted labels follow the image")
	require.Regexp(t, `(?s)refuses the spec: spec.note/set.*notes are over.*refuses the update: spec.expose/set.*too late`, report.Remarks())
	require.Regexp(t, `the end of spec.image/change the server refuses the deletion [^}]*it is protected`, fmt.Sprint(report.LeftOut))
	require.Regexp(t, `sample without one of its secrets the server refuses the deletion [^}]*it has data`, fmt.Sprint(report.LeftOut))
	require.Equal(t, 1, report.Played)
}
