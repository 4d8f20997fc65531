package inbox

import "strings"

// Reason is a set of causes for a reconcile. The manual explains each.
type Reason uint32

// The changes. Each must be followed by a hook, whether or not one is due.
const (
	Created Reason = 1 << iota
	SpecChanged
	MetadataChanged
	Deleted
	FinalizerRemoved
	Restored
	ControlChanged
	WakeOn
	StatusChanged
	ReferenceChanged
	ReferrersChanged
	Watch

	// The routine causes.
	Startup
	Resync
	Timer
	Retry
)

// IsChange reports whether r holds more than routine causes.
func (r Reason) IsChange() bool { return r&(Startup-1) != 0 }

// CanLoop reports whether r may be only the reaction of another controller, or of
// another object, to our last reconcile and its writes.
func (r Reason) CanLoop() bool {
	const reactions = MetadataChanged | StatusChanged | ReferenceChanged
	return r&reactions != 0 && !(r &^ (reactions | Watch)).IsChange()
}

// String joins the names of the causes with commas.
func (r Reason) String() string {
	var names []string
	for i, name := range [...]string{
		"Created", "SpecChanged", "MetadataChanged", "Deleted", "FinalizerRemoved", "Restored", "ControlChanged", "WakeOn",
		"StatusChanged", "ReferenceChanged", "ReferrersChanged", "Watch", "Startup", "Resync", "Timer", "Retry",
	} {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}
