package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestMetadataIsReadAlikeFromJSONAndProtobuf(t *testing.T) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a", ResourceVersion: "7"}}
	for _, mediaType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
		decode := func(obj runtime.Object) Object {
			body, err := runtime.Encode(scheme.Codecs.EncoderForVersion(format.Serializer, corev1.SchemeGroupVersion), obj)
			require.NoError(t, err)
			return Decode(body)
		}
		require.Equal(t, "ns/a", decode(secret).Key(), mediaType)
		require.EqualValues(t, 7, decode(secret).Revision(), mediaType)
		require.Zero(t, decode(&metav1.Status{Message: "gone"}), mediaType)
	}
	require.Zero(t, Decode([]byte("not an object")))
}

func TestAnObjectIsGoneOnceNothingHoldsIt(t *testing.T) {
	deleting := func(grace int64, finalizers ...string) Object {
		return Object{metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now()), DeletionGracePeriodSeconds: &grace, Finalizers: finalizers}}
	}
	require.True(t, Object{}.GoneAfter("delete"))
	require.False(t, Object{}.GoneAfter("patch"))
	require.False(t, deleting(0, "hold").GoneAfter("delete"))
	require.False(t, deleting(30).GoneAfter("delete"))
	require.True(t, deleting(0).GoneAfter("patch"))
}
