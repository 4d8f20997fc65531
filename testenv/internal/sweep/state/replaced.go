package state

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// life is the beginning or the end of an object.
type life struct {
	id     ID
	begins bool
	// earlier: it happened before the current step.
	earlier bool
}

// lives notes when the objects of one run come and go.
type lives struct {
	events  []life
	current map[ID]types.UID
	uids    sets.Set[types.UID] // of every object that there has been
}

// see takes the UID of the object that has a name now, or none if it is gone.
func (l *lives) see(id ID, uid types.UID) {
	if l.uids.Has(uid) {
		return
	}
	before, known := l.current[id]
	if before != "" || (!known && uid == "") {
		l.events = append(l.events, life{id: id})
	}
	l.current[id] = uid
	if uid != "" {
		l.uids.Insert(uid)
		l.events = append(l.events, life{id: id, begins: true})
	}
}

func (l *lives) beginStep() {
	for i := range l.events {
		l.events[i].earlier = true
	}
}

// Replaced returns the objects of got that were deleted and made again more often
// in the step than in either reference run. An object with a generated name
// replaces any other such object of its resource and namespace.
func Replaced(a, b, got Snapshot) (replaced []ID) {
	stable := stableNames(a, b)
	inA, inB, inGot := a.remade(stable), b.remade(stable), got.remade(stable)
	for _, obj := range got.objects {
		class := stable.class(obj.id)
		if !obj.garbage && inGot[class] > max(inA[class], inB[class]) {
			replaced = append(replaced, obj.id)
		}
	}
	return replaced
}

// remade counts, for each class, the step's new objects that followed a deleted one.
func (s Snapshot) remade(stable names) map[ID]int {
	gone, remade := map[ID]int{}, map[ID]int{}
	for _, e := range s.lives {
		class := stable.class(e.id)
		switch {
		case !e.begins:
			gone[class]++
		case gone[class] > 0:
			gone[class]--
			if !e.earlier {
				remade[class]++
			}
		}
	}
	return remade
}

// Precious reports whether objects of this resource hold data or run Pods, so
// that a new one is no substitute for the old.
func (id ID) Precious() bool {
	return slices.Contains(map[string][]string{
		"":                        {"persistentvolumeclaims", "persistentvolumes", "secrets", "namespaces", "pods", "replicationcontrollers"},
		"apps":                    {"deployments", "statefulsets", "daemonsets", "replicasets"},
		"batch":                   {"jobs", "cronjobs"},
		"apiextensions.k8s.io":    {"customresourcedefinitions"},
		"snapshot.storage.k8s.io": {"volumesnapshots"},
	}[id.Group], id.Resource)
}
