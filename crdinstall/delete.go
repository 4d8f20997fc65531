package crdinstall

import (
	"context"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Delete deletes the CRDs of set, and waits until they are gone. If one has
// instances it deletes none, unless forced. An absent CRD is no error. The
// results are as for [Installer.Apply].
//
// The server deletes an instance that is created after the check, so stop
// whatever creates them first.
func (in *Installer) Delete(ctx context.Context, set *Set) ([]Result, error) {
	if err := set.usable(); err != nil {
		return nil, err
	}
	r := in.newRun(set)
	lives := make([]*liveCRD, len(set.crds))
	check := func(i int) (Result, error) {
		err := untilCurrent(ctx, func() (err error) {
			if lives[i], err = r.client.getCRD(ctx, set.crds[i].name); lives[i] == nil || lives[i].terminating() {
				return err
			}
			return r.checkDeletion(ctx, lives[i])
		})
		if lives[i] == nil {
			return Result{Action: Absent}, err
		}
		return Result{Action: Deleted, Release: lives[i].release()}, err
	}
	return r.twoPhases(ctx, check, func(i int, planned Result) (Result, error) {
		if lives[i] == nil {
			return planned, nil
		}
		return planned, r.delete(ctx, lives[i])
	})
}

func (r *run) checkDeletion(ctx context.Context, live *liveCRD) error {
	if !r.opts.Force {
		found, total, err := r.someInstances(ctx, live)
		if err != nil {
			return err
		}
		if total > 0 {
			var names []string
			for _, o := range found {
				names = append(names, objectName(o.Namespace, o.Name))
			}
			return fmt.Errorf("%w: %s; delete them first, or lose them with Force (--force)", ErrHasInstances, sample(names, total))
		}
	}
	req := deletion(live)
	req.body["dryRun"], req.params = []string{metav1.DryRunAll}, map[string]string{"dryRun": metav1.DryRunAll}
	if _, err := send[struct{}](ctx, r.client, req); err != nil {
		return fmt.Errorf("dry run: %w", staleIfRaced(err))
	}
	return nil
}

// deletion is pinned to the UID, as a replacement has not been checked.
func deletion(live *liveCRD) *request {
	return &request{method: http.MethodDelete, path: crdPath + "/" + live.Name, body: object{"preconditions": object{"uid": live.UID}}}
}

func (r *run) delete(ctx context.Context, live *liveCRD) error {
	if !live.terminating() {
		// A conflict is a replacement, or a race with a write to the CRD's status.
		err := untilCurrent(ctx, func() error {
			_, err := send[struct{}](ctx, r.client, deletion(live))
			if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return err
			}
			latest, readErr := r.client.getCRD(ctx, live.Name)
			if latest == nil || latest.UID != live.UID {
				return readErr
			}
			return staleIfRaced(err)
		})
		if err != nil {
			return fmt.Errorf("delete: %w", err)
		}
	}
	if err := r.awaitGone(ctx, live, true); err != nil {
		return err
	}
	return r.awaitUndiscovered(ctx, live)
}

// awaitUndiscovered waits until Exists would say no.
func (r *run) awaitUndiscovered(ctx context.Context, live *liveCRD) error {
	ctx, cancel := context.WithTimeout(ctx, r.opts.WaitTimeout)
	defer cancel()
	for _, version := range live.Spec.served() {
		err := poll(ctx, time.Second, func() (bool, error) {
			resources, err := r.discovery.resources(ctx, live.Spec.group(), version, time.Now())
			if _, shown := findResource(resources, live.Spec.names().plural); !shown {
				return true, err
			}
			// A guard may have created it again.
			again, err := r.client.getCRD(ctx, live.Name)
			return again != nil, err
		})
		if err != nil {
			return fmt.Errorf("deleted, but still in discovery: %w", err)
		}
	}
	return nil
}
