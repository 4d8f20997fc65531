package volumes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconcilekit/reconcilekit/children/internal/marks"
	"github.com/reconcilekit/reconcilekit/children/internal/volumes"
)

func data(size string) volumes.Sizes { return volumes.Sizes{"data": resource.MustParse(size)} }

// claim is unbound if it has no capacity.
func claim(request, capacity string, idle bool) volumes.Claim {
	c := &corev1.PersistentVolumeClaim{}
	c.Spec.Resources.Requests = corev1.ResourceList{"storage": resource.MustParse(request)}
	if capacity != "" {
		c.Status.Phase, c.Status.Capacity = corev1.ClaimBound, corev1.ResourceList{"storage": resource.MustParse(capacity)}
	}
	return volumes.Claim{PersistentVolumeClaim: c, Template: "data", Idle: idle}
}

func TestOnlyAnotherQuantityIsAChange(t *testing.T) {
	assert.Empty(t, data("1Gi").Changed(data("1073741824")))
	assert.Empty(t, data("1Gi").Changed(volumes.Sizes{"logs": {}}))
	assert.Len(t, data("1Gi").Changed(data("1G")), 1)
}

func TestClaimsAreKnownByName(t *testing.T) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(2)), Ordinals: &appsv1.StatefulSetOrdinals{Start: 5},
		Selector:             &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
	}}
	for _, tc := range []struct{ name, app, want string }{
		{"data-db-5", "db", "idle=false"}, {"data-db-6", "other", "idle=false"},
		{"data-db-4", "db", "idle=true"}, {"data-db-7", "db", "idle=true"}, {"data-db-7", "other", ""},
		{"data-db-1-5", "db", ""}, {"data-db--1", "db", ""}, {"data-db-05", "db", ""}, {"data-db-", "db", ""}, {"5", "db", ""},
	} {
		got := ""
		for _, c := range volumes.ClaimsOf(set, []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: tc.name, Labels: map[string]string{"app": tc.app}}}}) {
			got = fmt.Sprint("idle=", c.Idle)
		}
		assert.Equal(t, tc.want, got, tc)
	}
}

func TestResizes(t *testing.T) {
	for name, tc := range map[string]struct {
		request, capacity, wanted string
		unfinished, refused       bool
		resizes                   int
	}{
		"a smaller claim grows":             {request: "5", capacity: "5", wanted: "6", resizes: 1},
		"an equal one is left":              {request: "6", capacity: "5", wanted: "6"},
		"a larger one is left":              {request: "7", capacity: "5", wanted: "6"},
		"an unbound one cannot change":      {request: "5", wanted: "6"},
		"nothing shrinks":                   {request: "5", wanted: "4", refused: true},
		"an unfinished growth is corrected": {request: "5", capacity: "1", wanted: "4", unfinished: true, resizes: 1},
		"but not after a volume has grown":  {request: "5", capacity: "5", wanted: "4", unfinished: true, refused: true},
	} {
		resizes, err := volumes.Resizes([]volumes.Claim{claim(tc.request, tc.capacity, false)}, data("5"), data(tc.wanted), tc.unfinished)
		assert.Equal(t, tc.refused, err != nil, name)
		assert.Len(t, resizes, tc.resizes, name)
	}
}

func TestProgress(t *testing.T) {
	lost := claim("2", "1", false)
	lost.Status.Phase = corev1.ClaimLost
	for name, tc := range map[string]struct {
		claims                    []volumes.Claim
		ready, stalled, postponed bool
	}{
		"no claim":                   {ready: true},
		"grown":                      {claims: []volumes.Claim{claim("2", "2", false), claim("9", "3", false)}, ready: true},
		"not yet asked to grow":      {claims: []volumes.Claim{claim("1", "1", false)}},
		"idle and growing":           {claims: []volumes.Claim{claim("2", "1", true)}},
		"unbound":                    {claims: []volumes.Claim{claim("1", "", false)}},
		"idle and unbound":           {claims: []volumes.Claim{claim("1", "", true)}, ready: true, postponed: true},
		"a stall comes before waits": {claims: []volumes.Claim{claim("2", "1", false), lost, claim("2", "1", false)}, stalled: true},
	} {
		verdict, postponed := volumes.Progress(tc.claims, data("2"))
		assert.Equal(t, [3]bool{tc.ready, tc.stalled, tc.postponed}, [3]bool{verdict.Ready, verdict.Stalled, postponed}, name)
	}
}

func TestAPlaceholderKeepsFieldsThatHaveNoGoType(t *testing.T) {
	scheme, stored := marks.Scheme{Domain: "example.com"}, &unstructured.Unstructured{}
	require.NoError(t, stored.UnmarshalJSON([]byte(`{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"name":"db","uid":"1"},
		"spec":{"template":{"spec":{"future":9007199254740993}},"volumeClaimTemplates":[{"metadata":{"name":"data"}}]}}`)))
	set, err := volumes.Typed(stored)
	require.NoError(t, err)
	placeholder, err := volumes.Replace(scheme, stored, set, data("2Gi"), nil).Placeholder(scheme, stored)
	require.NoError(t, err)
	r, err := volumes.StoredIn(scheme, placeholder)
	require.NoError(t, err)
	future, _, _ := unstructured.NestedInt64(r.Set.Object, "spec", "template", "spec", "future")
	assert.EqualValues(t, 9007199254740993, future)

	placeholder.SetName(volumes.PlaceholderName("other"))
	_, err = volumes.StoredIn(scheme, placeholder)
	assert.ErrorContains(t, err, "damaged", "it may create only the set that it is named for")
}

func TestAPlaceholderHasAValidNameOfItsOwn(t *testing.T) {
	long := strings.Repeat("a", 29) + "." + strings.Repeat("b", 30)
	assert.Empty(t, validation.IsDNS1123Label(volumes.PlaceholderName(long)))
	assert.LessOrEqual(t, len(volumes.PlaceholderName(long)), 52, "a revision's name must fit in a label")
	assert.NotEqual(t, volumes.PlaceholderName(long+"1"), volumes.PlaceholderName(long+"2"))
}
