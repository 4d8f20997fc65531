package source_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/internal/testfixture"
	"github.com/reconcilekit/reconcilekit/source"
	"github.com/reconcilekit/reconcilekit/testenv"
)

type secretOptions = source.FilteredOptions[*corev1.Secret]

func newFiltered[T client.Object](t *testing.T, mgr manager.Manager, obj T, opts source.FilteredOptions[T]) *source.Filtered[T] {
	f, err := source.NewFiltered(mgr, "filtered", obj, opts)
	require.NoError(t, err)
	return f
}

func names[T client.Object](t *testing.T, f *source.Filtered[T], opts ...client.ListOption) (names []string) {
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	objs, err := f.List(ctx, opts...)
	require.NoError(t, err)
	for _, obj := range objs {
		names = append(names, obj.GetName())
	}
	return names
}

func createSecret(t *testing.T, namespace, name string, labels map[string]string) *corev1.Secret {
	s := secret(namespace, name)
	s.Labels, s.Data = labels, map[string][]byte{"key": []byte("value")}
	require.NoError(t, srv.Client().Create(t.Context(), s))
	return s
}

func TestEachInformerOfAKindHoldsOnlyItsOwnSelection(t *testing.T) {
	here, there := srv.Namespace(t), srv.Namespace(t)
	mark := map[string]string{here: "true"}
	marked := createSecret(t, here, "marked", mark)
	createSecret(t, here, "named", nil)
	createSecret(t, there, "far", mark)
	createSecret(t, there, "named", nil)

	cfg, counter := testenv.Count(srv.Config())
	mgr := newManager(t, cfg)
	byLabel := newFiltered(t, mgr, &corev1.Secret{}, secretOptions{Labels: labels.SelectorFromSet(mark)})
	byName := newFiltered(t, mgr, &corev1.Secret{}, secretOptions{Namespace: here, Fields: fields.OneTermEqualSelector("metadata.name", "named")})
	metadataOnly := newFiltered(t, mgr, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}},
		source.FilteredOptions[*metav1.PartialObjectMetadata]{Namespace: there, Trim: func(m *metav1.PartialObjectMetadata) { m.Labels = nil }})
	events := &recorder[*corev1.Secret]{}
	reconciled := addController(t, mgr, newSource(t, byLabel.Informer(), events))
	testenv.Run(t, mgr.Start)

	assert.ElementsMatch(t, []string{"far", "marked"}, names(t, byLabel))
	assert.Equal(t, []string{"named"}, names(t, byName))
	assert.Equal(t, []string{"far", "named"}, names(t, metadataOnly))
	far, err := metadataOnly.Get(t.Context(), client.ObjectKey{Namespace: there, Name: "far"})
	require.NoError(t, err)
	assert.Empty(t, far.Labels)

	watched := map[string]bool{}
	for _, r := range counter.Requests().For("secrets") {
		assert.NotEqual(t, "get", r.Verb)
		watched[r.Namespace] = true
	}
	assert.Equal(t, map[string]bool{"": true, here: true, there: true}, watched, "a Role suffices for one namespace")

	reconciled.await(t, "marked")
	marked.Labels = nil
	require.NoError(t, srv.Client().Update(t.Context(), marked))
	events.await(t, "delete marked")
	_, err = byLabel.Get(t.Context(), client.ObjectKeyFromObject(marked))
	assert.True(t, apierrors.IsNotFound(err), "the reader is as new as the event: %v", err)
}

func TestReaderQueriesTheCacheAndReturnsCopies(t *testing.T) {
	here, there := srv.Namespace(t), srv.Namespace(t)
	createSecret(t, here, "a", map[string]string{here: "", "team": "red", "tier": "1"})
	createSecret(t, here, "b", map[string]string{here: "", "team": "red", "tier": "2"})
	createSecret(t, there, "c", map[string]string{here: "", "team": "blue", "tier": "1"})
	label := func(key string) func(*corev1.Secret) []string {
		return func(s *corev1.Secret) []string { return []string{s.Labels[key]} }
	}
	mgr := newManager(t, srv.Config())
	f := newFiltered(t, mgr, &corev1.Secret{}, secretOptions{
		Labels:  labels.SelectorFromSet(labels.Set{here: ""}),
		Indexes: map[string]func(*corev1.Secret) []string{"team": label("team"), "tier": label("tier")},
	})
	key := client.ObjectKey{Namespace: here, Name: "a"}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := f.Get(ended, key)
	require.ErrorContains(t, err, "never started")
	assert.False(t, apierrors.IsNotFound(err), "an unsynced cache does not claim absence")

	testenv.Run(t, mgr.Start)
	assert.Equal(t, []string{"a", "b"}, names(t, f, client.InNamespace(here)))
	assert.Equal(t, []string{"b"}, names(t, f, client.MatchingLabels{"tier": "2"}))
	assert.Equal(t, []string{"a", "b"}, names(t, f, client.MatchingFields{"team": "red"}))
	assert.Equal(t, []string{"a"}, names(t, f, client.MatchingFields{"team": "red", "tier": "1"}))
	assert.Equal(t, []string{"c"}, names(t, f, client.MatchingFields{"tier": "1"}, client.InNamespace(there)))
	for want, opt := range map[string]client.ListOption{
		`no index "colour"`: client.MatchingFields{"colour": "red"},
		"only equal":        client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("team", "red")},
		"pages":             client.Limit(1),
	} {
		_, err := f.List(t.Context(), opt)
		assert.ErrorContains(t, err, want)
	}

	got, err := f.Get(t.Context(), key)
	require.NoError(t, err)
	clear(got.Data)
	listed, err := f.List(t.Context(), client.InNamespace(here))
	require.NoError(t, err)
	clear(listed[0].Data)
	got, err = f.Get(t.Context(), key)
	require.NoError(t, err)
	assert.Equal(t, "value", string(got.Data["key"]))
}

