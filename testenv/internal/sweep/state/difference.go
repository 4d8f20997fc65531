package state

import (
	"slices"
	"strings"
)

// Absent is the value of a field or an object that is not there.
const Absent = "absent"

const present = "present"

// Difference is a field, or a whole object, that is not as it should be.
type Difference struct {
	Object ID
	// Path is empty for the whole object.
	Path string
	// Is and Want are fit for a report: they are short, and show no Secret's value.
	Is, Want string
	// Garbage means that the object should not exist, and that its owners are gone.
	Garbage bool

	borrowed bool // The run that has the object did not create it.
}

// Differences is [Expected.Compare] for a run that took another way, so it does not
// ask when random values changed. It leaves out an object that only one side wrote
// to but did not create, since the other side may have it too.
func (e *Expected) Differences(got Snapshot) []Difference {
	return slices.DeleteFunc(e.differences(got, func(pair, object) {}), func(d Difference) bool { return d.borrowed })
}

// IsRandom reports whether a field of the first reference run had another value in the second.
func (e *Expected) IsRandom(id ID, path string) bool {
	return slices.ContainsFunc(e.objects, func(p pair) bool {
		return p.a.id == id && slices.ContainsFunc(p.randomFields(p.a), func(f field) bool { return f.String() == path })
	})
}

func differenceAt(id ID, f field, is, want string) Difference {
	d := Difference{Object: id, Path: f.String()}
	d.Is, d.Want = Excerpts(is, want)
	return d
}

// show hides a Secret's values, also where another object has a copy.
func show(obj object, f field, secrets Secrets) string {
	text := obj.fields[f].json
	switch {
	case text == "":
		return Absent
	case obj.id.isSecret() && (f.parent == ".data" || f.parent == ".metadata.annotations"):
		return Hidden
	}
	return secrets.Mask(text)
}

// Excerpts shortens two long values to the part where they begin to differ.
func Excerpts(a, b string) (string, string) {
	x, y, same := []rune(a), []rune(b), 0
	for same < min(len(x), len(y)) && x[same] == y[same] {
		same++
	}
	excerpt := func(text []rune) string {
		if max(len(x), len(y)) > maxValue && same > maxValue/2 {
			text = append([]rune("..."), text[same-maxValue/2:]...)
		}
		if len(text) > maxValue {
			return string(text[:maxValue]) + "..."
		}
		return string(text)
	}
	return excerpt(x), excerpt(y)
}

// RandomPaths names by resource and path the fields that differed between the reference runs.
func (e *Expected) RandomPaths() (paths []string) {
	for _, p := range e.objects {
		for _, f := range p.randomFields(p.a) {
			if !strings.HasPrefix(f.String(), ".status") {
				paths = append(paths, p.a.id.Resource+" "+f.String())
			}
		}
	}
	return paths
}
