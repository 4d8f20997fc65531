package refs

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata/fake"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestAnInformerOfMetadataKeepsNoAnnotation(t *testing.T) {
	kind, scheme, mapper := corev1.SchemeGroupVersion.WithKind("Secret"), fake.NewTestScheme(), meta.NewDefaultRESTMapper(nil)
	require.NoError(t, metav1.AddMetaToScheme(scheme))
	mapper.Add(kind, meta.RESTScopeNamespace)
	secret := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: "a", Name: "s", Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "hunter2"},
	}}
	secret.SetGroupVersionKind(kind)

	informer := informers{fake.NewSimpleMetadataClient(scheme, secret), mapper}.informer(kind, metav1.NamespaceAll)
	go informer.RunWithContext(t.Context())
	require.True(t, toolscache.WaitFor(t.Context(), "", informer.HasSyncedChecker()))
	cached := informer.GetStore().List()
	require.Len(t, cached, 1)
	require.Empty(t, cached[0].(*metav1.PartialObjectMetadata).Annotations)
}
