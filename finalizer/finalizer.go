package finalizer

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/write"
)

var (
	// ErrReplaced means that the object was deleted and another has its name.
	// It is the same value as status.ErrReplaced.
	ErrReplaced = apierror.ErrReplaced
	// ErrGone means that Add found no object. Such an error also satisfies
	// apierrors.IsNotFound. It is the same value as status.ErrGone.
	ErrGone = apierror.ErrGone
	// ErrDeleting means that Add came too late, so no clean-up would follow:
	// do not start the work.
	ErrDeleting = write.ErrDeleting
)

// Has reports whether obj holds name or one of its former names.
func Has(obj metav1.Object, name string, former ...string) bool {
	return slices.ContainsFunc(obj.GetFinalizers(), func(f string) bool { return f == name || slices.Contains(former, f) })
}

// Add makes sure that obj holds name, in place of any former names. When it
// returns nil, deletion waits for [Remove].
//
// The server accepts no new name on an object that is being deleted. If that
// holds name or a former name it is left as it is; otherwise the error is
// [ErrDeleting].
func Add(ctx context.Context, c client.Client, obj client.Object, name string, former ...string) error {
	_, err := write.AddFinalizer(ctx, c, obj, name, former...)
	return err
}

// Remove takes name and its former names off obj. An object that is gone
// counts as success.
func Remove(ctx context.Context, c client.Client, obj client.Object, name string, former ...string) error {
	_, err := write.RemoveFinalizer(ctx, c, obj, name, former...)
	return err
}
