package children

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// eventLife is how long a cluster keeps an Event by default.
const eventLife = time.Hour

// announcer records what happens to children in Events about their owners.
type announcer struct {
	recorder events.EventRecorder
	kinds    kinds
	stalled  *cache.Expiring // the children that have been announced as such
}

type stalledChild struct {
	owner types.UID
	child store.Key
}

// announce gives no cause, since a child's status or the server's refusal may quote its contents.
func (a announcer) announce(owner client.Object, state State, deleting bool) {
	for _, r := range state {
		record := func(eventType, reason, note string) {
			// Without the child, the recorder would take the Events of two children for one series.
			child := &corev1.ObjectReference{APIVersion: a.kinds.find(r.Kind).gvk.GroupVersion().String(), Kind: r.Kind.Kind, Namespace: r.Key.Namespace, Name: r.Key.Name}
			a.recorder.Eventf(owner, child, eventType, reason, "Apply", "%s %s", r.name(), note)
		}
		switch {
		case r.Action == Recreated:
			record(corev1.EventTypeNormal, "ChildRecreated", "was deleted and is created again, to change an immutable field")
		case r.Action == Pruned && !deleting:
			record(corev1.EventTypeNormal, "ChildPruned", "was deleted, since it is no longer wanted")
		case r.Action == Repaired && r.drifted:
			record(corev1.EventTypeNormal, "ChildRepaired", "was edited by another writer, and that was undone")
		}
		key := stalledChild{owner.GetUID(), store.Key{Kind: r.Kind, NamespacedName: r.Key}}
		if r.Stalled && r.pending() {
			if _, known := a.stalled.Get(key); !known {
				a.stalled.Set(key, nil, eventLife)
				record(corev1.EventTypeWarning, "ChildStalled", "will not become ready unless something is changed")
			}
		} else if a.stalled.Len() > 0 {
			a.stalled.Delete(key)
		}
	}
}
