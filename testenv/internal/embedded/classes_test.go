package embedded

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

func TestAClaimIsProtectedIfItsControllerRuns(t *testing.T) {
	cfg, stop, err := Start(t.Context(), Options{ClaimController: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, stop()) }()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	claim, err = kubernetes.NewForConfigOrDie(cfg).CoreV1().PersistentVolumeClaims("default").Create(t.Context(), claim, metav1.CreateOptions{})
	require.NoError(t, err)
	require.Equal(t, []string{"kubernetes.io/pvc-protection"}, claim.Finalizers)
}
