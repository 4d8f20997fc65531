package app

import (
	"cmp"
	"errors"
	"flag"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/app/internal/watchhealth"
	"github.com/reconcilekit/reconcilekit/internal/cachescope"
	"github.com/reconcilekit/reconcilekit/internal/decoding"
)

// Flags are the settings that most operators take on their command line. The zero
// value opens no port and holds no Lease, as suits a test. The defaults below are
// those of the zero value.
type Flags struct {
	// LeaderElect reconciles only while holding a Lease. Off by default.
	LeaderElect bool
	// LeaderElectionNamespace is where the Lease is. The default is the Pod's
	// namespace or, after [Flags.Config], the kubeconfig's.
	LeaderElectionNamespace string
	// MetricsBindAddress serves /metrics. By default, or if "0", it is not served.
	MetricsBindAddress string
	// HealthProbeBindAddress serves /healthz and /readyz. By default, or if "0",
	// they are not served.
	HealthProbeBindAddress string
	// WatchLabelSelector makes the replica a [Shard]. By default it sees all objects.
	WatchLabelSelector string

	kubeconfig flag.Value
}

// Bind adds --leader-elect, --metrics-bind-address, --health-probe-bind-address and
// --watch-label-selector to fs. It adds --kubeconfig too, unless controller-runtime
// has, as it does for flag.CommandLine.
//
// It sets the first three to their defaults on the command line: no Lease, no
// metrics, and probes on :8081.
func (f *Flags) Bind(fs *flag.FlagSet) {
	fs.BoolVar(&f.LeaderElect, "leader-elect", false, "reconcile only while holding a Lease in the Pod's or the kubeconfig's namespace")
	fs.StringVar(&f.MetricsBindAddress, "metrics-bind-address", "0", "address of /metrics; 0 turns it off")
	fs.StringVar(&f.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "address of /healthz and /readyz; 0 turns them off")
	fs.Func("watch-label-selector", "reconcile only the objects that match this `selector`, with a Lease of its own", func(selector string) error {
		f.WatchLabelSelector = selector
		_, err := labels.Parse(selector)
		return err
	})
	if fs.Lookup(clientcmd.RecommendedConfigPathFlag) == nil {
		fs.String(clientcmd.RecommendedConfigPathFlag, "", "path of a kubeconfig")
	}
	f.kubeconfig = fs.Lookup(clientcmd.RecommendedConfigPathFlag).Value
}

// Config finds the cluster as kubectl does: through --kubeconfig, KUBECONFIG,
// ~/.kube/config, and last the Pod's ServiceAccount. Unlike controller-runtime's
// GetConfig it also fills in an empty LeaderElectionNamespace, so that leader
// election works outside a Pod. Like it, it leaves rate limits to the server.
func (f *Flags) Config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	if f.kubeconfig != nil {
		rules.ExplicitPath = f.kubeconfig.String()
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	cfg, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("find a cluster through --kubeconfig or KUBECONFIG: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, fmt.Errorf("find the operator's namespace: %w", err)
	}
	cfg.QPS, f.LeaderElectionNamespace = -1, cmp.Or(f.LeaderElectionNamespace, namespace)
	return cfg, nil
}

// MonitorWatches returns a copy of cfg to make the manager from, and a readiness
// check. The check fails while a watch that was made through that config keeps
// failing, as when its RBAC rule or its CRD has been removed, or the server cannot be
// reached. It passes while the server waits for a conversion webhook, which this Pod
// may have to serve. It makes no request of its own.
func MonitorWatches(cfg *rest.Config) (*rest.Config, healthz.Checker) {
	cfg, monitor := watchhealth.New(cfg, func() bool { return true })
	return cfg, monitor.Check
}

// NewManager is manager.New with the settings of flags, which opts must leave unset.
// The selector divides the objects of the given kinds, which must be installed.
//
// The manager has a liveness check, and the readiness check of [MonitorWatches]
// under the name "watches". The check "decoding" fails while an object cannot be decoded.
func NewManager(cfg *rest.Config, flags Flags, opts manager.Options, kinds ...client.Object) (manager.Manager, error) {
	if cfg == nil {
		return nil, errors.New("create the manager: the config is nil")
	}
	if opts.LeaderElection || cmp.Or(opts.LeaderElectionNamespace, opts.Metrics.BindAddress, opts.HealthProbeBindAddress) != "" {
		return nil, errors.New("create the manager: set leader election, its namespace and the addresses of metrics and probes in the flags, not in the options")
	}
	opts.LeaderElection, opts.LeaderElectionNamespace = flags.LeaderElect, flags.LeaderElectionNamespace
	opts.Metrics.BindAddress, opts.HealthProbeBindAddress = cmp.Or(flags.MetricsBindAddress, "0"), flags.HealthProbeBindAddress
	if flags.WatchLabelSelector != "" {
		err := Shard(&opts, flags.WatchLabelSelector, kinds...)
		if err != nil {
			return nil, err
		}
	}
	cfg, watches := watchhealth.New(cfg, func() bool { return mayServeConversion(cmp.Or(opts.Scheme, scheme.Scheme)) })
	mgr, err := manager.New(cfg, opts)
	if err != nil {
		return nil, fmt.Errorf("create the manager: %w", err)
	}
	prepareCache(mgr)
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("watches", watches.Check))
}

// prepareCache makes a manager that has yet to start unready while an informer of its cache is
// stuck on an object. A later call replaces the check with one that says the same. It also keeps
// the cache from starting with an old view, in which a hook would be run for a deleted object.
func prepareCache(mgr manager.Manager) {
	if check, added := decoding.AddCheck(mgr, "decoding"); added {
		cachescope.OnWatchError(mgr.GetCache(), check.Failed)
		cachescope.ListLatest(mgr.GetCache())
	}
}
