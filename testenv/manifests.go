package testenv

import (
	"io/fs"
	"slices"
)

// Manifests names YAML or JSON files. [Paths] and [FS] make one.
type Manifests struct {
	paths []string
	fsys  []fs.FS
}

// Paths names files and folders on disk. Of a folder, and the folders in it,
// the .yaml, .yml and .json files are read.
func Paths(paths ...string) *Manifests { return &Manifests{paths: slices.Clone(paths)} }

// FS names the .yaml, .yml and .json files of file systems, such as an embed.FS.
func FS(fsys ...fs.FS) *Manifests { return &Manifests{fsys: slices.Clone(fsys)} }
