package controller

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/app"
	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/examples/mirror/api/v1alpha1"
	"github.com/reconcilekit/reconcilekit/examples/mirror/config"
	"github.com/reconcilekit/reconcilekit/status"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func TestALifeCostsThreeWritesAndCachesNoSecretData(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	cfg, counter := testenv.Count(intercept(c.server.Config(), func(req *http.Request) int {
		if strings.HasSuffix(req.URL.Path, "/secrets") && req.URL.Query().Has("watch") && !req.URL.Query().Has("labelSelector") { // not our copies
			assert.Contains(t, req.Header.Get("Accept"), "as=PartialObjectMetadata")
		}
		return 0
	}))
	stop := c.run(cfg, app.Flags{})
	c.create(c.object("a", "b"))
	m := c.await("Copied", values{"a": "one", "b": "one"})
	require.Equal(t, c.full("a", "b"), m.Status.Namespaces)

	require.NoError(t, c.Update(t.Context(), c.secret(home, "two")))
	c.await("Copied", values{"a": "two", "b": "two"})
	require.NoError(t, c.Delete(t.Context(), m))
	c.await("", values{})
	stop()
	require.Len(t, counter.Requests().For("mirrors").Writes(), 3)
	require.Len(t, counter.Requests().For("secrets").Writes(), 6)
}

func TestCopiesFollowTheSourceTheSpecAndTheNamespaces(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, shared), t.Context()
	c.run(c.server.Config(), app.Flags{})
	c.create(c.object("a", "late"))
	c.await("NotAccepted", values{"a": "one"})
	c.create(c.namespace("late"))
	c.await("Copied", values{"a": "one", "late": "one"})

	c.patch(c.secret("a", ""), `{"data":{"k":"eA=="},"immutable":true}`)
	require.NoError(t, c.Delete(ctx, c.secret("late", "")))
	c.await("Copied", values{"a": "one", "late": "one"})

	c.withdrawLabel("late")
	c.await("NotAccepted", values{"a": "one"})
	c.retarget("token", "b")
	c.await("Copied", values{"b": "one"})

	require.NoError(t, c.Delete(ctx, c.secret(home, "")))
	c.await("SourceMissing", values{"b": "one"})
	retyped := c.secret(home, "two")
	retyped.Type = "example.com/other"
	c.create(retyped)
	c.await("Copied", values{"b": "two"})

	c.retarget("token", home)
	c.await("InvalidSpec", values{"b": "two"})
	c.retarget("another", "b")
	c.await("SourceMissing", values{"b": "two"})
	another := c.secret(home, "three")
	another.Name = "another"
	c.create(another)
	c.await("Copied", values{})
	require.Equal(t, values{"b": "three"}, c.valuesOf(t, "another"))
}

func TestOnlyASecretWithTheLabelIsCopied(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	label := func(value string) {
		c.patch(c.secret(home, ""), `{"metadata":{"labels":{"`+v1alpha1.ShareLabel+`":`+value+`}}}`)
	}
	label("null")
	c.run(c.server.Config(), app.Flags{})
	c.create(c.object("a"))
	m := c.await("NotShared", values{})
	assert.Contains(t, meta.FindStatusCondition(m.Status.Conditions, status.Ready).Message, v1alpha1.ShareLabel+"=true")
	label(`"true"`)
	c.await("Copied", values{"a": "one"})

	label(`"false"`)
	c.await("NotShared", values{"a": "one"})
	c.patch(c.secret(home, ""), `{"stringData":{"k":"two"}}`)
	c.retarget("token", "a", "b")
	assert.Equal(t, c.full("a"), c.await("NotShared", values{"a": "one"}).Status.Kept)
}

func TestAWrongSecretNameCostsNoCopy(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	private, refused := c.secret(home, "two"), c.secret(home, "two")
	private.Name, private.Labels = "private", nil
	refused.Name, refused.Type, refused.Annotations = "refused", corev1.SecretTypeServiceAccountToken, values{corev1.ServiceAccountNameKey: "a"}
	c.run(c.server.Config(), app.Flags{})
	c.create(private, refused, c.object("a", "b"))
	c.await("Copied", values{"a": "one", "b": "one"})
	for secretName, reason := range (values{"tokn": "SourceMissing", "private": "NotShared", "refused": "UnsupportedType"}) {
		c.retarget(secretName, "a", "b")
		c.await(reason, values{"a": "one", "b": "one"})
	}
	c.retarget("tokn", home, "a", "b")
	c.await("InvalidSpec", values{"a": "one", "b": "one"})

	c.retarget("tokn", "a")
	c.await("SourceMissing", values{"a": "one"})
	c.withdrawLabel("a")
	c.await("SourceMissing", values{})
}

