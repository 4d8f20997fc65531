package changes

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
)

// Sweep changes each field in the spec of each sample of a custom kind, and fails the
// test for each bug that this finds, or if it could not tell. The other samples, such as
// Secrets, are created first. faults.Samples reads samples from files. Each change is a
// subtest, and the sweep starts and stops its own API servers.
func Sweep(t *testing.T, operator Operator, samples []client.Object, opts Options) {
	t.Helper()
	var report Report
	var subtests sync.WaitGroup
	done, skip := make(chan struct{}), opts.Skip
	// Changes are played many at a time, so each subtest that go test selects waits for all.
	opts.Skip = func(change string) bool {
		if skip != nil && skip(change) {
			return true
		}
		selected := make(chan bool, 2)
		subtests.Go(func() {
			t.Run(change, func(t *testing.T) {
				selected <- true
				<-done
				showChange(t, report, change)
			})
			selected <- false
		})
		return !<-selected
	}
	var err error
	func() {
		defer subtests.Wait()
		defer close(done)
		report, err = Run(t.Context(), operator, samples, logging(t, opts))
	}()
	showRest(t, report, err)
}

// Run is [Sweep] for use outside a test. An error means that the sweep could not tell,
// or that the options have a mistake. The report then has what was found until then.
func Run(ctx context.Context, operator Operator, samples []client.Object, opts Options) (report Report, err error) {
	if err := opts.validate(); err != nil {
		return Report{}, err
	}
	s := newSweep(operator, opts)
	defer func() { err = errors.Join(err, s.stage.close()) }()
	if err := s.plan(ctx, samples); err != nil {
		return Report{}, err
	}
	return s.conclude(s.run(ctx))
}

// Plan returns the names of the changes that [Run] would try, and plays none. The report
// says how many there are in all, and what is left out. It needs opts.Server.CRDs or opts.Setup.
func Plan(ctx context.Context, samples []client.Object, opts Options) (names []string, report Report, err error) {
	if err := opts.validate(); err != nil {
		return nil, Report{}, err
	}
	s := newSweep(nil, opts)
	err = s.plan(ctx, samples)
	for _, t := range s.trials {
		if t.isChange() {
			names = append(names, t.name)
		}
	}
	return names, s.report, errors.Join(err, s.stage.close())
}

// SweepUpgrade has the old release bring the samples to rest and the new one take over. It
// fails the test for each finding, or if it could not tell. opts.Server has the new CRDs.
func SweepUpgrade(t *testing.T, upgrade Upgrade, samples []client.Object, opts Options) {
	t.Helper()
	report, err := RunUpgrade(t.Context(), upgrade, samples, logging(t, opts))
	showRest(t, report, err)
}

func logging(t *testing.T, opts Options) Options {
	if opts.Progress == nil {
		opts.Progress = func(line string) { t.Log(line) }
	}
	return opts
}

func showChange(t *testing.T, report Report, change string) {
	t.Helper()
	for _, f := range report.Findings {
		if f.Change == change {
			t.Errorf("%s\nrepeat it with:\n  %s", f, runner.RepeatCommand(t.Name()))
		}
	}
	if i := slices.IndexFunc(report.LeftOut, func(o Omission) bool { return o.Name == change }); i >= 0 {
		t.Skip("left out, since " + report.LeftOut[i].Why)
	}
}

// showRest shows what belongs to no change.
func showRest(t *testing.T, report Report, err error) {
	t.Helper()
	showChange(t, report, "")
	t.Log(report.Remarks() + report.String())
	if err != nil {
		t.Fatalf("could not tell: %v", err)
	}
}
