package draft

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/reconcilekit/reconcilekit/status"
)

func pod(message string) *corev1.Pod { return &corev1.Pod{Status: corev1.PodStatus{Message: message}} }

func TestAChangeStartsFromEachStatusThatTheServerMayHave(t *testing.T) {
	s, lost := From(pod("read")), errors.New("lost reply")
	save := func(to string, result error) (writes []string) {
		err := s.Save(pod(to), func(c Change[*corev1.Pod]) error {
			return c.Save(func(before, after *corev1.Pod) error {
				writes = append(writes, before.Status.Message+">"+after.Status.Message)
				return result
			})
		})
		require.Equal(t, result, err)
		require.Equal(t, result == nil, s.Has(pod(to)))
		return writes
	}
	require.True(t, s.Has(pod("read")))
	require.Equal(t, []string{"read>a"}, save("a", lost))
	require.False(t, s.Has(pod("read")))
	require.Equal(t, []*corev1.Pod{pod("read"), pod("a")}, s.ChangeTo(pod("read")).Before)
	require.Equal(t, []string{"read>a"}, save("b", lost), "no second save is put in doubt")
	require.Equal(t, []string{"read>a", "a>c"}, save("c", nil))
	require.Equal(t, []string{"c>d"}, save("d", status.ErrPruned))
	require.Equal(t, []string{"d>e", "read>e"}, save("e", nil))
	require.Equal(t, []string{"e>f"}, save("f", nil))
}

func TestTheRemainderLeavesWhatWasStoredToOthers(t *testing.T) {
	after := pod("stored")
	after.Status.Reason = "pruned"
	later := pod("another writer's")
	require.NoError(t, Change[*corev1.Pod]{[]*corev1.Pod{pod("")}, after}.Remainder(pod("stored")).Replay(later))
	require.Equal(t, corev1.PodStatus{Message: "another writer's", Reason: "pruned"}, later.Status)
}
