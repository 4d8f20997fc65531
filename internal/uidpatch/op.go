package uidpatch

// Op is one operation of a JSON patch.
type Op struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	Value any    `json:"value"`
}

// Test fails the patch unless path holds value. A nil value matches an absent field.
func Test(path string, value any) Op { return Op{Op: "test", Path: path, Value: value} }

// Add sets a field of an object, or inserts into a list.
func Add(path string, value any) Op { return Op{Op: "add", Path: path, Value: value} }

// Remove deletes what is at path, which must exist.
func Remove(path string) Op { return Op{Op: "remove", Path: path} }

// Move takes what is at from, and adds it at path.
func Move(from, path string) Op { return Op{Op: "move", From: from, Path: path} }
