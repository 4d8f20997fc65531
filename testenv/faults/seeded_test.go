package faults

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func claim(labels map[string]string) *corev1.PersistentVolumeClaim {
	c := &corev1.PersistentVolumeClaim{ObjectMeta: named("a"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	c.Labels = labels
	return c
}

// replacesItsClaim takes every failed update for a change to an immutable field.
func (r reconciler) replacesItsClaim(ctx context.Context, key client.ObjectKey) error {
	w, stored := &Widget{}, claim(nil)
	if err := r.Get(ctx, key, w); err != nil {
		return client.IgnoreNotFound(err)
	}
	err := r.live.Get(ctx, key, stored)
	if apierrors.IsNotFound(err) {
		return r.Create(ctx, claim(w.Labels))
	}
	if err != nil || stored.Labels["tier"] == w.Labels["tier"] {
		return err
	}
	stored.Labels = w.Labels
	if err = r.Update(ctx, stored); err != nil && !r.fixed {
		return errors.Join(err, r.deleteClaim(ctx, stored))
	}
	return err
}

// deleteClaim also removes kube-apiserver's finalizer, for which there is no controller here.
func (r reconciler) deleteClaim(ctx context.Context, c *corev1.PersistentVolumeClaim) error {
	release := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	return errors.Join(r.Patch(ctx, c, release), r.Delete(ctx, c))
}

// takesAnErrorForAbsent makes a password unless it could read one.
func (r reconciler) takesAnErrorForAbsent(ctx context.Context, key client.ObjectKey) error {
	secret := &corev1.Secret{ObjectMeta: named("a")}
	err := r.live.Get(ctx, key, secret)
	if err == nil || (r.fixed && !apierrors.IsNotFound(err)) {
		return err
	}
	secret.Data = map[string][]byte{"password": []byte("hunter2-" + rand.String(16))}
	if err = r.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
		return r.Update(ctx, secret)
	}
	return err
}

// cleansUpByName deletes the child on the word of its cache.
func (r reconciler) cleansUpByName(ctx context.Context, key client.ObjectKey) error {
	w, child := &Widget{}, &corev1.Secret{ObjectMeta: named("a")}
	if err := r.Get(ctx, key, w); err != nil {
		return client.IgnoreNotFound(err)
	}
	err := r.live.Get(ctx, key, child)
	exists := err == nil
	remove := func() error { return r.Delete(ctx, child) }
	switch {
	case client.IgnoreNotFound(err) != nil:
		return err
	case w.DeletionTimestamp == nil && exists:
		return nil
	case w.DeletionTimestamp == nil:
		return inOrder(true, func() error { return r.addFinalizer(ctx, w) }, func() error {
			return r.ifCurrent(ctx, w, func() error { return r.Create(ctx, child) })
		})
	case exists && r.fixed:
		err = r.ifCurrent(ctx, w, remove)
	case exists:
		err = remove()
	}
	if exists && err != nil {
		return err
	}
	return r.removeFinalizer(ctx, w)
}

// forgetsItsMigration deletes the Job before it has recorded that it ran.
func (r reconciler) forgetsItsMigration(ctx context.Context, key client.ObjectKey) error {
	w, migration := &Widget{}, &batchv1.Job{ObjectMeta: named("a")}
	if err := r.live.Get(ctx, key, w); err != nil {
		return client.IgnoreNotFound(err)
	}
	if w.Status.ID != "" {
		if err := r.live.Get(ctx, key, migration); err != nil {
			return client.IgnoreNotFound(err)
		}
		return r.Delete(ctx, migration, client.PropagationPolicy("Background"))
	}
	migration.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "a", Image: "a"}}}
	if err := r.Create(ctx, migration); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	if !r.fixed {
		if err := r.Delete(ctx, migration, client.PropagationPolicy("Background")); err != nil {
			return err
		}
	}
	w.Status.ID = "migrated"
	return r.Status().Update(ctx, w)
}

func atMostOneMigration(c client.Client) func(context.Context) error {
	ran := sets.New[types.UID]()
	return func(ctx context.Context) error {
		var jobs batchv1.JobList
		err := c.List(ctx, &jobs)
		for _, job := range jobs.Items {
			ran.Insert(job.UID)
		}
		if len(ran) > 1 {
			return fmt.Errorf("%d migrations ran", len(ran))
		}
		return err
	}
}

