package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
)

// AwaitServed waits until discovery shows live's spec. Reading a large CRD
// costs the server far more than discovery does, so that is done seldom: to
// learn of refused names, or that someone else has changed it.
func (d *Discovery) AwaitServed(ctx context.Context, live *crd.Live) error {
	current, refusals := live, 0
	since, interval := d.started, time.Second
	nextRead := time.Now().Add(interval)
	// Until discovery has been seen to change, it may describe an earlier CRD
	// of this name.
	sawChange := false
	ended, err := d.client.poll(ctx, 100*time.Millisecond, func(ctx context.Context) (bool, error) {
		shown, err := d.shows(ctx, live.Spec, since)
		if err != nil {
			return false, err
		}
		since, sawChange = time.Now(), sawChange || !shown
		trusted := current.Problem() == "" || sawChange && !live.Established()
		if shown && trusted {
			return true, nil
		}
		if !shown && time.Now().Before(nextRead) {
			return false, nil
		}
		latest, err := d.client.Get(ctx, live.Name)
		if err != nil {
			return false, err
		}
		if latest.Terminating() || !latest.HasSpecOf(live) {
			return false, ErrChanged
		}
		current = latest
		if time.Now().After(nextRead) {
			// A name that another CRD has just given up is refused for a moment.
			if refusals++; current.NameRefusal() == "" {
				refusals, interval = 0, min(2*interval, 4*time.Second)
			} else if refusals > 1 {
				return false, fmt.Errorf("%w: %s; change the name, or remove the CRD that holds it", ErrNameConflict, current.NameRefusal())
			}
			nextRead = time.Now().Add(interval)
		}
		return shown && current.Problem() == "", nil
	})
	if ended {
		return fmt.Errorf("not served in time (%s): %w", cmp.Or(current.Problem(), "discovery does not show it"), err)
	}
	return err
}

// AwaitWithdrawn waits until discovery no longer shows the given versions of
// live, or somebody has written its spec again.
func (d *Discovery) AwaitWithdrawn(ctx context.Context, live *crd.Live, versions []string) error {
	for _, version := range versions {
		_, err := d.client.poll(ctx, time.Second, func(ctx context.Context) (bool, error) {
			resources, err := d.resources(ctx, live.Spec.Group(), version, time.Now())
			if _, shown := resources[live.Spec.Names().Plural]; !shown {
				return true, err
			}
			latest, err := d.client.Get(ctx, live.Name)
			return latest != nil && !latest.HasSpecOf(live), err
		})
		if err != nil {
			return fmt.Errorf("%s is still in discovery: %w", version, err)
		}
	}
	return nil
}

// shows reports whether each served version shows the names, storage
// version and subresources of s.
func (d *Discovery) shows(ctx context.Context, s crd.Spec, since time.Time) (bool, error) {
	want := s.Names()
	sum := sha256.Sum256([]byte(s.Group() + "/" + s.Storage() + "/" + want.Kind))
	storageHash := base64.StdEncoding.EncodeToString(sum[:8])
	for _, name := range s.Served() {
		resources, err := d.resources(ctx, s.Group(), name, since)
		if err != nil {
			return false, err
		}
		got, ok := resources[want.Plural]
		// A terminating CRD lacks the verb. An unserved storage version has no hash.
		if !ok || !slices.Contains(got.Verbs, "create") || got.Kind != want.Kind || got.SingularName != want.Singular ||
			!slices.Equal(got.ShortNames, want.Short) || got.StorageVersionHash != "" && got.StorageVersionHash != storageHash {
			return false, nil
		}
		for _, sub := range []string{"status", "scale"} {
			if _, shown := resources[want.Plural+"/"+sub]; shown != (jsonvalue.Dig(s.Version(name), "subresources", sub) != nil) {
				return false, nil
			}
		}
	}
	return true, nil
}