func TestInformerRunsOnAStandbyReplica(t *testing.T) {
	ns := srv.Namespace(t)
	createSecret(t, ns, "a", nil)
	require.NoError(t, srv.Client().Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "leader"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600))},
	}))
	opts := managerOptions()
	opts.LeaderElection, opts.LeaderElectionNamespace, opts.LeaderElectionID = true, ns, "leader"
	mgr, err := manager.New(srv.Config(), opts)
	require.NoError(t, err)
	f := newFiltered(t, mgr, &corev1.Secret{}, secretOptions{Namespace: ns})
	testenv.Run(t, mgr.Start)

	assert.Equal(t, []string{"a"}, names(t, f))
	select {
	case <-mgr.Elected():
		t.Fatal("the replica is not on standby")
	default:
	}
}

func TestTimeOutCarriesTheServersRefusal(t *testing.T) {
	cfg := srv.Config()
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if strings.HasSuffix(req.URL.Path, "/secrets") {
				return &http.Response{StatusCode: http.StatusForbidden, Request: req, Body: http.NoBody}, nil
			}
			return next.RoundTrip(req)
		})
	})
	mgr := newManager(t, cfg)
	src := newSource(t, newFiltered(t, mgr, &corev1.Secret{}, secretOptions{}).Informer(), &recorder[*corev1.Secret]{})
	testenv.Run(t, mgr.Start)
	require.NoError(t, src.Start(t.Context(), nil))

	expired, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	assert.Eventually(t, func() bool { return apierrors.IsForbidden(src.WaitForSync(expired)) }, deadline, tick)
}

func TestTheMetadataOfASecretHoldsNoneOfItsData(t *testing.T) {
	namespace := srv.Namespace(t)
	applied := secret(namespace, "applied")
	applied.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"stringData":{"key":"value"}}`, "other": "stays"}
	require.NoError(t, srv.Client().Create(t.Context(), applied))
	mgr := newManager(t, srv.Config())
	secrets := newFiltered(t, mgr, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}},
		source.FilteredOptions[*metav1.PartialObjectMetadata]{Namespace: namespace})
	testenv.Run(t, mgr.Start)

	cached, err := secrets.Get(t.Context(), client.ObjectKeyFromObject(applied))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"other": "stays"}, cached.Annotations)
}

func TestFilteredSetUpMistakesAreErrors(t *testing.T) {
	mgr := newManager(t, srv.Config())
	for want, opts := range map[string]secretOptions{
		`namespace "No"`:       {Namespace: "No"},
		"matches nothing":      {Labels: labels.Nothing()},
		"cannot be sent":       {Fields: fields.Nothing()},
		"label selector":       {Labels: labels.SelectorFromSet(labels.Set{"not a key": "x"})},
		`index "i" needs`:      {Indexes: map[string]func(*corev1.Secret) []string{"i": nil}},
		"must not be negative": {PollInterval: -1},
	} {
		_, err := source.NewFiltered(mgr, "f", &corev1.Secret{}, opts)
		assert.ErrorContains(t, err, want)
	}
	for want, obj := range map[string]client.Object{
		"must not be nil": nil,
		"cluster-scoped":  &corev1.Namespace{},
		"no kind":         &metav1.PartialObjectMetadata{},
		"set Optional":    widget("absent.example.com", ""),
	} {
		_, err := source.NewFiltered(mgr, "f", obj, source.FilteredOptions[client.Object]{Namespace: "ns"})
		assert.ErrorContains(t, err, want)
	}
	_, err := source.NewFiltered(mgr, "", &corev1.Secret{}, secretOptions{})
	assert.ErrorContains(t, err, "no name")
}

func TestWithoutStreamingAnInformerThatTrimsListsInPagesAndLosesNothing(t *testing.T) {
	namespace, cfg := srv.Namespace(t), srv.Config()
	createSecret(t, namespace, "b", nil)
	createSecret(t, namespace, "c", nil)
	var continued atomic.Int32
	testfixture.Intercept(cfg, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			return &http.Response{StatusCode: http.StatusUnprocessableEntity, Body: http.NoBody}, nil
		case strings.HasSuffix(r.URL.Path, "/secrets") && !query.Has("watch"):
			assert.Equal(t, "250", query.Get("limit"))
			assert.Empty(t, query.Get("resourceVersion"), "the server would ignore the limit")
			query.Set("limit", "1")
			r.URL.RawQuery = query.Encode()
			if !query.Has("continue") {
				break
			}
			if continued.Add(1) == 1 {
				return nil, apierrors.NewResourceExpired("the continue token is too old")
			}
			// This one sorts before the page that has been read.
			assert.NoError(t, client.IgnoreAlreadyExists(srv.Client().Create(t.Context(), secret(namespace, "a"))))
		}
		return next.RoundTrip(r)
	})
	mgr := newManager(t, cfg)
	f := newFiltered(t, mgr, &corev1.Secret{}, secretOptions{Namespace: namespace, Trim: func(s *corev1.Secret) { s.Data = nil }})
	testenv.Run(t, mgr.Start)
	assert.Subset(t, names(t, f), []string{"b", "c"})
	assert.Eventually(t, func() bool { return len(names(t, f)) == 3 }, deadline, 20*time.Millisecond)
}
