package servers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/reconcilekit/reconcilekit/testenv"
)

// Pool lends out servers that are set up and otherwise empty. It starts one only
// when none is free. The zero value starts plain servers.
type Pool struct {
	// Options are those of each server.
	Options testenv.Options

	mu   sync.Mutex
	free []*Server
	real bool
	// startTime is how long the last server took to start and to set up.
	startTime time.Duration
	err       error // from stopping servers
}

// Take returns a free server, or a new one on which it has called setUp.
func (p *Pool) Take(ctx context.Context, setUp func(context.Context, *Server) error) (*Server, error) {
	p.mu.Lock()
	if len(p.free) > 0 {
		defer p.mu.Unlock()
		srv := p.free[0]
		p.free = p.free[1:]
		return srv, nil
	}
	p.mu.Unlock()

	began := time.Now()
	srv, err := start(ctx, p.Options)
	if err != nil {
		return nil, err
	}
	ready := false
	// Deferred, since setUp may end this goroutine through t.FailNow.
	defer func() {
		if !ready {
			p.Return(srv, false)
		}
	}()
	if err := setUp(ctx, srv); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	ready, p.real, p.startTime = true, srv.Real(), time.Since(began)
	return srv, nil
}

// Return takes a server back. One that a run has left its mark on is stopped.
func (p *Pool) Return(srv *Server, reusable bool) {
	var err error
	if !reusable {
		err = srv.Stop()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = errors.Join(p.err, err)
	if reusable {
		p.free = append(p.free, srv)
	}
}

// Free is the number of servers that are running and not lent out.
func (p *Pool) Free() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.free)
}

// SizeFor is the number of servers to use for runs that would take so long one
// after another. Starts are much of a sweep's CPU time, so each further server
// must save more time than its start takes.
func (p *Pool) SizeFor(work time.Duration) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	limit := 8
	if p.real {
		limit = 4
	}
	n := max(1, len(p.free))
	for n < limit && work/time.Duration(n*(n+1)) > p.startTime {
		n++
	}
	return min(n, limit)
}

// Stop must not be called while a server is lent out.
func (p *Pool) Stop() error {
	var wg sync.WaitGroup
	for _, srv := range p.free {
		wg.Go(func() { p.Return(srv, false) })
	}
	wg.Wait()
	p.free = nil
	return p.err
}
