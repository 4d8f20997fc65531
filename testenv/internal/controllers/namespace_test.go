package controllers

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	metadatafake "k8s.io/client-go/metadata/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestATerminatingNamespaceTakesNothingFromItsSuccessor(t *testing.T) {
	for now, deletions := range map[types.UID]int{"old": 1, "new": 0} {
		requests := metadatafake.NewSimpleMetadataClient(runtime.NewScheme())
		c := &cluster{metadata: requests, typed: fake.NewClientBuilder().WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns", UID: now}}).Build()}
		actions := planNamespaces(snapshot{objects: []object{
			{kind{GroupKind: schema.GroupKind{Kind: "Namespace"}}, &metav1.ObjectMeta{Name: "ns", UID: "old", DeletionTimestamp: new(metav1.Now())}},
			{kind{GroupKind: schema.GroupKind{Kind: "ConfigMap"}}, &metav1.ObjectMeta{Namespace: "ns", Name: "a"}},
		}})
		require.Len(t, actions, 1)
		_ = actions[0].do(t.Context(), c) // The fake has no such ConfigMap.
		require.Len(t, requests.Actions(), deletions, now)
	}
}
