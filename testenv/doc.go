// Package testenv runs a real Kubernetes API server inside go test.
//
// By default it is upstream's apiextensions server and etcd, in this process,
// with nothing to download. With KUBEBUILDER_ASSETS set to a folder that holds
// kube-apiserver and etcd, the same calls start those instead, and fail if they
// cannot.
//
// # Guarantees
//
// The server listens on loopback only, refuses requests without credentials,
// and leaves no files once stopped. An existing cluster is never used, whatever
// the environment says. CRDs and custom resources are handled by the code that
// handles them in a cluster.
//
// # Assumptions
//
// Neither server runs controllers: nothing collects garbage, empties a
// namespace or starts a Pod. The embedded server stores the common built-in
// kinds without validating or defaulting them, and has no RBAC and no admission
// beyond checking that a namespace exists. A test that needs more can skip
// unless [Server.Real].
//
// The embedded server logs through klog, which is process-wide, so starting it
// turns klog's own output off. A logger given to klog.SetLogger still receives
// everything.
package testenv
