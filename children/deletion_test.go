package children_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

const (
	addHold    = `{"metadata":{"finalizers":["example.com/in-use"]}}`
	removeHold = `{"metadata":{"finalizers":null}}`
)

func TestAPrunedChildIsInTheStateUntilItIsGone(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("a")))
	e.edit(configMap("a"), addHold)
	e.start()
	assert.False(t, e.apply(nil, pruned).Ready())
	assert.Contains(t, e.apply(nil, waiting).Message(), "a: it is being deleted")
	e.requireRest(nil)
	e.edit(configMap("a"), removeHold)
	e.awaitRequeue()
	assert.Empty(t, e.apply(nil))
}

func TestConfigurationThatIsGoingDoesNotHideARollOut(t *testing.T) {
	e := newEnv(t, &appsv1.StatefulSet{}, &corev1.ConfigMap{})
	e.until(listOf(statefulSet("a", "shop:1"), configMap("config-1"), configMap("going")), children.State.Ready)
	e.edit(configMap("going"), addHold)
	e.remove(configMap("going"))
	e.catchUp()
	require.NoError(t, server.SetRollout(t.Context(), here(e, statefulSet("a", "")), testenv.RolloutHeld))
	e.apply(listOf(statefulSet("a", "shop:2")), updated, kept, waiting)
}

func TestDeleteWaitsForAChildAndRequeuesWhenItGoes(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.addFinalizer()
	far := in(server.Namespace(t), configMap("far"))
	e.apply(listOf(far, configMap("near")))
	e.edit(far, addHold)
	e.start()
	for _, writes := range []int{2, 0} {
		e.Counter.Reset()
		err := e.kids.Delete(t.Context(), e.owner)
		require.ErrorIs(t, err, children.ErrTerminating)
		assert.ErrorContains(t, err, "/far")
		assert.Len(t, e.requests().Writes(), writes)
	}
	release := e.holdEvents()
	e.edit(far, removeHold)
	require.NoError(t, e.kids.Delete(t.Context(), e.owner), "though the cache is behind")
	release()
	e.awaitRequeue()
}

func TestAChildThatLingersIsAwaitedThoughTheReadAfterItsDeletionFailed(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	var failing atomic.Bool
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps/a") && failing.Load() {
			return nil, errors.New("refused")
		}
		return next.RoundTrip(r)
	})
	e.start()
	e.apply(listOf(configMap("a")))
	e.edit(configMap("a"), addHold)
	e.start()
	release := e.holdEvents()
	failing.Store(true)
	_, err := e.try(nil)
	require.ErrorContains(t, err, "refused")
	release()
	e.awaitRequeue()
	assert.False(t, e.apply(nil, waiting).Ready())
	e.edit(configMap("a"), removeHold)
	e.until(nil, children.State.Ready)
}

func TestDeleteDoesNotWaitForAVolumeWhoseClaimOutlastsTheOwner(t *testing.T) {
	e := newEnv(t, &corev1.PersistentVolume{}, &corev1.PersistentVolumeClaim{})
	e.addFinalizer()
	v := volume(e.Namespace)
	e.apply(list{{Object: v, Prune: children.PruneAlways}, {Object: claim("a", "1Gi")}})
	e.edit(v, `{"metadata":{"finalizers":["kubernetes.io/pv-protection"]}}`) // it stays while the volume is bound
	e.Delete("shop")
	e.owner = e.Get("shop")
	require.NoError(t, e.kids.Delete(t.Context(), e.owner))
	assert.False(t, e.exists(v))
}

func TestDeleteSkipsAKindOnlyIfNoVersionOfItIsServed(t *testing.T) {
	e := prepare(t, &corev1.ConfigMap{})
	e.addFinalizer()
	crd, child := e.installCRD(server, "Rule", "")
	e.start()
	e.apply(listOf(child, configMap("a")))
	e.holdEvents()

	e.edit(crd, `[{"op":"copy","from":"/spec/versions/0","path":"/spec/versions/1"},{"op":"replace","path":"/spec/versions/1/name","value":"v2"},
		{"op":"replace","path":"/spec/versions/1/storage","value":false}]`)
	moved := child.DeepCopy()
	moved.SetAPIVersion(e.opts.Domain + "/v2")
	require.Eventually(t, func() bool {
		return e.Other.Get(t.Context(), client.ObjectKeyFromObject(here(e, moved)), moved) == nil
	}, patience, patience/1000)
	e.edit(crd, `[{"op":"replace","path":"/spec/versions/0/served","value":false}]`)
	require.Eventually(t, func() bool {
		return e.Other.Get(t.Context(), client.ObjectKeyFromObject(here(e, child)), child.DeepCopy()) != nil
	}, patience, patience/1000)
	err := e.kids.Delete(t.Context(), e.owner)
	require.ErrorContains(t, err, "does not serve")
	assert.False(t, apierrors.IsNotFound(err))

	e.remove(crd)
	require.Eventually(t, func() bool { return e.kids.Delete(t.Context(), e.owner) == nil }, patience, patience/1000)
	assert.False(t, e.exists(configMap("a")))
}

