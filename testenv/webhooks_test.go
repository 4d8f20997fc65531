package testenv_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

type timerV1 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Minutes           int `json:"minutes,omitempty"`
}

type timerV2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Seconds           int `json:"seconds,omitempty"`
}

func (t *timerV1) DeepCopyObject() runtime.Object {
	return &timerV1{t.TypeMeta, *t.DeepCopy(), t.Minutes}
}
func (t *timerV2) DeepCopyObject() runtime.Object {
	return &timerV2{t.TypeMeta, *t.DeepCopy(), t.Seconds}
}
func (*timerV2) Hub() {}

func (t *timerV1) ConvertTo(hub conversion.Hub) error {
	hub.(*timerV2).ObjectMeta, hub.(*timerV2).Seconds = t.ObjectMeta, t.Minutes*60
	return nil
}

func (t *timerV1) ConvertFrom(hub conversion.Hub) error {
	t.ObjectMeta, t.Minutes = hub.(*timerV2).ObjectMeta, hub.(*timerV2).Seconds/60
	return nil
}

type timerHooks struct{}

func (timerHooks) Default(_ context.Context, t *timerV2) error {
	if t.Seconds == 0 {
		t.Seconds = 120
	}
	return nil
}

func (timerHooks) ValidateCreate(_ context.Context, t *timerV2) (admission.Warnings, error) {
	if t.Seconds > 3600 {
		return nil, errors.New("at most an hour")
	}
	return nil, nil
}

func (h timerHooks) ValidateUpdate(ctx context.Context, _, t *timerV2) (admission.Warnings, error) {
	return h.ValidateCreate(ctx, t)
}

func (timerHooks) ValidateDelete(context.Context, *timerV2) (admission.Warnings, error) {
	return nil, nil
}

func newScheme() *runtime.Scheme {
	scheme := testfixture.Scheme()
	for version, obj := range map[string]runtime.Object{"v1": &timerV1{}, "v2": &timerV2{}} {
		gv := schema.GroupVersion{Group: "example.com", Version: version}
		scheme.AddKnownTypeWithName(gv.WithKind("Timer"), obj)
		metav1.AddToGroupVersion(scheme, gv)
	}
	return scheme
}

func TestAnOperatorsWebhooksRunFromItsManifests(t *testing.T) {
	t.Parallel()
	ctrl.SetLogger(logr.Discard())
	server := testenv.NewWith(t, testenv.Options{
		CRDs:     testenv.Paths("testdata/crd"),
		Webhooks: testenv.Paths("testdata/webhook"),
		Scheme:   newScheme(),
	})
	c, ctx := server.Client(), t.Context()
	newOperator := func() func(context.Context) error {
		mgr, err := ctrl.NewManager(server.Config(), ctrl.Options{
			Scheme:        c.Scheme(),
			WebhookServer: webhook.NewServer(server.WebhookOptions()),
			Metrics:       metrics.Options{BindAddress: "0"},
		})
		require.NoError(t, err)
		require.NoError(t, ctrl.NewWebhookManagedBy(mgr, &timerV2{}).WithDefaulter(timerHooks{}).WithValidator(timerHooks{}).Complete())
		return mgr.Start
	}
	require.ErrorContains(t, c.Create(ctx, &timerV2{ObjectMeta: named("early")}), "start it with testenv's WebhookOptions")

	operator, created := newOperator(), make(chan error, 1)
	old, stored := &timerV1{ObjectMeta: named("a")}, &timerV2{}
	go func() { created <- c.Create(ctx, old) }()
	require.Never(t, func() bool { return len(created) > 0 }, 500*time.Millisecond, 10*time.Millisecond, "it waits for the operator")
	stop := testenv.Run(t, operator)
	require.NoError(t, <-created)
	require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(old), stored))
	require.Equal(t, []int{2, 120}, []int{old.Minutes, stored.Seconds}, "defaulted and converted")
	old.Minutes = 61
	require.ErrorContains(t, c.Update(ctx, old), "at most an hour")

	stop()
	require.ErrorContains(t, c.Update(ctx, stored), "failed calling webhook")
	testenv.Run(t, newOperator())
	require.NoError(t, c.Update(ctx, stored))
}

func testAdmit(t *testing.T, server *testenv.Server, in metav1.ObjectMeta) {
	c, ctx := server.Client(), t.Context()
	like := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace}}
	testenv.Admit(t, server, like, func(d *appsv1.Deployment) error {
		d.Spec.Template.Spec.Containers = append(d.Spec.Template.Spec.Containers, corev1.Container{Name: "sidecar", Image: "b"})
		return nil
	}, testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Create}})
	d, elsewhere := deployment(in.Namespace, "a"), deployment(server.Namespace(t), "a")
	require.NoError(t, c.Create(ctx, d))
	require.NoError(t, c.Create(ctx, elsewhere))
	require.Equal(t, corev1.PullAlways, d.Spec.Template.Spec.Containers[1].ImagePullPolicy, "added, then defaulted")
	require.Len(t, elsewhere.Spec.Template.Spec.Containers, 1)

	w, other := &testfixture.Widget{ObjectMeta: in}, &testfixture.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: "other"}}
	require.NoError(t, c.Create(ctx, w))
	require.NoError(t, c.Create(ctx, other))
	remove := testenv.Admit(t, server, w, func(*testfixture.Widget) error {
		return apierrors.NewNotFound(corev1.Resource("configmaps"), "policy")
	}, testenv.AdmitOptions{Subresource: "status"})
	require.True(t, apierrors.IsNotFound(c.Status().Update(ctx, w)))
	require.NoError(t, c.Update(ctx, w))
	require.NoError(t, c.Status().Update(ctx, other))
	remove()
	require.NoError(t, c.Status().Update(ctx, w))

	testenv.Admit(t, server, w, func(w *testfixture.Widget) error { return errors.New("keep " + w.Name) },
		testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Delete}})
	err := c.Delete(ctx, w)
	require.True(t, apierrors.IsForbidden(err), "got %v", err)
	require.ErrorContains(t, err, "keep a")
}
