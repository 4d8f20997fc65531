package crdinstall

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

// errStale means that the CRD is no longer what a plan was made from.
var errStale = errors.New("the CRD keeps changing; stop its other writer, or try again")

// retry calls try until it succeeds, fails for good or has had its attempts.
func retry(ctx context.Context, attempts int, again func(error) bool, try func() error) error {
	delay := 50 * time.Millisecond
	for attempt := 1; ; attempt++ {
		err := try()
		if err == nil || attempt == attempts || ctx.Err() != nil || !again(err) {
			return err
		}
		if ended := sleep(ctx, wait.Jitter(delay, 0.25)); ended != nil {
			return fmt.Errorf("%w; the last attempt: %w", ended, err)
		}
		delay = min(2*delay, 2*time.Second)
	}
}

// transient reports whether the same request may yet succeed.
func transient(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.Status().Code
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// untilCurrent calls try again while it loses races, each of which means that
// another writer has got further.
func untilCurrent(ctx context.Context, try func() error) error {
	return retry(ctx, 15, func(err error) bool { return errors.Is(err, errStale) }, try)
}

// poll calls done, at growing intervals, until it is true or fails.
func poll(ctx context.Context, longest time.Duration, done func() (bool, error)) error {
	for delay := 10 * time.Millisecond; ; delay = min(delay*3/2, longest) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, delay); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
