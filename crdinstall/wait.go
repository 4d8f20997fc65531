package crdinstall

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// awaitServed waits until discovery shows live's spec. Reading a large CRD
// costs the server far more than discovery does, so that is done seldom: to
// learn of refused names, or that someone else has changed it.
func (r *run) awaitServed(ctx context.Context, live *liveCRD) error {
	ctx, cancel := context.WithTimeout(ctx, r.opts.WaitTimeout)
	defer cancel()

	current, refusals := live, 0
	since, interval := r.started, time.Second
	nextRead := time.Now().Add(interval)
	// Until discovery has been seen to change, it may describe an earlier CRD
	// of this name.
	sawChange := false
	err := poll(ctx, 100*time.Millisecond, func() (bool, error) {
		shown, err := r.inDiscovery(ctx, live.Spec, since)
		if err != nil {
			return false, err
		}
		since, sawChange = time.Now(), sawChange || !shown
		trusted := current.problem() == "" || sawChange && !live.is(apiextensionsv1.Established)
		if shown && trusted {
			return true, nil
		}
		if !shown && time.Now().Before(nextRead) {
			return false, nil
		}
		latest, err := r.client.getCRD(ctx, live.Name)
		if err != nil {
			return false, err
		}
		if latest == nil || latest.terminating() || latest.UID != live.UID || latest.Generation != live.Generation {
			return false, errStale
		}
		current = latest
		if time.Now().After(nextRead) {
			// A name that another CRD of the set is giving up is refused for a moment.
			if refusals++; !namesRefused(current) {
				refusals, interval = 0, min(2*interval, 4*time.Second)
			} else if refusals > 1 {
				return false, fmt.Errorf("%w: %s; change the name, or remove the CRD that holds it", ErrNameConflict, current.condition(apiextensionsv1.NamesAccepted).Message)
			}
			nextRead = time.Now().Add(interval)
		}
		return shown && current.problem() == "", nil
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("not served in time (%s): %w", cmp.Or(current.problem(), "discovery does not show it"), err)
	}
	return err
}

// namesRefused ignores a refusal of a name that the spec no longer asks for.
func namesRefused(live *liveCRD) bool {
	c, n := live.condition(apiextensionsv1.NamesAccepted), live.Spec.names()
	return c.Status == apiextensionsv1.ConditionFalse &&
		slices.ContainsFunc(append(n.kinds(), n.resources()...), func(name string) bool { return strings.Contains(c.Message, strconv.Quote(name)) })
}

// inDiscovery reports whether each served version shows the names, storage
// version and subresources of s.
func (r *run) inDiscovery(ctx context.Context, s spec, since time.Time) (bool, error) {
	want := s.names()
	sum := sha256.Sum256([]byte(s.group() + "/" + s.storage() + "/" + want.kind))
	storageHash := base64.StdEncoding.EncodeToString(sum[:8])
	for _, name := range s.served() {
		resources, err := r.discovery.resources(ctx, s.group(), name, since)
		if err != nil {
			return false, err
		}
		got, ok := findResource(resources, want.plural)
		// A terminating CRD lacks the verb. An unserved storage version has no hash.
		if !ok || !slices.Contains(got.Verbs, "create") || got.Kind != want.kind || got.SingularName != want.singular ||
			!slices.Equal(got.ShortNames, want.short) || got.StorageVersionHash != "" && got.StorageVersionHash != storageHash {
			return false, nil
		}
		for _, sub := range []string{"status", "scale"} {
			if _, shown := findResource(resources, want.plural+"/"+sub); shown != (dig(s.version(name), "subresources", sub) != nil) {
				return false, nil
			}
		}
	}
	return true, nil
}

func findResource(resources []metav1.APIResource, name string) (metav1.APIResource, bool) {
	for _, r := range resources {
		if r.Name == name {
			return r, true
		}
	}
	return metav1.APIResource{}, false
}
