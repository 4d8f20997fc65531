package status

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/uidpatch"
	"github.com/reconcilekit/reconcilekit/internal/write"
)

var (
	// ErrGone means that the object no longer exists. Such an error also
	// satisfies apierrors.IsNotFound. It is the same value as finalizer.ErrGone.
	ErrGone = apierror.ErrGone
	// ErrReplaced means that the object was deleted and another has its name.
	// It is the same value as finalizer.ErrReplaced.
	ErrReplaced = apierror.ErrReplaced
	// ErrNoSubresource means that the object exists but /status does not. The
	// server calls that "not found"; this error does not, so that it cannot be
	// ignored by mistake.
	ErrNoSubresource = uidpatch.ErrNoSubresource
	// ErrPruned means that the server dropped the fields that the error names:
	// the schema lacks them, or a conversion or mutating webhook drops them.
	ErrPruned = write.ErrPruned
	// ErrRejected means that the server refused the fields that the error names,
	// for their value or their size. The rest is saved, unless the objection was to the status as a whole.
	ErrRejected = write.ErrRejected
	// ErrListChanged means that the lists that the error names have no keys, and that
	// an item which the caller replaced was replaced on the server too. They are left
	// as stored, and the rest is saved. Such an error also satisfies
	// apierrors.IsConflict: read the object again, and repeat the change.
	ErrListChanged = write.ErrListChanged
)

// Save writes the difference between the statuses of before, a copy that was
// taken before the changes, and obj.
//
// It changes only the resourceVersion of obj, and that only if nobody else
// wrote since obj was read, so a later Update cannot erase such a write. To
// save again, take a new copy first.
func Save[T client.Object](ctx context.Context, c client.Client, before, obj T) error {
	_, err := write.Status(ctx, c, before, obj)
	return err
}
