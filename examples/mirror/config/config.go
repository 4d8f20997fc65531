// Package config holds the operator's manifests.
package config

import "embed"

// CRDs are the definitions that the operator installs when it starts.
//
//go:embed crd/*.yaml
var CRDs embed.FS