func (w world) relabel(ctx context.Context) error {
	return w.Patch(ctx, &Widget{ObjectMeta: named("a")}, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"tier":"gold"}}}`)))
}

func createAndRelabel(w world) []Step {
	return []Step{{Name: "create", Do: w.create}, {Name: "relabel", Do: w.relabel}}
}

// edited returns a scenario with a change.
func edited(scenario func(Cluster) Scenario, edit func(Cluster, *Scenario)) func(Cluster) Scenario {
	return func(c Cluster) Scenario {
		s := scenario(c)
		edit(c, &s)
		return s
	}
}

func waiving(rule Rule) func(Cluster, *Scenario) {
	return func(_ Cluster, s *Scenario) {
		for i := range s.Steps {
			s.Steps[i].Waive = []Rule{rule}
		}
	}
}

// That only one fault finds a bug shows in its points. That only one rule does
// shows when those points pass without the rule.
func TestEachBugThatOnlyOneRuleOrFaultFindsIsFoundAndItsTwinPasses(t *testing.T) {
	t.Parallel()
	at := func(step, request string, faults ...Fault) (names []string) {
		for _, f := range faults {
			names = append(names, step+"/"+string(f)+"/"+request)
		}
		return names
	}
	refusals := []Fault{ServerError, Throttled, Conflict, DeniedNotFound, DeniedConflict}
	for _, bug := range []struct {
		name        string
		reconcile   reconcileFunc
		steps       func(world) []Step
		always      func(client.Client) func(context.Context) error
		withoutRule func(Cluster, *Scenario)
		skip        func(Point) bool
		caughtAt    []string
		says        string
	}{{
		name: "a claim is replaced after an error", reconcile: reconciler.replacesItsClaim, steps: createAndRelabel,
		withoutRule: waiving(NoReplacement),
		caughtAt:    at("relabel", "update_persistentvolumeclaims_ns_a", append(refusals, LostReply)...),
		says:        "persistentvolumeclaims ns/a was deleted and made again",
	}, {
		name: "a failed read is taken for absent", reconcile: reconciler.takesAnErrorForAbsent, steps: createAndRelabel,
		caughtAt: at("relabel", "get_secrets_ns_a", FailedRead),
		says:     "secrets ns/a: .data.password changed its random value",
	}, {
		name: "an old view deletes a new object's child", reconcile: reconciler.cleansUpByName, steps: withoutChecks(createTwice),
		skip:     func(at Point) bool { return at.Step == "create" && at.Verb != "" }, // "again" makes the same requests
		caughtAt: []string{"again/old-view"},
		says:     "secrets ns/a was deleted and made again",
	}, {
		name: "a migration runs twice", reconcile: reconciler.forgetsItsMigration, steps: withoutChecks(createOnly),
		always: atMostOneMigration, withoutRule: func(_ Cluster, s *Scenario) { s.Always = nil },
		caughtAt: append(at("create", "delete_jobs_ns_a", CrashAfter, LostReply), at("create", "update_widgets.status_ns_a", append(refusals, CrashBefore)...)...),
		says:     "what must always hold does not after create jobs ns/a: 2 migrations ran",
	}} {
		scenario := func(fixed bool) func(Cluster) Scenario {
			return edited(widgetScenario(bug.reconcile, fixed, bug.steps), func(c Cluster, s *Scenario) {
				if bug.always != nil {
					s.Always = bug.always(c.Client)
				}
			})
		}
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			sweepVerdicts(t, scenario(true), Options{Skip: bug.skip}).requireFailures(t)
			all := sweepVerdicts(t, scenario(false), Options{Skip: bug.skip})
			all.requireFailures(t, bug.caughtAt...)
			for _, name := range bug.caughtAt {
				require.ErrorContains(t, all[name], bug.says)
				require.NotContains(t, all[name].Error(), "hunter2")
			}
			if bug.withoutRule != nil {
				passed := func(at Point) bool { return all[at.String()] == nil }
				sweepVerdicts(t, edited(scenario(false), bug.withoutRule), Options{Skip: passed}).requireFailures(t)
			}
		})
	}
}
