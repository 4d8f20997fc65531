package runner

import "errors"

type finding struct{ error }

func (f finding) Unwrap() error { return f.error }

// Finding marks err as something that the operator did wrong. Any other error of
// a run means that the run shows nothing about the operator.
func Finding(err error) error { return finding{err} }

// IsFinding reports whether err or one of its causes is a [Finding].
func IsFinding(err error) bool {
	_, ok := errors.AsType[finding](err)
	return ok
}
