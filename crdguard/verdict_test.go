package crdguard

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall"
)

func TestNothingIsRepairedOnTheWordOfAWatchThatIsBehind(t *testing.T) {
	first, second := &metav1.ObjectMeta{Generation: 1}, &metav1.ObjectMeta{Generation: 2}
	off := &metav1.ObjectMeta{Generation: 1, Annotations: map[string]string{Annotation: "off"}}
	newStatus := &metav1.ObjectMeta{Generation: 1, ResourceVersion: "9"}
	for _, live := range []*metav1.ObjectMeta{nil, second, off} {
		assert.Equal(t, awaitWatch, decide(crdinstall.Drifted, live, sighting{current: first}, "", false))
	}
	assert.Equal(t, repair, decide(crdinstall.Drifted, newStatus, sighting{current: first}, "", false))
	assert.Equal(t, repair, decide(crdinstall.Drifted, nil, sighting{release: "v1.0.0"}, "1.0.0", false))
	assert.Equal(t, yield, decide(crdinstall.Drifted, nil, sighting{release: "v1.0.0"}, "", false))
}
