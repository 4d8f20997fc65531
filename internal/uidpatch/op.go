package uidpatch

// Op is one operation of a JSON patch.
type Op struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Test fails the patch unless path holds value. A nil value matches an absent field.
func Test(path string, value any) Op { return Op{"test", path, value} }

// Add sets a field of an object, or inserts into a list.
func Add(path string, value any) Op { return Op{"add", path, value} }

// Remove deletes what is at path, which must exist.
func Remove(path string) Op { return Op{Op: "remove", Path: path} }
