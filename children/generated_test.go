package children_test

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/reconcilekit/reconcilekit/children"
	"github.com/reconcilekit/reconcilekit/testenv"
)

type values = map[string][]byte

// login has new values for its two keys each time.
func login() children.Child {
	s := password("a")
	s.StringData = map[string]string{"key": rand.Text()}
	return children.Child{Object: s, Once: true}
}

func withURL(host string) children.Child {
	c := login()
	c.Derive = func(v values) values { return values{"url": []byte(string(v["password"]) + "@" + host)} }
	return c
}

func rotated(c children.Child, request string) children.Child {
	c.Rotate = map[string]string{"password": request}
	return c
}

func (e *env) values() values { return stored(e, password("a")).Data }

func TestAKeyThatIsAddedLaterIsGeneratedAndNoOtherChanges(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	e.apply(list{{Object: password("a"), Once: true}})
	first := e.values()
	e.apply(list{login()}, updated)
	e.requireRequests(1)
	second := e.values()
	assert.Equal(t, first["password"], second["password"])
	assert.NotEmpty(t, second["key"])
	e.requireRest(list{login()})
	e.apply(list{{Object: password("a"), Once: true}}, unchanged)
	assert.Equal(t, second, e.values())
}

func TestDerivedKeysFollowTheListAndTheStoredValues(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	e.apply(list{login()})
	first := e.values()
	url := func() string { return string(e.values()["url"]) }

	e.apply(list{withURL("old")}, updated)
	assert.Equal(t, string(first["password"])+"@old", url())
	e.requireRest(list{withURL("old")})
	e.apply(list{withURL("new")}, updated)
	assert.Equal(t, string(first["password"])+"@new", url())

	e.edit(password("a"), `{"stringData":{"password":"by-hand"}}`)
	e.untilAction(list{withURL("new")}, updated)
	assert.Equal(t, "by-hand@new", url())
	e.edit(password("a"), `{"stringData":{"url":"edited"}}`)
	e.untilAction(list{withURL("new")}, repaired)
	assert.Equal(t, "by-hand@new", url())

	e.apply(list{login()}, updated)
	assert.Equal(t, values{"password": []byte("by-hand"), "key": first["key"]}, e.values())
	e.remove(password("a"))
	e.untilAction(list{withURL("new")}, created)
	assert.Equal(t, string(e.values()["password"])+"@new", url())
}

func TestWhatAWebhookMakesOfAGeneratedSecretIsNoFight(t *testing.T) {
	for name, rewrite := range map[string]func(values){
		"the same":    func(v values) { v["url"] = []byte("resolved") },
		"always anew": func(v values) { v["url"] = []byte(rand.Text()) },
		"nothing":     func(v values) { delete(v, "key") },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, &corev1.Secret{})
			testenv.Admit(t, server, here(e, password("a")), func(s *corev1.Secret) error { rewrite(s.Data); return nil }, testenv.AdmitOptions{})
			e.apply(list{withURL("vault")}, created)
			e.apply(list{withURL("vault")}, unchanged)
			e.requireRequests(0)
		})
	}
}

func TestAPanicFailsOnlyThatSecret(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	state, err := e.try(list{
		{Object: password("a"), Once: true, Derive: func(values) values { panic("oops") }},
		{Object: password("b"), Once: true, Provision: func(context.Context, values) error { panic("oops") }},
		{Object: password("c"), Once: true},
	})
	assert.ErrorContains(t, err, "Derive panicked")
	assert.Equal(t, []children.Action{failed, failed, created}, actions(state))
}

func TestMistakesInGeneratedValuesAreInvalid(t *testing.T) {
	e := newEnv(t, &corev1.Secret{}, &corev1.ConfigMap{})
	for cause, c := range map[string]children.Child{
		"a Secret with Once": {Object: configMap("a"), Once: true, Derive: withURL("").Derive},
		"no value of its":    {Object: secret("a", "1"), Once: true, Rotate: map[string]string{"password": "1"}},
		"both in the Secret": {Object: secret("a", "1"), Once: true, Derive: func(values) values { return values{"pin": nil} }},
		`"hash" each time`:   {Object: secret("a", "1"), Once: true, Derive: func(values) values { return values{"hash": []byte(rand.Text())} }},
	} {
		_, err := e.try(list{c})
		require.ErrorIs(t, err, children.ErrInvalid)
		assert.ErrorContains(t, err, cause)
		e.requireRequests(0)
	}
}

