package children_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/testenv"
)

func restartsOn(s *corev1.Secret) children.Child {
	return children.Child{Object: deployment("a", "shop:1"), RestartOn: map[string]client.Object{"pin": s}}
}

func (e *env) restartMark() string {
	return stored(e, deployment("a", "")).Spec.Template.Annotations["pin"]
}

// A value that differs for the same data, and is the same for other data, says nothing about it.
func TestNoAnnotationDependsOnASecretsData(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &appsv1.Deployment{})
	marks, fingerprints := map[string]bool{}, map[string]bool{}
	for _, pin := range []string{"1234", "5678", "1234"} {
		s := secret("a", pin)
		l := list{{Object: s}, restartsOn(s)}
		e.apply(l)
		assert.Equal(t, s.Data, stored(e, s).Data)
		marks[e.restartMark()], fingerprints[stored(e, s).Annotations[e.opts.Domain+"/fingerprint"]] = true, true
		s.Labels = map[string]string{"no": "restart"}
		e.apply(l, updated, unchanged)
		e.requireRest(l)
	}
	assert.Len(t, marks, 3)
	assert.Len(t, fingerprints, 1)
}

func TestASecretThatIsNoChildRestartsPodsWhenItsDataChanges(t *testing.T) {
	e := newEnv(t, &appsv1.Deployment{})
	theirs := create(e, secret("theirs", "1234"))
	marks := map[string]bool{}
	restartsAfter := func(patch string) int {
		e.edit(theirs, patch)
		e.apply(list{restartsOn(stored(e, theirs))})
		e.requireRest(list{restartsOn(stored(e, theirs))})
		marks[e.restartMark()] = true
		return len(marks) - 1
	}
	assert.Equal(t, 0, restartsAfter(`{}`))
	assert.Equal(t, 0, restartsAfter(`{"metadata":{"labels":{"a":"b"}}}`))
	assert.Equal(t, 1, restartsAfter(`{"stringData":{"pin":"5678"}}`))
	e.start()
	assert.Equal(t, 2, restartsAfter(`{"stringData":{"pin":"1234"}}`), "while the operator was down")

	_, err := e.try(list{restartsOn(secret("theirs", "1234"))})
	assert.ErrorIs(t, err, children.ErrInvalid, "it was not read from the cluster")
}

func TestAWebhookThatRewritesASecretRestartsNoPod(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &appsv1.Deployment{})
	s := secret("a", "vault:pin")
	testenv.Admit(t, server, here(e, s), func(s *corev1.Secret) error {
		s.Data["pin"] = []byte("1234")
		return nil
	}, testenv.AdmitOptions{})
	l := list{{Object: s}, restartsOn(s)}
	e.apply(l)
	e.apply(l)
	e.requireRequests(0)
	mark := e.restartMark()
	e.start()
	e.apply(l)
	assert.Equal(t, mark, e.restartMark())
	e.apply(l)
	e.requireRequests(0)
}

func TestDataThatAnotherReplicaWroteIsUndone(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	e.apply(listOf(secret("a", "new")))
	other, old := &env{t: t}, secret("a", "old")
	var err error
	other.kids, err = children.New(e.cluster(), e.ownerKind, e.opts)
	require.NoError(t, err)
	other.watch()
	_, err = other.kids.Apply(t.Context(), e.owner, listOf(old))
	require.NoError(t, err)
	e.untilAction(listOf(secret("a", "new")), updated)
	assert.Equal(t, secret("a", "new").Data, stored(e, old).Data)
}

func TestSecretsAreListedInPagesIfTheServerCannotStreamThem(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	var l list
	for i := range 101 {
		l = append(l, children.Child{Object: secret(fmt.Sprint("s", i), "1234")})
	}
	e.apply(l)
	testfixture.Intercept(e.Config, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !strings.HasSuffix(r.URL.Path, "/secrets") || !r.URL.Query().Has("sendInitialEvents") {
			return next.RoundTrip(r)
		}
		refusal := httptest.NewRecorder()
		refusal.WriteHeader(http.StatusUnprocessableEntity)
		return refusal.Result(), nil
	})
	e.Counter.Reset()
	e.start()
	assert.Len(t, e.requests(), 2)
	e.apply(l)
	e.requireRequests(0)
}

