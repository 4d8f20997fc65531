package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// step does something as a user would, and waits until it observes the result.
type step struct {
	observed  string
	do, check func(context.Context) error
}

func play(ctx context.Context, out io.Writer, title string, story []step) error {
	_, _ = fmt.Fprintf(out, "\n%s\n", title)
	for _, s := range story {
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("did not see that %s: %w", s.observed, err)
		}
		_, _ = fmt.Fprintln(out, "ok ", s.observed)
	}
	return nil
}

func (s step) run(ctx context.Context) error {
	last := s.do(ctx)
	if last != nil {
		return last
	}
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = s.check(ctx)
		return last == nil, nil
	})
	return errors.Join(err, last)
}
