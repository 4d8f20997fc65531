package changes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/plan"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// nominalCost turns a limit on time into a number of changes that is the same on every machine.
const nominalCost = 500 * time.Millisecond

const noValue = "no value is known for the field; give some"

// planAll returns the changes of every sample, and the fields that get none.
func (c *cast) planAll(values map[string][]string) (trials []*trial, unknown []Omission, _ error) {
	unmet := sets.KeySet(values)
	for i, sample := range c.subjects {
		var prefix string
		if len(c.subjects) > 1 {
			prefix = strings.ToLower(sample.GetKind()) + "." + sample.GetName() + "/"
		}
		if slices.ContainsFunc(c.subjects[:i], func(s subject) bool { return s.GetKind() == sample.GetKind() && s.GetName() == sample.GetName() }) {
			prefix = sample.GetNamespace() + "." + prefix
		}
		peers := c.peers()
		if !slices.ContainsFunc(c.fixtures, func(obj *unstructured.Unstructured) bool { return obj.GetName() == sample.GetName() }) {
			delete(peers, sample.GetName()) // Its own name is no reference.
		}
		p, err := plan.New(sample.schema(), sample.Object, "spec", plan.Sources{Values: values, Peers: peers})
		if err != nil {
			return nil, nil, err
		}
		for _, change := range p.Changes {
			trials = append(trials, &trial{name: prefix + change.Name(), subject: i, Change: change})
		}
		for _, path := range p.Unknown {
			unknown = append(unknown, Omission{Name: prefix + path.String(), Why: noValue})
		}
		unmet = unmet.Difference(p.Given)
	}
	if len(unmet) > 0 {
		return nil, nil, fmt.Errorf("values are given for %q, which no sample can have; a path is like spec.ports[0].name", sets.List(unmet))
	}
	return trials, unknown, nil
}

// peers has for the name of each sample those of the other samples of its kind.
func (c *cast) peers() map[string][]string {
	all, peers := slices.Concat(c.namespaces, c.shared, c.fixtures), map[string][]string{}
	for _, sample := range c.subjects {
		all = append(all, sample.Unstructured)
	}
	for _, a := range all {
		for _, b := range all {
			if a.GetName() != b.GetName() && a.GetKind() == b.GetKind() && a.GetNamespace() == b.GetNamespace() && c.standsIn(b.GetName(), a.GetName()) {
				peers[a.GetName()] = append(peers[a.GetName()], b.GetName())
			}
		}
	}
	return peers
}

// standsIn reports whether each fixture with the name has one of its kind that is named other.
// A field does not tell to which kind it refers.
func (c *cast) standsIn(other, name string) bool {
	return !slices.ContainsFunc(c.fixtures, func(obj *unstructured.Unstructured) bool { return obj.GetName() == name && c.lacksPeer(obj, other) })
}

func (c *cast) lacksPeer(obj *unstructured.Unstructured, name string) bool {
	return !slices.ContainsFunc(c.fixtures, func(peer *unstructured.Unstructured) bool {
		return peer.GetName() == name && peer.GetKind() == obj.GetKind() && peer.GetNamespace() == obj.GetNamespace()
	})
}

// addPeers copies each fixture that a spec names and that has no peer, so that the
// reference can be changed to an object that exists.
func (c *cast) addPeers() {
	for _, sample := range c.subjects {
		spec, _ := json.Marshal(sample.Object["spec"]) // It came from JSON.
		for _, obj := range c.fixtures {
			name := obj.GetName()
			if c.peers()[name] == nil && c.lacksPeer(obj, name+"-2") && bytes.Contains(spec, []byte(`"`+name+`"`)) {
				c.fixtures, c.copies = append(c.fixtures, copyAs(obj, name+"-2")), append(c.copies, name+"-2")
			}
		}
	}
}

// copyAs leaves out the addresses of a Service, which no other can have.
func copyAs(obj *unstructured.Unstructured, name string) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	obj.SetName(name)
	if spec, _ := obj.Object["spec"].(plan.Object); obj.GetKind() == "Service" && spec["clusterIP"] != "None" {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
		delete(spec, "healthCheckNodePort")
		ports, _ := spec["ports"].([]plan.Value)
		for _, port := range ports {
			fields, _ := port.(plan.Object)
			delete(fields, "nodePort")
		}
	}
	return obj
}

// limit splits trials into those that fit the options' limits and the rest, each in their order.
func limit(trials []*trial, opts Options) (picked []*trial, left []Omission) {
	n := cmp.Or(opts.MaxChanges, len(trials))
	if opts.MaxTime > 0 {
		n = min(n, max(1, int(opts.MaxTime/nominalCost)))
	}
	ranked := slices.SortedStableFunc(slices.Values(trials), func(a, b *trial) int {
		return cmp.Or(trueFirst(a.First, b.First), len(a.Field)-len(b.Field))
	})
	fit := sets.New(ranked[:min(n, len(ranked))]...)
	for _, t := range trials {
		if fit.Has(t) {
			picked = append(picked, t)
		} else {
			left = append(left, Omission{Name: t.name, Why: "they are past the limit"})
		}
	}
	return picked, left
}

// specKey is equal for two lanes that are created alike.
type specKey struct {
	subject int
	spec    string
}

func (c *cast) keyOf(subject int, doc plan.Object) specKey {
	spec, _ := json.Marshal(doc["spec"]) // It came from JSON.
	if sample, _ := json.Marshal(c.subjects[subject].Object["spec"]); slices.Equal(spec, sample) {
		return specKey{}
	}
	return specKey{subject, string(spec)}
}

// validator asks the server about each spec once, in a dry run.
type validator struct {
	*cast
	session *session
	// secrets are those of the samples, since no operator runs in the session.
	secrets state.Secrets
	answers map[specKey]error
}

// mend gives a trial specs that the server accepts, or else an omission.
func (v validator) mend(ctx context.Context, t *trial) error {
	comes := t.Field
	if t.Sibling != nil {
		comes = t.Sibling
	}
	from, err := v.firstAccepted(ctx, t.subject, t.From, t.Field)
	if err == nil {
		t.From = from
		t.To, err = v.firstAccepted(ctx, t.subject, t.To, comes)
	}
	switch {
	case isRefusal(err):
		t.omission = &Omission{t.name, "the server refuses the spec", v.secrets.Redact(err.Error())}
	case err != nil:
		return err
	case len(plan.Edits(t.From, t.To)) == 0:
		t.omission = &Omission{Name: t.name, Why: "the server refuses the spec"}
	}
	return nil
}

// firstAccepted returns the refusal of doc itself if there is none.
func (v validator) firstAccepted(ctx context.Context, subject int, doc plan.Object, field plan.Path) (_ plan.Object, refusal error) {
	sample := v.subjects[subject]
	for try := range plan.Tries(doc, field, sample.Object) {
		key := v.keyOf(subject, try)
		err, known := v.answers[key]
		if !known {
			err = v.session.client.Create(ctx, sample.with(try), client.DryRunAll)
			v.answers[key] = err
		}
		if !isRefusal(err) {
			return try, err
		}
		refusal = cmp.Or(refusal, err)
	}
	return nil, refusal
}