func TestAValueIsRotatedOnceForEachRequest(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	e.apply(list{rotated(withURL("db"), "")})
	first, seen := e.values(), map[string]bool{}
	passwordsAfter := func(request string) int {
		e.apply(list{rotated(withURL("db"), request)})
		e.requireRest(list{rotated(withURL("db"), request)})
		now := e.values()
		assert.Equal(t, values{"key": first["key"], "password": now["password"], "url": []byte(string(now["password"]) + "@db")}, now)
		seen[string(now["password"])] = true
		return len(seen)
	}
	assert.Equal(t, 1, passwordsAfter(""))
	assert.Equal(t, 2, passwordsAfter("may"))
	assert.Equal(t, 2, passwordsAfter(""))
	assert.Equal(t, 2, passwordsAfter("may"))
	e.edit(password("a"), `{"metadata":{"annotations":null}}`)
	e.catchUp()
	assert.Equal(t, 2, passwordsAfter("may"), "the loss of our marks is no request")
	assert.Equal(t, 3, passwordsAfter("june"))

	before := stored(e, password("a"))
	e.Patch("shop", `{"spec":{"size":7}}`)
	e.apply(list{rotated(withURL("db"), "may")}, children.Waiting) // on the word of a stale owner
	e.requireUntouched(before)
}

func TestAnAdoptedCopyIsNotRotated(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	e.apply(list{{Object: password("other"), Once: true}})
	copied := duplicate(e, password("other"), func(s *corev1.Secret) { s.Name, s.OwnerReferences = "a", nil })
	e.apply(list{rotated(children.Child{Object: password("a"), Once: true, Adopt: true}, "may")}, adopted, kept)
	assert.Equal(t, copied.Data, e.values())
}

func TestTheServiceGetsTheStoredValuesBackIfTheNewOnesAreRefused(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	var service string
	with := func(request string) list {
		c := rotated(login(), request)
		c.Provision = func(_ context.Context, v values) error { service = string(v["password"]); return nil }
		return list{c}
	}
	e.apply(with(""))
	var tried atomic.Bool
	testenv.Admit(t, server, here(e, password("a")), func(*corev1.Secret) error {
		if tried.Swap(true) {
			return errors.New("only the first dry run passes")
		}
		return nil
	}, testenv.AdmitOptions{})
	_, err := e.try(with("may"))
	require.Error(t, err)
	assert.Equal(t, string(e.values()["password"]), service)

	e.Delete("shop")
	e.catchUp()
	service = ""
	e.apply(with(""), waiting)
	assert.Empty(t, service, "nothing would clean up after an owner that has gone")
}

func TestOnlyWhatTheServiceHasIsStored(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	var service string
	var down error
	provisioned := func(request string) list {
		c := rotated(login(), request)
		c.Provision = func(_ context.Context, v values) error {
			if down == nil {
				service = string(v["password"])
			}
			return down
		}
		return list{c}
	}
	inStep := func() string {
		t.Helper()
		require.Equal(t, string(e.values()["password"]), service)
		return service
	}

	_, err := e.kids.Plan(t.Context(), e.owner, provisioned(""))
	require.NoError(t, err)
	assert.Empty(t, service)
	down = errors.New("the service is down")
	_, err = e.try(provisioned(""))
	require.ErrorIs(t, err, down)
	assert.False(t, e.exists(password("a")))

	// Another replica, whose cache has not seen the Secret, must not give the service a password of its own.
	release, behind := e.holdEvents(), e.kids
	e.kids, err = children.New(e.cluster(), e.ownerKind, e.opts)
	require.NoError(t, err)
	release()
	e.watch()
	release, down = e.holdEvents(), nil
	e.apply(provisioned(""), created)
	first := inStep()
	lagging := provisioned("")
	lagging[0].Provision = func(_ context.Context, v values) error {
		assert.Equal(t, first, string(v["password"]))
		return nil
	}
	_, err = behind.Apply(t.Context(), e.owner, lagging)
	require.NoError(t, err)
	release()

	down = errors.New("the service is down")
	_, err = e.try(provisioned("may"))
	require.ErrorIs(t, err, down)
	assert.Equal(t, first, inStep())
	down = nil
	e.apply(provisioned("may"), updated)
	assert.NotEqual(t, first, inStep())

	service = "lost"
	e.requireRest(provisioned("may"))
	inStep()
}

func TestAStrangersValuesAreNotProvisioned(t *testing.T) {
	e := newEnv(t, &corev1.Secret{})
	create(e, password("a"))
	c := login()
	c.Provision = func(context.Context, values) error { return errors.New("it was called") }
	_, err := e.try(list{c})
	assert.ErrorIs(t, err, children.ErrNameTaken)
}
