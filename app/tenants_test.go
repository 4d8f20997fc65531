package app_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
	"github.com/reconcilekit/reconcilekit/testenv/faults"
)

func TestATenantAndASecretOutlastTheirUsers(t *testing.T) {
	t.Parallel()
	server := testenv.NewWith(t, databaseServer(testenv.GarbageCollection|testenv.NamespaceDeletion))
	c := server.Client()
	db := &fakeDatabase{c: c, mayDrop: make(chan struct{})}
	testenv.Run(t, func(ctx context.Context) error { return db.operator()(ctx, server.Config()) })

	for _, how := range []string{"foreground", "namespace"} {
		ctx, namespace := t.Context(), server.Namespace(t)
		tenant, secret := &Tenant{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "t"}}, secretIn(namespace, "s")
		require.NoError(t, c.Create(ctx, tenant))
		require.NoError(t, c.Create(ctx, secret))
		testenv.WaitFor(t, c, tenant, func(t *Tenant) bool { return status.IsTrue(t, status.Ready) })
		users := []*User{newUser(namespace, "ann"), newUser(namespace, "bob")}
		for _, u := range users {
			require.NoError(t, c.Create(ctx, u))
			testenv.WaitFor(t, c, u, func(u *User) bool { return status.IsTrue(u, status.Ready) })
		}
		waitsFor := func(names string) {
			testenv.WaitFor(t, c, tenant, func(t *Tenant) bool {
				ready := meta.FindStatusCondition(t.Status.Conditions, status.Ready)
				return len(t.Finalizers) == 1 && ready.Reason == app.ReasonInUse && strings.HasPrefix(ready.Message, "deletion waits for "+names)
			})
		}

		if how == "namespace" {
			require.NoError(t, c.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
		} else {
			require.NoError(t, c.Delete(ctx, tenant, client.PropagationPolicy(metav1.DeletePropagationForeground)))
			require.NoError(t, c.Delete(ctx, secret))
		}
		waitsFor("User ann, User bob")
		testenv.WaitFor(t, c, secret, func(s *corev1.Secret) bool { return s.DeletionTimestamp != nil })
		for _, u := range users {
			require.NoError(t, client.IgnoreNotFound(c.Delete(ctx, u)))
			db.mayDrop <- struct{}{}
		}
		testenv.WaitGone(t, c, tenant)
		testenv.WaitGone(t, c, secret)
		testenv.WaitGone(t, c, users[0])
		testenv.WaitGone(t, c, users[1])
	}
	require.Empty(t, db.mistakes.all())
}

func TestReferrersGoWithTheirCRDButNotWithOneOfItsVersions(t *testing.T) {
	t.Parallel()
	server := testenv.NewWith(t, databaseServer(testenv.NoControllers))
	c, ctx, namespace := server.Client(), t.Context(), server.Namespace(t)
	testenv.Run(t, func(ctx context.Context) error { return (&fakeDatabase{c: c}).operator()(ctx, server.Config()) })
	tenant := &Tenant{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "t"}}
	require.NoError(t, c.Create(ctx, tenant))
	testenv.WaitFor(t, c, tenant, func(t *Tenant) bool { return status.IsTrue(t, status.Ready) })

	crd := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}}
	crd.SetName("users.db.example.com")
	require.NoError(t, c.Patch(ctx, crd, client.RawPatch(types.JSONPatchType, []byte(`[
		{"op":"add","path":"/spec/versions/-","value":{"name":"v2","served":true,"storage":false,"schema":{"openAPIV3Schema":{"type":"object"}}}},
		{"op":"replace","path":"/spec/versions/0/served","value":false}]`))))
	require.Eventually(t, func() bool {
		_, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: "db.example.com", Kind: "User"}, "v2")
		return err == nil && c.List(ctx, &resourceList[userSpec]{}) != nil
	}, patience, tick)
	require.NoError(t, c.Delete(ctx, tenant))
	testenv.WaitFor(t, c, tenant, func(t *Tenant) bool {
		return strings.HasPrefix(meta.FindStatusCondition(t.Status.Conditions, status.Ready).Message, "find the referrers")
	})

	require.NoError(t, c.Delete(ctx, crd))
	testenv.WaitGone(t, c, tenant)
	secret := secretIn(namespace, "s", "db.example.com/cleanup-of-user")
	require.NoError(t, c.Create(ctx, secret))
	testenv.WaitFor(t, c, secret, isFree)
}

