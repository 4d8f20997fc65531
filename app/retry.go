package app

import "time"

// RetryAfter returns err with the least time to wait before the hook is tried
// again, such as a cloud's Retry-After. That replaces the back-off, and the sync
// period does not cap it. Up to half as much again is added, so that objects which
// failed together do not return together. An event still runs the hook at once.
//
// The result may be wrapped further. It is nil if err is.
func RetryAfter(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return &delayedError{err, delay}
}

type delayedError struct {
	error
	delay time.Duration
}

func (e *delayedError) Unwrap() error { return e.error }