func TestAForegroundDeletionWaitsForAChild(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	e.apply(listOf(configMap("a")))
	e.edit(configMap("a"), addHold)
	require.NoError(t, e.Other.Delete(t.Context(), e.owner, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	require.NoError(t, server.Settle(t.Context()))
	e.owner = e.Get("shop")
	e.start()
	late := e.apply(listOf(configMap("a"), configMap("late")), waiting, created)[1].Object
	assert.False(t, *late.GetOwnerReferences()[0].BlockOwnerDeletion, "creating it again and again must not keep the owner")
	e.edit(configMap("a"), removeHold)
	testenv.WaitGone(t, e.Other, e.owner)
}

// refuseBlocking answers as the admission plugin OwnerReferencesPermissionEnforcement
// does, to each write of a blocking reference for which why returns a text.
func (e *env) refuseBlocking(why func() string) {
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodPatch && r.Method != http.MethodPost {
			return next.RoundTrip(r)
		}
		body, err := io.ReadAll(r.Body)
		assert.NoError(e.t, err)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !bytes.Contains(body, []byte(`"blockOwnerDeletion":true`)) {
			return next.RoundTrip(r)
		}
		text := why()
		if text == "" {
			return next.RoundTrip(r)
		}
		r = r.Clone(r.Context())
		r.Method = http.MethodPatch // Deny lets all others through
		return testfixture.Deny(http.StatusForbidden, "cannot set blockOwnerDeletion "+text)(r, next)
	})
	e.start()
}

const noRight = "if an ownerReference refers to a resource you can't set finalizers on"

func TestAClusterThatRefusesABlockingReferenceGetsAnother(t *testing.T) {
	e, refusals := prepare(t, &corev1.ConfigMap{}), 0
	e.refuseBlocking(func() string { refusals++; return noRight })
	l := listOf(configMap("a"), configMap("b"))
	e.apply(l, created, created)
	e.start()
	e.apply(l, unchanged, unchanged)
	assert.Equal(t, 2, refusals, "one for each start")
}

func TestAChildIsCreatedAgainAfterTheRightToBlockWasRevoked(t *testing.T) {
	e := newEnv(t, &corev1.ConfigMap{})
	version := func(value string) list {
		c := configMap("a", "k", value)
		c.Immutable = new(true)
		return list{{Object: c, Recreate: true}, {Object: configMap("b")}}
	}
	e.apply(version("1"))
	e.refuseBlocking(func() string { return noRight })
	e.apply(version("2"), children.Recreated, unchanged)
}

func TestAClusterThatHasYetToLearnTheOwnersKindStopsNoOtherChildFromBlocking(t *testing.T) {
	e, why := prepare(t, &corev1.ConfigMap{}), "in this case because cannot find RESTMapping for APIVersion"
	e.refuseBlocking(func() (text string) { text, why = why, ""; return text })
	state := e.apply(listOf(configMap("a"), configMap("b")), created, created)
	assert.True(t, *state[1].Object.GetOwnerReferences()[0].BlockOwnerDeletion)
}

func TestUnderMatchLabelsAGeneratedValueOrACopyWithoutAnnotationsIsKept(t *testing.T) {
	e := prepare(t, &corev1.Secret{})
	e.opts.MatchLabels = map[string]string{"managed-by": e.Namespace}
	e.start()
	e.apply(list{{Object: password("a"), Once: true}, {Object: password("b")}})
	copied := duplicate(e, password("b"), func(s *corev1.Secret) { s.Name, s.Annotations = "copy", nil })
	e.edit(password("a"), `{"metadata":{"annotations":null}}`)
	e.start()
	e.apply(nil)
	assert.True(t, e.exists(password("a")))
	e.requireUntouched(copied)
}

// withGarbageCollector is kube-apiserver with the real garbage collector, which unlike
// testenv's resolves the version in a reference. Without their binaries it is the shared server.
func withGarbageCollector(t *testing.T) *testenv.Server {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	manager, err := exec.LookPath(filepath.Join(assets, "kube-controller-manager"))
	if assets == "" || err != nil {
		return server
	}
	opts := serverOptions()
	opts.Controllers = testenv.Rollouts
	srv, kubeconfig := testenv.NewWith(t, opts), filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, srv.Kubeconfig(), 0o600))
	testenv.Run(t, func(ctx context.Context) error {
		err := exec.CommandContext(ctx, manager, "--kubeconfig", kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000",
			"--kube-api-burst=1000", "--controllers=garbage-collector-controller,persistentvolumeclaim-protection-controller").Run()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return err
	})
	return srv
}

func TestAChildThatRefersToARemovedVersionOfItsOwnerGoesWithIt(t *testing.T) {
	e := prepareOn(t, withGarbageCollector(t), &corev1.PersistentVolumeClaim{}, &corev1.Secret{})
	e.start()
	all := list{{Object: claim("listed", "1Gi")}, {Object: password("waits"), Once: true, Stage: 1}, {Object: claim("kept", "1Gi")}}
	all[0].Object.(*corev1.PersistentVolumeClaim).Spec.StorageClassName = new("none")
	e.apply(list{all[0], {Object: all[1].Object, Once: true}, all[2]})
	for _, child := range all {
		e.edit(child.Object, `[{"op":"replace","path":"/metadata/ownerReferences/0/apiVersion","value":"test.example.com/v1alpha1"}]`)
	}
	e.start()
	e.apply(all[:2])
	for _, child := range all {
		assert.Equal(t, "test.example.com/v1", stored(e, child.Object).GetOwnerReferences()[0].APIVersion, child.Object.GetName())
	}
	e.Delete("shop")
	for _, child := range all {
		require.Eventually(t, func() bool { return !e.exists(child.Object) }, patience, patience/1000, child.Object.GetName())
	}
}
