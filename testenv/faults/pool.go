package faults

import (
	"context"
	"errors"
	"sync"
)

// pool lends out servers that are set up and otherwise empty. It starts one only
// when none is free, so a single subtest costs a single server.
type pool struct {
	mu   sync.Mutex
	free []*server
	real bool
	err  error // from stopping servers
}

func (p *pool) take(ctx context.Context, setUp func(context.Context, *server) error) (*server, error) {
	p.mu.Lock()
	if len(p.free) > 0 {
		defer p.mu.Unlock()
		srv := p.free[0]
		p.free = p.free[1:]
		return srv, nil
	}
	p.mu.Unlock()

	srv, err := startServer(ctx)
	if err != nil {
		return nil, err
	}
	ready := false
	defer func() {
		if !ready {
			p.give(srv, false)
		}
	}()
	if err := setUp(ctx, srv); err != nil {
		return nil, err
	}
	ready = true
	return srv, nil
}

// give takes a server back. One that a run has left its mark on is stopped.
func (p *pool) give(srv *server, reusable bool) {
	var err error
	if !reusable {
		err = srv.Stop()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.real, p.err = srv.Real(), errors.Join(p.err, err)
	if reusable {
		p.free = append(p.free, srv)
	}
}

// sizeFor is the number of servers that are worth starting for so many points.
func (p *pool) sizeFor(points int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.real {
		return min(4, 1+points/12)
	}
	return min(8, 1+points/6)
}

// stop must not be called while a server is lent out.
func (p *pool) stop() error {
	var wg sync.WaitGroup
	for _, srv := range p.free {
		wg.Go(func() { p.give(srv, false) })
	}
	wg.Wait()
	p.free = nil
	return p.err
}
