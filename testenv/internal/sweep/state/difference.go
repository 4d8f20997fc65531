package state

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
	case obj.id.isSecret() && (f.parent == ".data" || f.parent == ".metadata.annotations"), secrets.In(text):
		return Hidden
	}
	return text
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
