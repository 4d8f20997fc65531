package main

import (
	"context"
	"fmt"
	"sync"
)

// operator runs in the background, and can be restarted.
type operator struct {
	run  func(context.Context) error
	fail context.CancelCauseFunc // ends the demo

	cancel  context.CancelFunc
	running sync.WaitGroup
	err     error
}

func (o *operator) start(ctx context.Context) {
	ctx, o.cancel = context.WithCancel(ctx)
	o.running.Go(func() {
		if err := o.run(ctx); ctx.Err() == nil {
			o.err = fmt.Errorf("the operator stopped: %w", err)
			o.fail(o.err)
		}
	})
}

// stop returns an error if the operator had stopped by itself.
func (o *operator) stop() error {
	if o.cancel != nil {
		o.cancel()
	}
	o.running.Wait()
	return o.err
}
