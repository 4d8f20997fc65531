// Package crdguard keeps CustomResourceDefinitions as an operator ships them.
//
// Re-creating a deleted CRD does not bring its instances back. Only
// [Options.Protect], which denies the deletion, saves those.
//
// # Flow
//
// [Add] puts a controller in a manager. It watches each CRD's metadata by name.
// On start, and on each change, the leader compares the live CRD with its
// manifest and repairs it through [crdinstall.Installer.Apply].
//
// # Guarantees
//
//   - An edited spec, shipped label or shipped annotation is restored and a
//     deleted CRD re-created, also if that happened while the guard was down.
//     That includes an edit which keeps the objects from being read, such as a
//     dead conversion webhook. A webhook that the installer would leave, stays.
//   - A CRD that is as shipped costs no write.
//   - A repair that would lose data is reported, and not made.
//   - A CRD of a newer release is left alone, also after a deletion or a plain
//     update has taken its annotation away.
//   - In a fight with another writer the guard backs off, and names the writer.
//
// # Assumptions
//
// The operator owns its CRDs; where GitOps does, use [Options.ObserveOnly]. The
// guard is a defence against accidents, not against an administrator. What it
// remembers of a CRD lasts as long as the process.
//
// # Errors
//
// Add reports mistakes in set-up, and the manager fails to start a guard that
// may not watch. A failed repair is logged, counted, recorded as an Event and
// retried with back-off.
package crdguard
