package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/runner"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/state"
)

// maxRewrites is how often the operator may change one object in one step.
const maxRewrites = 100

// stage has the servers for one release of the operator.
type stage struct {
	*runner.Runner
	operator Operator
}

func newStage(operator Operator, opts Options) *stage {
	s := &stage{operator: lasting(operator)}
	s.Runner = runner.New(runner.Options{
		Server: opts.Server, Setup: opts.Setup, ServeWebhooks: opts.ServeWebhooks, Ignore: opts.Ignore, Mask: opts.Mask,
		Quiet: cmp.Or(opts.Quiet, 500*time.Millisecond), Patience: opts.Patience, Timeout: opts.Timeout,
	}, func(r *runner.Run) error {
		r.Operator.Main = s.operator
		return nil
	})
	return s
}

// lasting runs an operator as a Deployment would, for which every return is an exit.
func lasting(operator Operator) Operator {
	return func(ctx context.Context, cfg *rest.Config) error {
		if operator == nil {
			return errors.New("there is no operator; give one, or to plan without one, give the CRDs")
		}
		return cmp.Or(operator(ctx, cfg), errors.New("it ended with no error, but it must keep running"))
	}
}

func (s *stage) close() error { return errors.Join(s.AwaitOperators(), s.Servers.Stop()) }

// session is one run. The operator starts when a step first waits for it.
type session struct {
	*runner.Run
	// client refuses an unknown field, as kubectl does.
	client   client.Client
	patience time.Duration
	refusals refusals
	// onChange is told of each write of the operator's that has an effect.
	onChange func(runner.Write)
}

func (s *stage) play(ctx context.Context, play func(*session) error) error {
	err := s.Play(ctx, func(r *runner.Run) error {
		c, err := client.New(r.Config(), client.Options{Mapper: r.Server.Client().RESTMapper(), FieldValidation: metav1.FieldValidationStrict})
		if err != nil {
			return err
		}
		se := &session{Run: r, client: c, patience: s.Patience, onChange: func(runner.Write) {}}
		se.refusals.latest = map[target]refusal{}
		r.Intercept, r.Retries, r.Operator.Main = se.intercept, retries, s.operator
		r.Operator.FailOnPanic()
		return play(se)
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *session) intercept(req *runner.Request, send func() error) error {
	err := send()
	if err != nil || req.Verb == runner.VerbCall || (!req.MayChange() && !req.DryRun) {
		return err
	}
	s.refusals.note(req.Write)
	if !req.Changed || !req.Stored() {
		return nil
	}
	s.onChange(req.Write)
	if s.Log.Count("changed "+req.ID().String()) > maxRewrites {
		s.Abort(runner.Finding(fmt.Errorf("the operator never comes to rest: it changed one of the %s over %d times", req.Resource, maxRewrites)))
	}
	return nil
}

// end is the outcome of a step. Without a snapshot, the step was not finished.
type end struct {
	*state.Snapshot
	// troubles are a crash, or the writes that stay refused.
	troubles []symptom
	log      runner.Step
	// late means that the operator changed something after it had seemed at rest.
	late bool
}

// step calls do, and waits until the operator is at rest. If it is patient, it also
// waits for Options.Patience. After a crash, it returns that both ways.
func (s *session) step(name string, patient bool, do func(context.Context) error) (e end, err error) {
	err = s.Step(name, func(ctx context.Context) error {
		if err := do(ctx); err != nil {
			return err
		}
		if err := s.Settle(ctx, nil); err != nil {
			return err
		}
		atRest := s.Log.Current().LastChange
		if patient {
			if err := s.AwaitLastWrite(ctx, s.patience, false, nil); err != nil {
				return err
			}
		}
		e.log = s.Log.Current()
		e.late = e.log.LastChange != atRest
		e.Snapshot, err = s.Snapshot(ctx)
		return err
	})
	switch {
	case isCrash(err):
		return end{troubles: []symptom{crashOf(err, s.Secrets())}}, s.Report(err, "", nil)
	case err != nil:
		return end{}, s.Report(err, "", nil)
	}
	e.troubles = s.refusals.take(s.Secrets())
	return e, nil
}

// reacted reports whether the operator changed anything in the step, or tried to.
func (e end) reacted() bool {
	return len(e.troubles) > 0 || slices.ContainsFunc(e.log.Operator, func(w runner.Write) bool { return w.Changed })
}

func errNoReaction(patience time.Duration) error {
	return fmt.Errorf("the operator never reacts to the samples: it wrote nothing for %v after they were created; "+
		"see that it watches their kind, namespace and labels, or raise the patience if it polls", patience)
}
