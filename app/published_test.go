package app_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// published is an API that knows nothing of this library: it has no accessors.
type published[Spec, Status any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status"`
}

type publishedList[Spec, Status any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []published[Spec, Status] `json:"items"`
}

func (p *published[Spec, Status]) DeepCopyObject() runtime.Object     { return viaJSON(p) }
func (p *publishedList[Spec, Status]) DeepCopyObject() runtime.Object { return viaJSON(p) }

func viaJSON[T any](in *T) *T {
	out := new(T)
	data, err := json.Marshal(in)
	if err = errors.Join(err, json.Unmarshal(data, out)); err != nil {
		panic(err)
	}
	return out
}

// publishedOperator is a running operator for a published kind, and its one object.
type publishedOperator[Spec, Status any] struct {
	*fixture
	client client.Client
	key    *published[Spec, Status]
}

// startPublished installs a CRD with the given schemas of spec and status.
func startPublished[Spec, Status any](t *testing.T, kind, schemas string, h app.Hooks[*published[Spec, Status]], opts app.Options) publishedOperator[Spec, Status] {
	f := newFixture(t)
	crd := fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.published.example.com}
spec:
  group: published.example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {%[3]s}}}}
`, kind, strings.ToLower(kind), strings.Join(strings.Fields(schemas), " "))
	require.NoError(t, testfixture.Install(t.Context(), srv.Config(), fstest.MapFS{"crd.yaml": {Data: []byte(crd)}}))
	mgr, gv := f.newManager(), schema.GroupVersion{Group: "published.example.com", Version: "v1"}
	mgr.GetScheme().AddKnownTypeWithName(gv.WithKind(kind), &published[Spec, Status]{})
	mgr.GetScheme().AddKnownTypeWithName(gv.WithKind(kind+"List"), &publishedList[Spec, Status]{})
	metav1.AddToGroupVersion(mgr.GetScheme(), gv)
	a, err := app.New(mgr, h, opts)
	require.NoError(t, err)
	require.NoError(t, a.Builder().Complete(a))
	testenv.Run(t, mgr.Start)
	c, err := client.New(srv.Config(), client.Options{Scheme: mgr.GetScheme()})
	require.NoError(t, err)
	return publishedOperator[Spec, Status]{f, c, &published[Spec, Status]{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "p"}}}
}

func (o publishedOperator[Spec, Status]) create() {
	require.NoError(o.T, o.client.Create(o.T.Context(), viaJSON(o.key)))
}

func (o publishedOperator[Spec, Status]) edit(spec string) {
	require.NoError(o.T, o.client.Patch(o.T.Context(), viaJSON(o.key), client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`))))
}

func (o publishedOperator[Spec, Status]) await(ok func(Status) bool) (p *published[Spec, Status]) {
	o.T.Helper()
	o.eventually(func(t *assert.CollectT) {
		p = &published[Spec, Status]{}
		require.NoError(t, o.client.Get(o.T.Context(), client.ObjectKeyFromObject(o.key), p))
		require.True(t, ok(p.Status), "%+v", p.Status)
	})
	return p
}

func (o publishedOperator[Spec, Status]) delete() {
	require.NoError(o.T, o.client.Delete(o.T.Context(), o.key))
	o.eventually(func(t *assert.CollectT) {
		require.True(t, apierrors.IsNotFound(o.client.Get(o.T.Context(), client.ObjectKeyFromObject(o.key), viaJSON(o.key))))
	})
}

type deploySpec struct {
	Script     string           `json:"script,omitempty"`
	Paused     bool             `json:"paused,omitempty"`
	Canceled   bool             `json:"canceled,omitempty"`
	NoopDelete bool             `json:"noopDelete,omitempty"`
	SyncPeriod *metav1.Duration `json:"syncPeriod,omitempty"`
}

type deployCondition struct {
	Type    string                 `json:"type"`
	Status  corev1.ConditionStatus `json:"status"`
	Message string                 `json:"message,omitempty"`
}

