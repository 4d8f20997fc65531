// Package testenv runs a real Kubernetes API server inside go test, with nothing
// to download. An existing cluster is never used.
//
// [NewWith] and [Main] give a server with an operator's CRDs and webhooks, and
// with stand-ins for a cluster's controllers. [WaitFor] waits for an object,
// [Count] records the operator's requests, and [RBAC] checks them against its roles.
//
// The manual, docs/testenv.md, says how to choose between the embedded server and
// a kube-apiserver, and how they differ.
package testenv
