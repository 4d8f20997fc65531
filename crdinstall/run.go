package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/manifest"
)

// task is the work of Apply or Delete on one CRD.
type task interface {
	// check says what act would do, without a write.
	check(context.Context) (outcome, error)
	// act does it, and says what it did.
	act(context.Context) (Result, error)
}

// outcome is what a check expects.
type outcome struct {
	Result
	// size is the bytes of the CRD that will be stored, if any.
	size int
}

// largeCRD is a size that etcd may refuse, which a dry run does not show. Its
// default limit is 1.5 MiB.
const largeCRD = 1 << 20

// run checks every CRD of set, and acts only if all pass.
func (in *Installer) run(ctx context.Context, set *Set, newTask func(*manifest.Manifest) task) ([]Result, error) {
	if err := set.usable(); err != nil {
		return nil, err
	}
	report := &report{opts: in.opts, names: set.Names(), results: make([]Result, len(set.crds))}
	tasks, expected := make([]task, len(set.crds)), make([]outcome, len(set.crds))
	each(len(tasks), func(i int) {
		tasks[i] = newTask(set.crds[i])
		err := cluster.UntilCurrent(ctx, func() (err error) {
			expected[i], err = tasks[i].check(ctx)
			return err
		})
		if err != nil {
			report.add(ctx, i, expected[i].Result, err)
		}
	})

	act := func(i int) {
		if !report.has(i) {
			result, err := tasks[i].act(ctx)
			report.add(ctx, i, result, err)
		}
	}
	proceed := func() bool { return report.err() == nil && !in.opts.DryRun }
	// If the largest CRD can be stored, so can the others.
	largest := 0
	for i := range expected {
		if expected[i].size > expected[largest].size {
			largest = i
		}
	}
	if proceed() && expected[largest].size > largeCRD {
		act(largest)
	}
	if proceed() {
		each(len(tasks), act)
	}

	refused := report.err() != nil
	for i, outcome := range expected {
		if refused && !slices.Contains([]Action{Unchanged, Yielded, Suspended, Absent}, outcome.Action) {
			outcome.Action = Skipped
		}
		if !report.has(i) {
			report.add(ctx, i, outcome.Result, nil)
		}
	}
	return report.results, report.err()
}

// each calls do for 0 to n-1, all at once: the client bounds the requests, and one
// CRD's wait must not hold up another.
func each(n int, do func(i int)) {
	workqueue.ParallelizeUntil(context.Background(), n, n, do)
}

// report gathers the results of one call, and passes each on as it comes.
type report struct {
	opts    Options
	names   []string
	mu      sync.Mutex
	results []Result
}

func (r *report) add(ctx context.Context, i int, result Result, err error) {
	result.Name = r.names[i]
	if err != nil {
		result.Action, result.Err = Failed, err
	}
	level := 0
	if result.Action == Unchanged || result.Action == Absent || result.Action == Failed {
		level = 1
	}
	logger := logr.FromContextOrDiscard(ctx)
	if result.Note != "" {
		// Install returns no results, and its context seldom has a logger.
		logger = log.FromContext(ctx, "note", result.Note)
	}
	logger.V(level).Info("CRD "+string(result.Action), "crd", result.Name, "liveRelease", result.Release, "dryRun", r.opts.DryRun)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.results[i] = result
	if r.opts.Progress != nil {
		r.opts.Progress(result)
	}
}

func (r *report) has(i int) bool { return r.results[i].Name != "" }

func (r *report) err() error {
	var errs []error
	for _, result := range r.results {
		if result.Err != nil {
			errs = append(errs, fmt.Errorf("CRD %s: %w", result.Name, result.Err))
		}
	}
	return errors.Join(errs...)
}