func TestAMisspeltNamespaceCostsNoCopyAndTheKeptOneGetsNoNewValue(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	c.run(c.server.Config(), app.Flags{})
	c.create(c.namespace("c"), c.object("a", "b", "c"))
	c.await("Copied", values{"a": "one", "b": "one", "c": "one"})
	c.retarget("token", "a", "bb")
	c.await("NotAccepted", values{"a": "one", "b": "one", "c": "one"})
	require.NoError(t, c.Update(t.Context(), c.secret(home, "two")))
	m := c.await("NotAccepted", values{"a": "two", "b": "one", "c": "one"})
	assert.Equal(t, c.full("a"), m.Status.Namespaces)
	assert.Equal(t, c.full("b", "c"), m.Status.Kept)

	c.withdrawLabel("c")
	c.await("NotAccepted", values{"a": "two", "b": "one"})
	c.retarget("token", "a")
	assert.Empty(t, c.await("Copied", values{"a": "two"}).Status.Kept)
}

func TestANameThatIsTakenInOneNamespaceKeepsNoOldCopyInAnother(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	next, theirs := c.secret(home, "two"), c.secret("a", "theirs")
	next.Name, theirs.Name = "next", "next"
	c.run(c.server.Config(), app.Flags{})
	c.create(next, theirs, c.object("a", "b"))
	c.await("Copied", values{"a": "one", "b": "one"})
	c.retarget("next", "a", "b")
	m := c.await("NameTaken", values{"a": "one"})
	assert.Equal(t, values{"a": "theirs", "b": "two"}, c.valuesOf(t, "next"))
	assert.Equal(t, c.full("a"), m.Status.Kept)
}

func TestANamespaceThatWasClosedBeforeHoldsUpNoRemoval(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	c.run(c.server.Config(), app.Flags{})
	c.create(c.namespace("c"), c.object("a", "b", "c", "gone"))
	c.await("NotAccepted", values{"a": "one", "b": "one", "c": "one"})
	c.retarget("token", "a", "b", "gone")
	c.await("NotAccepted", values{"a": "one", "b": "one"})

	c.retarget("token", "a", "bb", "gone")
	c.await("NotAccepted", values{"a": "one", "b": "one"})
	require.NoError(t, c.Update(t.Context(), c.secret(home, "two")))
	c.await("NotAccepted", values{"a": "two", "b": "one"})
	c.retarget("token", "a", "gone")
	c.await("NotAccepted", values{"a": "two"})
}

func TestASecretThatItDidNotMakeIsNeverTouched(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	c.create(c.secret("a", "theirs"))
	c.run(c.server.Config(), app.Flags{})
	c.create(c.object("a", "b"))
	c.await("NameTaken", values{"a": "theirs", "b": "one"})
	c.withdrawLabel("b")
	c.await("NameTaken", values{"a": "theirs"})
	require.NoError(t, c.Delete(t.Context(), c.object()))
	c.await("", values{"a": "theirs"})

	c.create(c.object("a"))
	c.await("NameTaken", values{"a": "theirs"})
	require.NoError(t, c.Delete(t.Context(), c.secret("a", "")))
	c.await("Copied", values{"a": "one"})
}

// withUndeletableCopy has a copy in "a", made by an operator that may delete nothing.
func withUndeletableCopy(t *testing.T) *cluster {
	t.Helper()
	c := newCluster(t, shared)
	c.run(intercept(c.server.Config(), func(req *http.Request) int {
		if req.Method == http.MethodDelete {
			return http.StatusForbidden
		}
		return 0
	}), app.Flags{})
	c.create(c.object("a"))
	c.await("Copied", values{"a": "one"})
	return c
}

func TestACopyThatCannotBeDeletedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c := withUndeletableCopy(t)
	c.retarget("token", "b")
	c.await("Failed", values{"a": "one", "b": "one"})
}

func TestAFailedDeleteIsRetriedThoughTheNewSourceIsRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	var allowed atomic.Bool
	c.run(intercept(c.server.Config(), func(req *http.Request) int {
		if req.Method == http.MethodDelete && !allowed.Load() {
			return http.StatusForbidden
		}
		return 0
	}), app.Flags{})
	refused := c.secret(home, "two")
	refused.Name, refused.Type, refused.Annotations = "refused", corev1.SecretTypeServiceAccountToken, values{corev1.ServiceAccountNameKey: "a"}
	c.create(refused, c.object("a"))
	c.await("Copied", values{"a": "one"})
	c.patch(c.object(), `{"spec":{"secretName":"refused","namespaces":[]}}`)
	c.await("Failed", values{"a": "one"})
	allowed.Store(true)
	c.await("UnsupportedType", values{})
}

