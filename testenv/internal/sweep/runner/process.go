package runner

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/activity"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/program"
)

// ErrKilled is the answer to each request of an operator that was killed.
var ErrKilled = errors.New("the sweep has killed this operator")

// process is one call of the operator. It is dead once its context has ended.
type process struct {
	run     *Run
	ctx     context.Context
	kill    context.CancelFunc
	exited  chan struct{}
	program atomic.Pointer[program.Program] // nil if the operator is no program
	// listed means that it has listed something since its last write.
	listed atomic.Bool

	mu     sync.Mutex
	leases sets.Set[string] // the paths of those that it wrote
}

type processKey struct{}

func newProcess(r *Run) *process {
	p := &process{run: r, exited: make(chan struct{}), leases: sets.New[string]()}
	p.ctx, p.kill = context.WithCancel(context.WithValue(r.ctx, processKey{}, p))
	return p
}

func (p *process) dead() bool { return p.ctx.Err() != nil }

// begin counts something as in flight, unless the process is dead. It looks again
// after counting, so that stop waits for every request that is let through.
func (p *process) begin() (end func(), err error) {
	if p.dead() {
		return nil, ErrKilled
	}
	end = p.run.activity.Begin()
	if p.dead() {
		end()
		return nil, ErrKilled
	}
	return end, nil
}

func (p *process) addLease(path string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leases.Insert(path)
}

// stop kills the process and waits for the writes that it had already sent. It
// then deletes its Leases, to spare the next leader the wait for them to run out.
func (p *process) stop(ctx context.Context) error {
	p.kill()
	err := p.run.activity.AwaitReplies(ctx)
	if p.program.Load() != nil {
		// Its successor may need its ports and files.
		select {
		case <-p.exited:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for path := range p.leases {
		err = errors.Join(err, p.run.Server.Purge(ctx, "leases", path))
	}
	clear(p.leases)
	return err
}

// Program runs an executable as the operator that was given ctx and cfg.
func Program(ctx context.Context, cfg *rest.Config, path string, args []string) error {
	prog := &program.Program{Path: path, Args: args, OnRequest: func() {}, OnPanic: func(string) {}}
	if p, ok := ctx.Value(processKey{}).(*process); ok {
		// However long a program takes to start, it is not at rest meanwhile.
		started, err := p.begin()
		if err != nil {
			return err
		}
		defer started()
		prog.OnRequest = sync.OnceFunc(func() {
			p.run.activity.Observe(activity.StartUp)
			started()
		})
		prog.OnPanic = p.panicked
		p.program.Store(prog)
	}
	return prog.Run(ctx, cfg)
}