type deployStatus struct {
	ObservedGeneration  int64             `json:"observedGeneration"`
	Conditions          []deployCondition `json:"conditions"`
	FriendlyDescription string            `json:"friendlyDescription"`
	Successes           int               `json:"consecutiveReconcileSuccesses,omitempty"`
	Failures            int               `json:"consecutiveReconcileFailures,omitempty"`
	Stdout              string            `json:"stdout,omitempty"`
}

func TestAnAPIInTheMannerOfKappControllerFitsUnchanged(t *testing.T) {
	type deploy = published[deploySpec, deployStatus]
	var cleanups list[string]
	o := startPublished(t, "Deploy", `
		spec: {type: object, properties: {script: {type: string}, paused: {type: boolean}, canceled: {type: boolean},
			noopDelete: {type: boolean}, syncPeriod: {type: string}}},
		status: {type: object, properties: {observedGeneration: {type: integer}, friendlyDescription: {type: string}, stdout: {type: string},
			consecutiveReconcileSuccesses: {type: integer}, consecutiveReconcileFailures: {type: integer},
			conditions: {type: array, maxItems: 1, items: {type: object, required: [type, status],
				properties: {type: {type: string}, status: {type: string}, message: {type: string}}}}}}`,
		app.Hooks[*deploy]{
			Apply: func(ctx context.Context, d *deploy) (app.Result, error) {
				switch d.Status.Stdout = "running " + d.Spec.Script; d.Spec.Script {
				case "fail":
					return app.Result{}, errors.New("exit 1")
				case "hang":
					err := app.SaveProgress(ctx, d)
					<-ctx.Done()
					d.Status.Stdout += ", killed"
					return app.Result{}, errors.Join(err, ctx.Err())
				}
				return app.Result{}, nil
			},
			Cleanup:  func(_ context.Context, d *deploy) (app.Result, error) { cleanups.add(d.Name); return app.Result{}, nil },
			Paused:   func(d *deploy) bool { return d.Spec.Paused },
			Canceled: func(d *deploy) bool { return d.Spec.Canceled },
			Orphan:   func(d *deploy) bool { return d.Spec.NoopDelete },
			SyncPeriod: func(d *deploy) time.Duration {
				if d.Spec.SyncPeriod == nil {
					return time.Hour
				}
				return d.Spec.SyncPeriod.Duration
			},
			Report: func(d *deploy, o app.Outcome) {
				s := &d.Status
				only := func(conditionType, description string) {
					s.Conditions, s.FriendlyDescription = []deployCondition{{conditionType, corev1.ConditionTrue, o.Message}}, description
				}
				switch s.ObservedGeneration = d.Generation; o.State {
				case app.Succeeded:
					only("ReconcileSucceeded", "Reconcile succeeded")
					s.Successes, s.Failures = s.Successes+1, 0
				case app.Failed, app.Stalled:
					only("ReconcileFailed", "Reconcile failed: "+o.Message)
					s.Successes, s.Failures = 0, s.Failures+1
				case app.Paused, app.Canceled:
					s.Conditions, s.FriendlyDescription = nil, string(o.State)
				default:
					only("Reconciling", "Reconciling")
				}
			},
		}, app.Options{Finalizer: "finalizers.example.com/delete", ReportRunning: true})
	described := func(text string) func(deployStatus) bool {
		return func(s deployStatus) bool { return s.FriendlyDescription == text }
	}

	o.create()
	require.Equal(t, deployStatus{1, []deployCondition{{"ReconcileSucceeded", "True", ""}}, "Reconcile succeeded", 1, 0, "running "},
		o.await(described("Reconcile succeeded")).Status)
	o.edit(`{"syncPeriod":"10ms"}`)
	o.await(func(s deployStatus) bool { return s.Successes > 3 })
	o.edit(`{"script":"fail"}`)
	d := o.await(func(s deployStatus) bool { return s.Failures > 3 })
	require.Equal(t, []deployCondition{{"ReconcileFailed", "True", "exit 1"}}, d.Status.Conditions)
	require.Zero(t, d.Status.Successes)

	o.edit(`{"script":"hang"}`)
	require.Equal(t, "Reconciling", o.await(func(s deployStatus) bool { return s.Stdout == "running hang" }).Status.FriendlyDescription)
	o.edit(`{"canceled":true}`)
	require.Equal(t, "running hang, killed", o.await(described("Canceled")).Status.Stdout)
	o.edit(`{"canceled":false,"paused":true,"noopDelete":true}`)
	require.Empty(t, o.await(described("Paused")).Annotations)
	o.delete()
	require.Empty(t, cleanups.all())
}