func TestAnnotationsPauseRequestAndOrphan(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, shared), t.Context()
	c.run(c.server.Config(), app.Flags{})
	c.create(c.object("a"))
	m := c.await("Copied", values{"a": "one"})

	c.patch(c.object(), `{"metadata":{"annotations":{"mirror.example.com/paused":"true","mirror.example.com/reconcile":"now"}},"spec":{"namespaces":["`+c.full("b")[0]+`"]}}`)
	c.eventually(func(t *assert.CollectT) {
		require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(m), m))
		require.True(t, status.IsTrue(m, status.Paused))
	})
	require.Empty(t, c.await("Copied", values{"a": "one"}).Status.LastHandledReconcile)

	c.patch(c.object(), `{"metadata":{"annotations":{"mirror.example.com/paused":null,"mirror.example.com/orphan":"true"}}}`)
	c.eventually(func(t *assert.CollectT) {
		require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(m), m))
		require.Equal(t, "now", m.Status.LastHandledReconcile)
	})
	require.NoError(t, c.Delete(ctx, m))
	c.await("", values{"b": "one"})
}

func (c *cluster) awaitCRDAsShipped() {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		live := crd()
		require.NoError(t, c.Get(c.t.Context(), client.ObjectKeyFromObject(live), live))
		require.NotEmpty(t, live.Spec.Versions[0].AdditionalPrinterColumns)
	})
}

func TestItWorksAgainAfterItsCRDWasEditedOrDeleted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testenv.NewWith(t, testenv.Options{Scheme: newScheme(), Controllers: testenv.NoControllers}))
	c.run(c.server.Config(), app.Flags{})
	c.create(c.object("a"))
	c.await("Copied", values{"a": "one"})
	editCRD(t, c)
	c.awaitCRDAsShipped()

	set, err := crdinstall.Load(config.CRDs)
	require.NoError(t, err)
	installer, err := crdinstall.New(c.server.Config(), crdinstall.Options{Force: true})
	require.NoError(t, err)
	_, err = installer.Delete(t.Context(), set)
	require.NoError(t, err)
	c.await("", values{}) // the server deleted the Mirror, and Cleanup ran
	c.create(c.object("b"))
	c.await("Copied", values{"b": "one"})
}

func TestACopyThatCannotBeDeletedIsReportedThoughTheSourceIsMissing(t *testing.T) {
	t.Parallel()
	c := withUndeletableCopy(t)
	c.retarget("missing", "b")
	m := c.await("Failed", values{"a": "one"})
	assert.Contains(t, meta.FindStatusCondition(m.Status.Conditions, status.Ready).Message, c.full("a")[0]+"/token: delete it")
}

func TestAnInvalidSpecCostsNoCopyButAWithdrawnLabelDoes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	c.run(c.server.Config(), app.Flags{})
	c.create(c.object("a", "b"))
	c.await("Copied", values{"a": "one", "b": "one"})
	c.retarget("token", home, "a")
	require.True(t, status.IsTrue(c.await("InvalidSpec", values{"a": "one", "b": "one"}), status.Stalled))
	c.withdrawLabel("a")
	c.await("InvalidSpec", values{"b": "one"})
	c.withdrawLabel("b")
	c.await("InvalidSpec", values{})
}

func TestCopiesFromABackupAreAdopted(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, shared), t.Context()
	stop := c.run(c.server.Config(), app.Flags{})
	c.create(c.object("a"))
	m, backup := c.await("Copied", values{"a": "one"}), c.secret("a", "")
	require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(backup), backup))
	require.NoError(t, c.Delete(ctx, m))
	c.await("", values{})
	stop()

	for _, obj := range []client.Object{backup, m} {
		obj.SetUID("")
		obj.SetResourceVersion("")
		obj.SetManagedFields(nil)
		c.create(obj)
	}
	c.run(c.server.Config(), app.Flags{})
	c.await("Copied", values{"a": "one"})
	adopted := c.secret("a", "")
	require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(adopted), adopted))
	assert.Equal(t, backup.UID, adopted.UID)
	assert.EqualValues(t, m.UID, adopted.Labels[v1alpha1.OwnerLabel])
	require.NoError(t, c.Delete(ctx, m))
	c.await("", values{})
}

// A hook is a plain function, so its decisions can be tested without a server.
func TestATokenOfTheClusterIsRefused(t *testing.T) {
	test := &cluster{id: "unit"}
	for _, refused := range []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken} {
		source := test.secret(home, "one")
		source.Type = refused
		r := reconciler{live: fake.NewClientBuilder().WithObjects(source).Build()}
		result, err := r.copy(t.Context(), test.object("a"), &targets{open: test.full("a")})
		require.ErrorContains(t, err, "cannot be copied")
		require.Equal(t, "UnsupportedType", result.Reason)
	}
}

func TestAMirrorWaitsForACopyThatHasAFinalizer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, shared)
	c.run(c.server.Config(), app.Flags{})
	c.create(c.object("a", "b"))
	m := c.await("Copied", values{"a": "one", "b": "one"})
	c.patch(c.secret("a", ""), `{"metadata":{"finalizers":["example.com/in-use"]}}`)
	require.NoError(t, c.Delete(t.Context(), m))
	c.await("Waiting", values{"a": "one"})
	c.patch(c.secret("a", ""), `{"metadata":{"finalizers":null}}`)
	c.await("", values{})
}