func TestHoldingAndReleasingSurviveEveryFault(t *testing.T) {
	t.Parallel()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns"}}
	user, first, second := newUser("ns", "ann"), secretIn("ns", "s"), secretIn("ns", "other")
	faults.Sweep(t, func(c faults.Cluster) faults.Scenario {
		return faults.Scenario{Operator: (&fakeDatabase{c: c.Client}).operator(), Steps: []faults.Step{
			{Name: "hold", Do: c.Create(namespace, first, second, user)},
			{Name: "switch", Do: c.Patch(user, `{"spec":{"secret":"other"}}`)},
			{Name: "delete", Do: c.Delete(second, user)},
		}}
	}, faults.Options{Server: databaseServer(testenv.NoControllers), Skip: func(p faults.Point) bool {
		crash := p.Fault == faults.CrashBefore || p.Fault == faults.CrashAfter || p.Fault == faults.Outage
		return p.Subresource == "status" || p.Verb == "patch" && p.Resource == "users" && !crash // other sweeps have these
	}})
}

// fakeDatabase needs a User's Secret to drop it, and its Tenant until then.
type fakeDatabase struct {
	c        client.Client
	mayDrop  chan struct{} // if set, a DropUser takes one value to succeed
	mistakes list[string]
}

func (db *fakeDatabase) operator() func(context.Context, *rest.Config) error {
	return faults.Manager(db.c.Scheme(), func(_ context.Context, mgr manager.Manager) error { return addTenantsAndUsers(mgr, db) })
}

func (*fakeDatabase) ApplyTenant(context.Context, *Tenant) (app.Result, error) {
	return app.Result{}, nil
}

func (db *fakeDatabase) DropTenant(ctx context.Context, t *Tenant) (app.Result, error) {
	var users resourceList[userSpec]
	err := db.c.List(ctx, &users, client.InNamespace(t.Namespace))
	if len(users.Items) > 0 {
		db.mistakes.add("a tenant was dropped before its users")
	}
	return app.Result{}, client.IgnoreNotFound(err)
}

func (*fakeDatabase) ApplyUser(_ context.Context, u *User) (app.Result, error) {
	u.Status.Secret = u.Spec.Secret
	return app.Result{}, nil
}

func (db *fakeDatabase) DropUser(ctx context.Context, u *User) (app.Result, error) {
	if db.mayDrop != nil {
		select {
		case <-db.mayDrop:
		case <-ctx.Done():
		}
	}
	if u.Status.Secret != u.Spec.Secret {
		return app.Result{}, nil
	}
	return app.Result{}, db.c.Get(ctx, client.ObjectKey{Namespace: u.Namespace, Name: u.Spec.Secret}, &corev1.Secret{})
}

func newUser(namespace, name string) *User {
	return &User{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: userSpec{Tenant: "t", Secret: "s"}}
}

func databaseServer(controllers testenv.Controllers) testenv.Options {
	scheme, gv, crds := testfixture.Scheme(), schema.GroupVersion{Group: "db.example.com", Version: "v1"}, fstest.MapFS{}
	metav1.AddToGroupVersion(scheme, gv)
	for kind, obj := range map[string]runtime.Object{"Tenant": &Tenant{}, "TenantList": &resourceList[struct{}]{}, "User": &User{}, "UserList": &resourceList[userSpec]{}} {
		scheme.AddKnownTypeWithName(gv.WithKind(kind), obj)
	}
	for kind, plural := range map[string]string{"Tenant": "tenants", "User": "users"} {
		crd := strings.NewReplacer("sweep.example.com", gv.Group, "SweptDisk", kind, "disks", plural, "Cluster", "Namespaced").Replace(sweptDiskCRD)
		crds[plural+".yaml"] = &fstest.MapFile{Data: []byte(crd)}
	}
	return testenv.Options{Scheme: scheme, CRDs: testenv.FS(crds), Controllers: controllers}
}

type (
	Tenant = resource[struct{}]
	User   = resource[userSpec]
)

type userSpec struct {
	Tenant string `json:"tenant"`
	Secret string `json:"secret"`
}

type resource[Spec comparable] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
	Status            struct {
		Secret             string             `json:"secret,omitempty"`
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		Conditions         []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

func (r *resource[Spec]) GetConditions() []metav1.Condition  { return r.Status.Conditions }
func (r *resource[Spec]) SetConditions(c []metav1.Condition) { r.Status.Conditions = c }
func (r *resource[Spec]) SetObservedGeneration(g int64)      { r.Status.ObservedGeneration = g }

func (r *resource[Spec]) DeepCopyObject() runtime.Object {
	out := *r
	r.DeepCopyInto(&out.ObjectMeta)
	out.Status.Conditions = slices.Clone(r.Status.Conditions)
	return &out
}

type resourceList[Spec comparable] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []resource[Spec] `json:"items"`
}

func (l *resourceList[Spec]) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = nil
	for _, r := range l.Items {
		out.Items = append(out.Items, *r.DeepCopyObject().(*resource[Spec]))
	}
	return &out
}
