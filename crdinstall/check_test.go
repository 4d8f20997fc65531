package crdinstall_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/crdinstall"
	"github.com/reconcilekit/reconcilekit/internal/apirequest"
)

func TestCheckReportsSkewByReadingCRDsAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := func(kind, properties string) *crd { return c.define(kind, ver("v1", properties)) }
	held := def("Fox", size)
	held.Finalizers = []string{"example.com/hold"}
	c.mustApply(crdinstall.Options{Release: "v1.0.0"}, def("Ant", size), def("Cat", sizeAndColor), held)
	c.mustApply(crdinstall.Options{Release: "v2.0.0"}, def("Dog", sizeAndColor), def("Eel", size))
	require.NoError(t, c.crds.Delete(t.Context(), held.Name, metav1.DeleteOptions{}))

	c.counter.Reset()
	set := c.set(def("Ant", size), def("Bee", size), def("Cat", size), def("Dog", size), def("Eel", size), held)
	skews, err := c.installer(crdinstall.Options{Release: "v1.0.0"}).Check(t.Context(), set)
	require.NoError(t, err)
	var states []crdinstall.State
	for _, skew := range skews {
		states = append(states, skew.State)
	}
	assert.Equal(t, []crdinstall.State{crdinstall.InSync, crdinstall.Missing, crdinstall.Drifted, crdinstall.Newer, crdinstall.InSync, crdinstall.Terminating}, states)
	assert.Equal(t, []string{"spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.color"}, skews[2].Changes)
	assert.Equal(t, "v2.0.0", skews[3].Release)
	assert.Equal(t, c.counter.Requests(), c.counter.Requests().For(crds).Reads())
}

func TestExistsAnswersPerKindAndServedVersion(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	def := c.define("Widget", ver("v1", size), ver("v2", size))
	def.Spec.Versions[1].Served = false
	c.install(def)

	c.counter.Reset()
	for gvk, want := range map[schema.GroupVersionKind]bool{
		{Group: c.group, Version: "v1"}:                 true,
		{Group: c.group, Version: "v1", Kind: "Widget"}: true,
		{Group: c.group, Version: "v1", Kind: "Gadget"}: false,
		{Group: c.group, Version: "v2", Kind: "Widget"}: false,
		{Group: "no." + c.group, Version: "v1"}:         false,
		{Version: "v1", Kind: "Secret"}:                 true,
	} {
		got, err := c.installer(crdinstall.Options{}).Exists(t.Context(), gvk)
		require.NoError(t, err)
		assert.Equal(t, want, got, gvk)
	}
	assert.Empty(t, c.counter.Requests().For(crds))
}

func TestAFailedReadIsNotTakenForAbsence(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusForbidden, http.StatusServiceUnavailable} {
		c := newCluster(t)
		c.intercept(func(apirequest.Request, func() (*http.Response, error)) (*http.Response, error) { return reply(code) })
		installer := c.installer(crdinstall.Options{})
		_, err := installer.Exists(t.Context(), schema.GroupVersionKind{Group: c.group, Version: "v1"})
		require.Error(t, err)
		if code == http.StatusForbidden {
			skews, err := installer.Check(t.Context(), c.set(c.widgets(size)))
			require.Error(t, err)
			assert.Equal(t, crdinstall.Unknown, skews[0].State)
			_, err = installer.Delete(t.Context(), c.set(c.widgets(size)))
			require.Error(t, err)
		}
	}
}
