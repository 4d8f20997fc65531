package changes

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// Operator runs an operator until ctx ends. It is called several times at once, for
// different servers. faults.Manager and faults.Program make one.
type Operator = func(ctx context.Context, cfg *rest.Config) error

// Options configures a sweep. Those from Server on are as in faults.Options.
type Options struct {
	// Values has the values to try for some fields, by a path such as "spec.image" or
	// "spec.ports[0].name". A string is taken as it is, and any other type as YAML. By
	// default they come from the schema, the field's name and the sample.
	Values map[string][]string
	// Exempt accepts findings, each for a reason. By default every finding fails.
	Exempt []Exemption
	// Skip leaves out changes by their name, such as "spec.image/remove". The name
	// "sample" stands for the samples as they are. By default none is left out.
	Skip func(change string) bool
	// MaxChanges picks so many: one of each field before a second of any, and outer
	// fields first. By default there is no limit.
	MaxChanges int
	// MaxTime picks two changes for each of its seconds in the same way, and starts none
	// of them after it is over. Findings are still confirmed. By default there is no limit.
	MaxTime time.Duration
	// Progress is told how far the sweep is, one line at a time. In a test the default
	// is its log, and otherwise there is none.
	Progress func(line string)

	// Server gives each server its CRDs, controllers and the like. Samples that are Go
	// types need its Scheme. By default a server is empty.
	Server testenv.Options
	// Setup prepares each server once. Unless Server has CRDs, the default runs the
	// operator until it is at rest, which suits one that installs its own.
	Setup func(ctx context.Context, cfg *rest.Config) error
	// ServeWebhooks adds the operator's webhooks to a manager of their own, one for each
	// server. Server.Webhooks names their configurations. By default none are served.
	ServeWebhooks func(manager.Manager) error
	// Ignore names the resources that are not compared. Nil means "events" and "leases".
	Ignore []string
	// Mask may change each object before it is compared. It is called concurrently. By
	// default only what differs between two objects of the same spec is masked.
	Mask func(*unstructured.Unstructured)
	// Quiet is how long the operator must be silent to be at rest. The default is 500 ms,
	// which covers client-go's default limit of five requests a second.
	Quiet time.Duration
	// Patience is how long the operator may stay silent before a wrong result counts.
	// Raise it above its longest wait between two polls. The default is 3 s.
	Patience time.Duration
	// Timeout bounds one step by the wall clock, as a last resort. The default is 2 minutes.
	Timeout time.Duration
	// Parallel is the number of copies of the operator that run at a time, each on its
	// own server. The default is up to 8, or 4 with a real kube-apiserver.
	Parallel int
}

func (o Options) validate() error {
	if min(o.Quiet, o.Patience, o.Timeout, o.MaxTime) < 0 || min(o.Parallel, o.MaxChanges) < 0 {
		return errors.New("a time, a limit or the number of runs in parallel is negative")
	}
	for _, e := range o.Exempt {
		if err := e.validate(); err != nil {
			return err
		}
	}
	return nil
}

func (o Options) progress(line string) {
	if o.Progress != nil {
		o.Progress(line)
	}
}
