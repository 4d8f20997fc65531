package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// stallTime is how long a failed clean-up must stand unchanged to count as
// stalled. The server's first retries come within milliseconds.
const stallTime = time.Second

// awaitGone waits until live has been deleted, or says what holds it.
//
// The server can drop its retry of a failed clean-up, and then does nothing
// until the CRD changes or 5 minutes pass. The first repeat of a deletion is
// such a change, as it sets the grace period, and needs no further right. With
// wake, it is sent to end a stall.
func (r *run) awaitGone(ctx context.Context, live *liveCRD, wake bool) error {
	ctx, cancel := context.WithTimeout(ctx, r.opts.WaitTimeout)
	defer cancel()
	changed := time.Now()
	err := poll(ctx, time.Second, func() (bool, error) {
		latest, err := r.client.getCRD(ctx, live.Name)
		if err != nil || latest == nil || latest.UID != live.UID {
			return err == nil, err
		}
		if latest.ResourceVersion != live.ResourceVersion {
			changed = time.Now()
		}
		live = latest
		if wake && cleanupFailure(live) != "" && live.DeletionGracePeriodSeconds == nil && time.Since(changed) >= stallTime {
			// The deletion stands if this fails, and the next poll tries again.
			_, _ = send[struct{}](ctx, r.client, deletion(live))
		}
		return false, nil
	})
	if err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	return fmt.Errorf("%w, %s: %w", ErrTerminating, r.explainHold(ctx, live), err)
}

// cleanupFailure says why the server's last try at deleting the instances
// failed, or is "".
func cleanupFailure(live *liveCRD) string {
	c := live.condition(apiextensionsv1.Terminating)
	if c.Reason == "InstanceDeletionFailed" || c.Reason == "InstanceDeletionCheck" {
		return c.Message
	}
	return ""
}

// explainHold says what keeps live from going, and what to do about it.
func (r *run) explainHold(ctx context.Context, live *liveCRD) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	// The instances only add to the message, so failing to list them is no error.
	found, total, _ := r.someInstances(ctx, live)
	if failure := cleanupFailure(live); total == 0 && failure != "" {
		return fmt.Sprintf("and the server's clean-up failed (%s); annotate the CRD to make the server try again", failure)
	}
	holders := "its finalizers " + strings.Join(live.Finalizers, ", ")
	if total > 0 {
		var names []string
		for _, o := range found {
			names = append(names, fmt.Sprintf("%s (finalizers %s)", objectName(o.Namespace, o.Name), strings.Join(o.Finalizers, ", ")))
		}
		holders += " and the instances " + sample(names, total)
	}
	return fmt.Sprintf("held by %s; let their controllers finish, or remove the finalizers", holders)
}
