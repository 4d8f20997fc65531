package watches

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestARewoundCacheGetsNoVersionInBetween(t *testing.T) {
	event := func(kind, uid string, version int) metav1.WatchEvent {
		return metav1.WatchEvent{Type: kind, Object: runtime.RawExtension{Raw: fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":"%d"}}`, uid, version)}}
	}
	require.Equal(t, []metav1.WatchEvent{event("DELETED", "old", 2), event("MODIFIED", "other", 5), event("ADDED", "new", 6)}, lastOfEachObject([]metav1.WatchEvent{
		event("MODIFIED", "old", 1), event("DELETED", "old", 2), event("ADDED", "new", 3),
		event("MODIFIED", "other", 4), event("MODIFIED", "other", 5), event("MODIFIED", "new", 6),
	}))
}
