// Package crdinstall loads, applies, upgrades, checks and deletes
// CustomResourceDefinitions without losing stored data.
//
// # Flow
//
// [Load] parses manifests into a [Set]. [Installer.Apply] then plans every CRD
// against the live one, checks its names, has the server dry-run it and, if a
// schema narrows or storage moves, reads the live objects. Only when the whole
// set has passed does it write, in parallel, and wait for discovery. [Install]
// is both in one call. Call it before a manager starts, and before IndexField.
//
// # Guarantees
//
//   - The live spec ends as the manifest's after defaulting, whoever wrote it
//     before. An injected caBundle, a conversion webhook that others set up and
//     the versions need, and others' labels and annotations, stay.
//   - An unchanged CRD costs one read and no write.
//   - Code of an older [Options.Release] leaves a newer CRD alone, and so does a
//     manifest that another has replaced. A migration that a newer release
//     overtakes erases none of its fields.
//   - A field that an object uses is not pruned or retyped in any served
//     version, a stored version is not dropped before its objects are rewritten,
//     and a CRD with instances is not deleted. [Options.Force] lifts the first
//     and the last.
//   - A kind that has objects gains no field that a served version would erase,
//     unless [Options.AllowLossyVersions] is set.
//   - A migration checks its rights before its first write, and moves the storage
//     version back if it, or the call that resumes it, then finds a loss. Until it
//     ends, a write through an old version erases no field of the new one.
//   - The managedFields entries of a removed version move to the storage version.
//   - Any number of callers may run at once. Each write is conditional on what
//     its plan saw, and an interrupted call is finished by the next.
//
// # Assumptions
//
// Kubernetes has no transaction over a CRD and its objects, so an object that
// is written between the check and the write is not seen. Outside a migration,
// a conversion webhook is trusted to keep the data. Every API server takes up a
// new storage version within [Options.SettleTime] of the one that answers.
//
// # Errors
//
// Bad input is a [*ManifestError]. A refusal is a [*DataLossError],
// [ErrLossyVersion], [ErrStoredVersion], [ErrNotUpgraded], [ErrForbidden],
// [ErrUninspectable], [ErrUnwritable], [ErrNameConflict], [ErrHasInstances] or
// [ErrTerminating]. Lost races, 429s, 5xx and broken connections are retried a
// bounded number of times, but a conversion webhook that hangs is waited for
// once. API errors keep their cause.
package crdinstall
