package app

import (
	"errors"
	"time"
)

// RetryAfter returns err with the least time to wait before the hook is tried
// again, such as a cloud's Retry-After. That replaces the back-off, and the sync
// period does not cap it. Up to half as much again is added, so that objects which
// failed together do not return together. An event still runs the hook at once, unless
// only the labels, annotations or owner references have changed.
//
// The result may be wrapped or joined, and then the longest delay counts. It is nil if err is.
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

// retryAfter returns the longest delay that any part of err asks for.
func retryAfter(err error) (longest time.Duration) {
	if err == nil {
		return 0
	}
	parts := []error{errors.Unwrap(err)}
	switch err := any(err).(type) {
	case *delayedError:
		longest = err.delay
	case interface{ Unwrap() []error }:
		parts = err.Unwrap()
	case interface{ Errors() []error }: // apimachinery's Aggregate
		parts = err.Errors()
	}
	for _, part := range parts {
		longest = max(longest, retryAfter(part))
	}
	return longest
}
