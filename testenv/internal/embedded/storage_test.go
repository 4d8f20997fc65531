package embedded

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestAWriteIsRefusedIfCanceledBeforeItBeginsAndFinishedIfAfter(t *testing.T) {
	silenceKlog()
	endpoint, stop, err := startEtcd(t.Context(), t.TempDir())
	require.NoError(t, err)
	defer func() { require.NoError(t, stop()) }()
	getter := uncachedOptions(endpoint, scheme.Codecs.LegacyCodec(corev1.SchemeGroupVersion))
	opts, err := getter.GetRESTOptions(corev1.Resource("secrets"), nil)
	require.NoError(t, err)
	s, destroy, err := opts.Decorator(opts.StorageConfig, "/secrets", nil,
		func() runtime.Object { return &corev1.Secret{} }, func() runtime.Object { return &corev1.SecretList{} }, nil, nil, nil)
	require.NoError(t, err)
	defer destroy()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	write := func(name string) error {
		return s.GuaranteedUpdate(ctx, "/secrets/"+name, &corev1.Secret{}, true, nil,
			func(runtime.Object, storage.ResponseMeta) (runtime.Object, *uint64, error) {
				cancel()
				return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil, nil
			}, nil)
	}
	require.NoError(t, write("begun"))
	require.ErrorIs(t, write("late"), context.Canceled)

	var stored corev1.SecretList
	require.NoError(t, s.GetList(t.Context(), "/secrets", storage.ListOptions{Recursive: true, Predicate: storage.Everything}, &stored))
	require.Len(t, stored.Items, 1)
	require.Equal(t, "begun", stored.Items[0].Name)
}
