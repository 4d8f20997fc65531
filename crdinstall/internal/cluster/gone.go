package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
)

// stallTime is how long a failed clean-up must stand unchanged to count as
// stalled. The server's first retries come within milliseconds.
const stallTime = time.Second

// AwaitGone waits until live has been deleted, or says what holds it.
//
// The server can drop its retry of a failed clean-up, and then does nothing
// until the CRD changes or 5 minutes pass. The first repeat of a deletion is
// such a change, as it sets the grace period, and needs no further right. With
// wake, it is sent to end a stall.
func (c *Client) AwaitGone(ctx context.Context, live *crd.Live, wake bool) error {
	changed := time.Now()
	ended, err := c.poll(ctx, time.Second, func(ctx context.Context) (bool, error) {
		latest, err := c.Get(ctx, live.Name)
		if err != nil || latest == nil || latest.UID != live.UID {
			return err == nil, err
		}
		if latest.ResourceVersion != live.ResourceVersion {
			changed = time.Now()
		}
		live = latest
		if wake && live.CleanupFailure() != "" && live.DeletionGracePeriodSeconds == nil && time.Since(changed) >= stallTime {
			// The deletion stands if this fails, and the next poll tries again.
			_ = c.Delete(ctx, live)
		}
		return false, nil
	})
	if !ended || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return fmt.Errorf("%w, %s: %w", ErrTerminating, c.explainHold(ctx, live), err)
}

// explainHold says what keeps live from going, and what to do about it.
func (c *Client) explainHold(ctx context.Context, live *crd.Live) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	// The instances only add to the message, so failing to list them is no error.
	instances, _ := c.SomeInstances(ctx, live)
	if failure := live.CleanupFailure(); instances == "" && failure != "" {
		return fmt.Sprintf("and the server's clean-up failed (%s); annotate the CRD to make the server try again", failure)
	}
	holders := "its finalizers " + strings.Join(live.Finalizers, ", ")
	if instances != "" {
		holders += " and the instances " + instances
	}
	return fmt.Sprintf("held by %s; let their controllers finish, or remove the finalizers", holders)
}
