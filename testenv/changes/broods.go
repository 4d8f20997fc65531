package changes

import (
	"maps"
	"slices"
)

// broods knows which children to delete, to see them come back. For each resource it
// has those of the sample, and those of the spec that has the most, if that is more.
type broods map[string][2]brood

const ofSample, ofLargest = 0, 1

type brood struct {
	parent *trial // nil if the sample is skipped
	size   int
}

// note takes a lane that was created with the spec that parent ends with.
func (b broods) note(c *cast, parent *trial, l *lane) {
	counts := childCounts(l, l.ends[creating])
	for _, sample := range c.subjects {
		counts[sample.id.Resource]--
	}
	delete(counts, "jobs") // One that is gone may have done its work.
	for resource, size := range counts {
		known := b[resource]
		switch {
		case parent == nil || parent.name == sampleName:
			known[ofSample] = brood{parent, size}
		case size > max(known[ofSample].size, known[ofLargest].size):
			known[ofLargest] = brood{parent, size}
		}
		b[resource] = known
	}
}

// trials deletes one child each, since the loss of another may wake the operator.
func (b broods) trials(of int) (all []*trial) {
	for _, resource := range slices.Sorted(maps.Keys(b)) {
		known := b[resource][of]
		for n := 0; n < known.size && known.parent != nil; n++ {
			all = append(all, &trial{name: known.parent.name, subject: known.parent.subject, Change: known.parent.Change, secrets: known.parent.secrets, drop: &child{resource, n}})
		}
	}
	return all
}

// childCounts counts by resource what the operator has created since the lane's start.
func childCounts(l *lane, e end) map[string]int {
	counts, before := map[string]int{}, l.ends[starting].Created()
	for _, id := range e.Created() {
		if !slices.Contains(before, id) {
			counts[id.Resource]++
		}
	}
	return counts
}
