// Package apierror decides what a failed API request means, for every package
// of the library.
//
// Admission plugins and webhooks may refuse a write with any code, reason and
// details, and a read does not pass through them. So only a read shows that an
// object is gone, and only a read that shows another resourceVersion proves a
// lost race. This costs nothing while writes succeed.
package apierror

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// What a read can show about the object of a refused write.
var (
	ErrGone      = errors.New("the object is gone")
	ErrReplaced  = errors.New("the object was deleted, and another has taken its name")
	ErrNotServed = errors.New("the server does not serve this kind and version at present; check its CRD")
	ErrRaced     = errors.New("another writer changed the object first")
)

// Explain returns what the error of a write means. The write was planned from
// basis, and read gets the object of that name from the server, never from a
// cache. It is called only after an error that is [Ambiguous].
//
// The result is [ErrGone], [ErrReplaced], [ErrNotServed], [ErrRaced], the
// failure of the read, or else the server's own refusal. Only ErrGone satisfies
// apierrors.IsNotFound, since callers ignore such errors. The live object is
// returned whenever it was read.
func Explain[T metav1.Object](writeErr error, basis metav1.Object, read func() (T, error)) (live T, err error) {
	if !Ambiguous(writeErr) {
		return live, writeErr
	}
	live, err = Reread(basis, read)
	switch {
	case errors.Is(err, ErrGone) || errors.Is(err, ErrNotServed) || errors.Is(err, ErrReplaced):
		return live, err
	case err != nil:
		return live, fmt.Errorf("%w; the read after that refusal: %w", Refused(writeErr), err)
	case live.GetResourceVersion() != basis.GetResourceVersion() && !apierrors.IsNotFound(writeErr):
		return live, fmt.Errorf("%w: %w", ErrRaced, writeErr)
	}
	return live, Refused(writeErr)
}

// Reread calls read, which gets the object with the name of basis from the
// server. It fails with [ErrGone], [ErrNotServed] or [ErrReplaced] unless that
// is still the same object.
func Reread[T metav1.Object](basis metav1.Object, read func() (T, error)) (live T, err error) {
	stored, err := read()
	switch {
	case Gone(err):
		return live, fmt.Errorf("%w: %w", ErrGone, err)
	case apierrors.IsNotFound(err):
		return live, ErrNotServed
	case err != nil:
		return live, err
	case stored.GetUID() != basis.GetUID():
		return stored, ErrReplaced
	}
	return stored, nil
}

// Ambiguous reports an error of a write that only a read can explain: a 404, a
// 409, or the 422 without causes that a failed test in a JSON patch gives.
func Ambiguous(writeErr error) bool {
	return apierrors.IsNotFound(writeErr) || apierrors.IsConflict(writeErr) ||
		apierrors.IsInvalid(writeErr) && len(Causes(writeErr)) == 0
}

// Refused returns the error of a write whose object is not known to be gone. A
// 404 keeps its words, but no longer satisfies apierrors.IsNotFound.
func Refused(writeErr error) error {
	if apierrors.IsNotFound(writeErr) {
		return fmt.Errorf("the server refused the write: %s", writeErr.Error())
	}
	return writeErr
}

// Gone reports whether the error of a read says that the object does not exist.
// The 404 for a kind or version that is not served is no Status, or names no
// object. Never pass the error of a write.
func Gone(readErr error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](readErr)
	return ok && apierrors.IsNotFound(readErr) && !apierrors.IsUnexpectedServerError(readErr) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}

// Causes returns the fields that the server objected to, if err is a 422.
func Causes(err error) []metav1.StatusCause {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}

// Transient reports a failure of the server or the network, after which the
// same request may yet succeed. The request may also have been carried out.
func Transient(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code == http.StatusTooManyRequests || status.ErrStatus.Code >= http.StatusInternalServerError && !TooLarge(err)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// TooLarge reports a write that is over the limit of the server or of etcd. The
// latter comes as a 500, which only its words tell from others.
func TooLarge(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && (apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(status.Error(), "etcdserver: request is too large") || strings.Contains(status.Error(), "message larger than max"))
}