func pinned(pin string) list {
	s := secret("a", pin)
	return list{{Object: s}, restartsOn(s)}
}

func pinEnv(t *testing.T) *env {
	e := newEnv(t, &corev1.Secret{}, &appsv1.Deployment{})
	e.apply(pinned("1"))
	e.catchUp()
	return e
}

func TestAStrangersSecretIsNotOverwrittenFromAStaleCache(t *testing.T) {
	e := pinEnv(t)
	e.holdEvents()
	e.remove(secret("a", ""))
	create(e, secret("a", "theirs"))
	_, err := e.try(pinned("2"))
	assert.ErrorIs(t, err, children.ErrNameTaken)
	assert.Equal(t, "theirs", string(stored(e, secret("a", "")).Data["pin"]))
	assert.Empty(t, stored(e, secret("a", "")).OwnerReferences)
}

func TestADeletedSecretIsCreatedAgainThoughTheCacheIsBehind(t *testing.T) {
	e := pinEnv(t)
	e.holdEvents()
	e.remove(secret("a", ""))
	e.apply(pinned("2"), created, updated)
}

func TestARepairOfASecretRestartsNoPod(t *testing.T) {
	for name, harm := range map[string]func(*env){
		"edited":      func(e *env) { e.edit(secret("a", ""), `{"stringData":{"pin":"x"}}`) },
		"deleted":     func(e *env) { e.remove(secret("a", "")) },
		"annotations": func(e *env) { e.edit(secret("a", ""), `{"metadata":{"annotations":null}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			e := pinEnv(t)
			e.apply(pinned("2"))
			mark := e.restartMark()
			harm(e)
			e.until(pinned("2"), func(s children.State) bool { return s[0].Action != unchanged })
			e.requireRest(pinned("2"))
			assert.Equal(t, mark, e.restartMark())
		})
	}
}

func TestPodsRestartIfAnotherWroteTheNewDataFirst(t *testing.T) {
	e := pinEnv(t)
	mark := e.restartMark()
	e.edit(secret("a", ""), `{"stringData":{"pin":"2"}}`)
	e.start()
	e.apply(pinned("2"))
	assert.NotEqual(t, mark, e.restartMark())
}

func TestWhatAWebhookPutIntoASecretSurvivesARestart(t *testing.T) {
	for name, ops := range map[string][]admissionv1.OperationType{"create only": {admissionv1.Create}, "salted": nil} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, &corev1.Secret{}, &appsv1.Deployment{})
			testenv.Admit(t, server, here(e, secret("a", "")), func(s *corev1.Secret) error {
				if string(s.Data["pin"]) == "vault:pin" {
					s.Data["pin"] = []byte(rand.Text())
				}
				return nil
			}, testenv.AdmitOptions{Operations: ops})
			e.apply(pinned("vault:pin"))
			mark, value := e.restartMark(), string(stored(e, secret("a", "")).Data["pin"])
			e.requireRest(pinned("vault:pin"))
			e.Patch("shop", `{"spec":{"size":2}}`)
			e.owner = e.Get("shop")
			e.apply(pinned("vault:pin"))
			e.requireRest(pinned("vault:pin"))
			assert.Equal(t, mark, e.restartMark())
			assert.Equal(t, value, string(stored(e, secret("a", "")).Data["pin"]))
			e.apply(pinned("1234"), updated, updated)
			e.requireRest(pinned("1234"))
		})
	}
}

func TestAnImmutableSecretThatAWebhookRewroteSurvivesARestart(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	s := secret("a", "vault:pin")
	s.Immutable = new(true)
	testenv.Admit(t, server, here(e, s), func(s *corev1.Secret) error { s.Data["pin"] = []byte("1234"); return nil },
		testenv.AdmitOptions{Operations: []admissionv1.OperationType{admissionv1.Create}})
	e.apply(listOf(s))
	e.start()
	e.apply(listOf(s))
}
