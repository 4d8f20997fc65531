package apirequest

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ObjectGone tells the 404 for a deleted object from that for a kind or version
// which is not served. The latter is no Status, or names no object.
func ObjectGone(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}