type busSpec struct {
	URL string `json:"url,omitempty"`
}

type busCondition struct {
	Type               string                 `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
	Reason             string                 `json:"reason,omitempty"`
}

type busConditions struct {
	Conditions []busCondition `json:"conditions,omitempty"`
}

type busStatus struct {
	busConditions `json:",inline"`
	Config        struct {
		URL string `json:"url,omitempty"`
	} `json:"config"`
}

// mark keeps the conditions sorted, and dates each one on every call.
func (s *busStatus) mark(conditionType string, status corev1.ConditionStatus, reason string) {
	s.Conditions = slices.DeleteFunc(s.Conditions, func(c busCondition) bool { return c.Type == conditionType })
	s.Conditions = append(s.Conditions, busCondition{conditionType, status, metav1.Now(), reason})
	slices.SortFunc(s.Conditions, func(a, b busCondition) int { return strings.Compare(a.Type, b.Type) })
}

func TestAnAPIInTheMannerOfArgoEventBusFitsUnchanged(t *testing.T) {
	type bus = published[busSpec, busStatus]
	var cleaned list[string]
	o := startPublished(t, "Broker", `spec: {type: object, x-kubernetes-preserve-unknown-fields: true}, status: {type: object, x-kubernetes-preserve-unknown-fields: true}`,
		app.Hooks[*bus]{
			Validate: func(b *bus) error {
				if b.Spec.URL == "" {
					return errors.New("no URL")
				}
				return nil
			},
			Apply: func(_ context.Context, b *bus) (app.Result, error) {
				b.Status.Config.URL = b.Spec.URL
				b.Status.mark("Deployed", corev1.ConditionTrue, "")
				return app.Result{}, nil
			},
			Cleanup: func(_ context.Context, b *bus) (app.Result, error) {
				cleaned.add(b.Status.Config.URL)
				return app.Result{}, nil
			},
			Report: func(b *bus, o app.Outcome) {
				if o.State == app.Stalled {
					b.Status.mark("Configured", corev1.ConditionFalse, "invalid-spec")
				} else {
					b.Status.mark("Configured", corev1.ConditionTrue, "")
				}
			},
		}, app.Options{Finalizer: "eventbus-controller"})

	o.create()
	require.Equal(t, "invalid-spec", o.await(func(s busStatus) bool { return len(s.Conditions) == 1 }).Status.Conditions[0].Reason,
		"the rules of metav1.Condition do not apply")
	o.edit(`{"url":"nats://a"}`)
	b := o.await(func(s busStatus) bool { return s.Config.URL == "nats://a" })
	require.Equal(t, []string{"eventbus-controller"}, b.Finalizers)
	for i, conditionType := range []string{"Configured", "Deployed"} {
		require.Equal(t, busCondition{conditionType, "True", b.Status.Conditions[i].LastTransitionTime, ""}, b.Status.Conditions[i])
	}
	require.Len(t, b.Status.Conditions, 2)
	o.delete()
	require.Equal(t, []string{"nats://a"}, cleaned.all())
	require.Len(t, o.Counter.Requests().For("brokers").Writes(), 4)
}
