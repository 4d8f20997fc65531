package cleanup

import "os"

// TempDir makes a folder that goes when the stack is run, or when this process ends.
func (s *Stack) TempDir() (string, error) {
	dir, err := os.MkdirTemp("", "testenv")
	if err != nil {
		return "", err
	}
	dismiss := guardDir(dir)
	s.Push(func() error {
		defer dismiss()
		return os.RemoveAll(dir)
	})
	return dir, nil
}
