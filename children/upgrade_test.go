package children_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

// released is the list from which testdata/6ccb1d5.yaml was written, without
// its two last children: a Secret with Once, and a ConfigMap.
func released(theirs *corev1.Secret) list {
	settings, once, pin := configMap("settings", "k", "v"), password("password"), secret("pin", "1234")
	return list{
		{Object: deployment("a", "shop:1"), RestartOn: map[string]client.Object{"settings": settings, "password": once, "pin": pin, "theirs": theirs}},
		{Object: settings}, {Object: once, Once: true}, {Object: pin},
		{Object: job("a", "shop:1")},
		{Object: claim("data", "1Gi"), Prune: children.PruneNever},
		{Object: in("far", configMap("far", "k", "v"))},
	}
}

// prepareRelease has a server of its own, since the stored hashes cover the
// namespace, the domain and the owner's UID. It collects no garbage.
func prepareRelease(t *testing.T) *env {
	opts := serverOptions()
	opts.Controllers = testenv.Rollouts
	e := prepareOn(t, testenv.NewWith(t, opts), &appsv1.Deployment{}, &batchv1.Job{}, &corev1.ConfigMap{}, &corev1.Secret{}, &corev1.PersistentVolumeClaim{})
	for _, name := range []string{"shop", "far", "restored"} {
		require.NoError(t, e.Other.Create(t.Context(), &corev1.Namespace{ObjectMeta: named(name)}))
	}
	e.Namespace, e.opts.Domain = "shop", domain
	return e
}

// storeRelease stores the children of testdata/6ccb1d5.yaml, and returns them.
// To the Applier, their owner has the UID that it had then.
func (e *env) storeRelease() (all []client.Object) {
	text, err := os.ReadFile("testdata/6ccb1d5.yaml")
	require.NoError(e.t, err)
	var oldAndNew []string // the workload comes last, since it names the UID of a Secret
	for _, document := range slices.Backward(strings.Split(string(text), "---\n")[1:]) {
		old := &unstructured.Unstructured{}
		require.NoError(e.t, yaml.Unmarshal([]byte(strings.NewReplacer(oldAndNew...).Replace(document)), &old.Object))
		if old.GetKind() == "Widget" {
			e.owner = e.Create("shop", cleanUp)
			e.disguiseOwner(old.GetUID())
			continue
		}
		obj := old.DeepCopy()
		obj.SetUID("")
		obj.SetResourceVersion("")
		if obj.GetKind() == "Job" { // the server makes these anew
			unstructured.RemoveNestedField(obj.Object, "spec", "selector")
			unstructured.RemoveNestedField(obj.Object, "spec", "template", "metadata")
		}
		obj = create(e, obj)
		entries := old.GetManagedFields()
		for i := range entries { // an entry is no older than its object
			entries[i].Time = new(obj.GetCreationTimestamp())
		}
		e.setManagedFields(obj, entries)
		all, oldAndNew = append(all, stored(e, obj)), append(oldAndNew, string(old.GetUID()), string(obj.GetUID()))
	}
	return all
}

func (e *env) setManagedFields(obj client.Object, entries []metav1.ManagedFieldsEntry) {
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {ManagedFields: entries}})
	require.NoError(e.t, err)
	e.edit(obj, string(patch))
}

func (e *env) disguiseOwner(uid types.UID) {
	actual := e.owner.UID
	e.owner.UID = uid
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		reply, err := next.RoundTrip(r)
		if err != nil || !strings.HasSuffix(r.URL.Path, "/widgets/shop") {
			return reply, err
		}
		body, err := io.ReadAll(reply.Body)
		assert.NoError(e.t, reply.Body.Close())
		reply.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(actual), []byte(uid))))
		return reply, err
	})
}

func TestTheChildrenOfTheLastReleaseGetTheirMarkInOneWriteThatChangesNothingElse(t *testing.T) {
	e := prepareRelease(t)
	before, theirs := e.storeRelease(), create(e, secret("theirs", "1234"))
	copied := duplicate(e, configMap("dropped"), func(c *corev1.ConfigMap) { c.Name = "copy" })
	l := released(theirs)
	e.awaitRollout(deployment("a", ""))
	e.start()
	require.Len(t, e.apply(l), len(l)+2)
	assert.Len(t, e.requests().Writes(), len(l))
	state := e.until(l, func(s children.State) bool { return s[len(s)-1].Action == pruned })
	assert.Equal(t, []children.Action{kept, pruned}, actions(state[len(l):]), "the password, and the ConfigMap")
	e.requireUntouched(copied)
	for _, old := range before {
		if strings.HasPrefix(old.GetName(), "dropped") {
			continue
		}
		was, is := old.(*unstructured.Unstructured), stored(e, old.(*unstructured.Unstructured))
		assert.Equal(t, was.GetUID(), is.GetUID())
		assert.Equal(t, []any{was.Object["spec"], was.Object["data"]}, []any{is.Object["spec"], is.Object["data"]}, was.GetName())
		assert.NotEmpty(t, is.GetAnnotations()[domain+"/child-identity"])
		if fingerprint := domain + "/fingerprint"; was.GetKind() != "Deployment" { // its template names a new UID
			same := was.GetAnnotations()[fingerprint] == is.GetAnnotations()[fingerprint]
			assert.Equal(t, was.GetKind() != "Secret", same, "only a Secret's fingerprint is replaced: %s", was.GetName())
		}
	}
	e.requireRest(l)

	hashes := stored(e, deployment("a", "")).Spec.Template.Annotations
	l[3].Object.(*corev1.Secret).Data["pin"] = []byte("5678")
	e.apply(l)
	now := stored(e, deployment("a", "")).Spec.Template.Annotations
	assert.NotEqual(t, hashes["pin"], now["pin"])
	assert.Equal(t, hashes["theirs"], now["theirs"])

	l[6].Object.(*corev1.ConfigMap).Data["k"] = "new"
	e.apply(l)
	assert.Len(t, e.requests().For("configmaps"), 1, "the first change after the upgrade")
}

func TestABackupOfTheLastReleaseIsRestoredIntoAnotherNamespace(t *testing.T) {
	e := prepareRelease(t)
	e.storeRelease()
	token, pin := restore(e, password("password"), "restored"), restore(e, secret("pin", ""), "restored")
	e.setManagedFields(pin, stored(e, secret("pin", "")).ManagedFields) // as Velero does
	pin = stored(e, pin)
	e.start()
	_, err := e.kids.Prune(t.Context(), e.owner, released(nil))
	require.NoError(t, err)
	e.requireUntouched(token, pin)

	e.Namespace = "restored"
	e.owner = create(e, &Shop{ObjectMeta: named("shop")})
	e.apply(list{{Object: password("password"), Once: true}, {Object: secret("pin", "1234")}}, adopted, adopted)
	assert.Equal(t, token.Data, stored(e, token).Data)
}

func TestARestoredCopyOfAFarChildOfTheLastReleaseStays(t *testing.T) {
	e := prepareRelease(t)
	e.storeRelease()
	far := in("far", configMap("far"))
	copied := restore(e, far, "restored")
	entries := stored(e, far).ManagedFields
	entries[0].Time = new(metav1.NewTime(copied.CreationTimestamp.Add(-time.Hour)))
	e.setManagedFields(copied, entries) // as Velero does
	e.start()
	_, err := e.kids.Prune(t.Context(), e.owner, released(nil))
	require.NoError(t, err)
	assert.True(t, e.exists(copied))
}
