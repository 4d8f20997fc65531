package state

import "k8s.io/apimachinery/pkg/util/sets"

// names has the names and namespaces that were the same in two runs.
type names sets.Set[string]

func stableNames(a, b Snapshot) names {
	of := func(s Snapshot) sets.Set[string] {
		all := sets.New("")
		for _, e := range s.lives {
			all.Insert(e.id.Namespace, e.id.Name)
		}
		return all
	}
	return names(of(a).Intersection(of(b)))
}

// class is id with "*" for a name that differs from run to run.
func (n names) class(id ID) ID {
	if _, stable := n[id.Namespace]; !stable {
		id.Namespace = "*"
	}
	if _, stable := n[id.Name]; !stable {
		id.Name = "*"
	}
	return id
}
