package crdguard

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPausesDoubleUpToALimitAndEndWithPeace(t *testing.T) {
	var f fight
	var pauses []time.Duration
	now := time.Now()
	for range 100 {
		pauses = append(pauses, f.remaining(now))
		now = now.Add(f.remaining(now))
		f = f.afterRepair(now)
	}
	assert.Equal(t, []time.Duration{0, 0, 0, time.Second, 2 * time.Second, 4 * time.Second}, pauses[:6])
	assert.Equal(t, longestPause, pauses[99])

	now = now.Add(longestPause + peace + time.Second)
	assert.Zero(t, f.afterRepair(now).remaining(now))
}

func TestOnlyTheOwnersOfAChangedPathAreNamed(t *testing.T) {
	entry := func(manager, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: metav1.NewFieldsV1(fields)}
	}
	crd := &metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{
		entry("argocd", `{"f:spec":{"f:versions":{}}}`),
		entry("labeler", `{"f:metadata":{"f:labels":{".":{},"f:app.example.com/name":{}}}}`),
		entry("bystander", `{"f:metadata":{"f:labels":{"f:app":{}}},"f:spec":{"f:names":{"f:kind":{}}}}`),
	}}
	assert.Equal(t, "argocd", writers(crd, []string{"spec.versions[0].served"}))
	assert.Equal(t, "argocd or labeler", writers(crd, []string{"metadata.labels.app.example.com/name", "spec.versions"}))
	assert.Equal(t, "an unrecorded writer", writers(crd, []string{"spec.names.shortNames"}))
}
