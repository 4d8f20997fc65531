package crdinstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	semver "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/cluster"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/manifest"
	"github.com/reconcilekit/reconcilekit/crdinstall/internal/plan"
)

// ReleaseAnnotation, "reconcilekit.dev/release", holds on a CRD the
// [Options.Release] that wrote it last.
const ReleaseAnnotation = crd.ReleaseAnnotation

// Options configures an [Installer].
type Options struct {
	// Release is the semantic version of the code that ships the CRDs, such as
	// "v1.4.2". A CRD that records a higher one is left alone. By default none
	// is recorded, and a CRD that records any is left alone. Within one release,
	// or with none, a manifest does not come back once another has replaced it.
	Release string
	// Downgrade overwrites a CRD of a higher release, or goes back to a manifest
	// that was replaced. Off by default.
	Downgrade bool
	// Migrate rewrites all objects into the new storage version when a manifest
	// drops a stored version. It does not imply Force. By default such an
	// upgrade is refused.
	Migrate bool
	// AllowLossyVersions lets an upgrade add a field that a served version
	// lacks, although a write through that version erases it. The other checks
	// stay. By default such an upgrade is refused if the kind has objects.
	AllowLossyVersions bool
	// Force lets Apply drop or retype fields that are in use, and lets Delete
	// delete CRDs that have instances. Both lose data. It implies
	// AllowLossyVersions. Off by default.
	Force bool
	// DryRun makes Apply and Delete do their checks and report what they would
	// do, without a write. Off by default.
	DryRun bool
	// FieldManager names the writer in managedFields. The default is "crdinstall".
	FieldManager string
	// WaitTimeout bounds each wait for a CRD to be served or to go away. The
	// default is 2 minutes. The context bounds the whole call.
	WaitTimeout time.Duration
	// SettleTime is how long a migration gives the other API servers to take up the
	// new storage version, once one of them has. The default is 5 seconds.
	SettleTime time.Duration
	// Progress is called with each CRD's result as soon as it is known, one at
	// a time within a call of Apply or Delete. By default there is none.
	Progress func(Result)
}

// Installer applies, checks and deletes CRDs. It is safe for concurrent use.
type Installer struct {
	opts   Options
	client *cluster.Client
}

// New returns an Installer with its own uncached client, so it works before a
// manager has started. It makes no request. Unless cfg sets a rate limit, there
// is none but a bound on the requests in flight.
func New(cfg *rest.Config, opts Options) (*Installer, error) {
	if cfg == nil {
		return nil, errors.New("new installer: the rest.Config is nil")
	}
	if _, err := semver.ParseSemantic(opts.Release); opts.Release != "" && err != nil {
		return nil, fmt.Errorf("release %q is not a semantic version such as v1.4.2: %w", opts.Release, err)
	}
	if opts.WaitTimeout < 0 || opts.SettleTime < 0 {
		return nil, errors.New("new installer: WaitTimeout and SettleTime must not be negative")
	}
	opts.FieldManager = cmp.Or(opts.FieldManager, "crdinstall")
	opts.WaitTimeout = cmp.Or(opts.WaitTimeout, 2*time.Minute)
	opts.SettleTime = cmp.Or(opts.SettleTime, 5*time.Second)
	c, err := cluster.New(cfg, opts.FieldManager, opts.WaitTimeout)
	if err != nil {
		return nil, fmt.Errorf("new installer: %w", err)
	}
	return &Installer{opts: opts, client: c}, nil
}

// Install loads the CRDs in fsys, such as an embed.FS, and applies them. It is
// [Load], [New] and [Installer.Apply] in one call. It returns what it loaded,
// for crdguard; [Options.Progress] gets the result for each CRD. One that
// has a [Result.Note] is logged, by default to controller-runtime's logger.
func Install(ctx context.Context, cfg *rest.Config, fsys fs.FS, opts Options) (*Set, error) {
	set, err := Load(fsys)
	if err != nil {
		return nil, err
	}
	installer, err := New(cfg, opts)
	if err != nil {
		return nil, err
	}
	_, err = installer.Apply(ctx, set)
	return set, err
}

func (in *Installer) newPlan(m *manifest.Manifest, live *crd.Live) *plan.Plan {
	o := in.opts
	return plan.New(m, live, plan.Options{Release: o.Release, FieldManager: o.FieldManager, Downgrade: o.Downgrade})
}
