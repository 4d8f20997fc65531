// Package testenv runs a real Kubernetes API server inside go test.
//
// By default it is upstream's apiextensions server and etcd, in this process,
// with nothing to download. With KUBEBUILDER_ASSETS set to a folder that holds
// kube-apiserver and etcd, the same calls start those instead, and fail if they
// cannot.
//
// [NewWith] and [Main] give a server with an operator's CRDs and webhooks, and
// with stand-ins for a cluster's controllers. [WaitFor] waits for an object,
// [Count] records the operator's requests, and [RBAC] checks them against its roles.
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
// No controller runs unless [Options] asks for it, and none starts a Pod. The
// embedded server gives the common built-in kinds their defaults, immutable
// fields and rules for names, but does not validate them in full, and it enforces
// neither RBAC nor admission policies. A test that needs more can skip unless
// [Server.Real].
//
// The embedded server logs through klog, which is process-wide, so starting it
// turns klog's own output off. A logger given to klog.SetLogger still receives
// everything.
package testenv
