package app

// step is what a reconcile does.
type step int

const (
	stepForget step = iota
	stepWaitForCache
	stepSlowDown
	stepNothing // but save a status that an earlier reconcile could not
	stepRelease
	stepCleanup
	stepCanceled
	stepPaused
	stepStall
	stepPostpone
	stepApply
)

// situation is all that the choice of a step depends on.
type situation struct {
	absent    bool // from the cache, and not to be cleaned up outside it
	stale     bool // the cached copy is older than what the server has shown us
	looping   bool // only reactions to our own status keep waking it
	unmanaged bool // it is another controller's
	handOver  bool // which then takes it as it is
	deleting  bool
	finalizer bool // it has ours
	cleanup   bool // there is a Cleanup hook
	orphan    bool
	canceled  bool
	paused    bool
	invalid   bool
	notDue    bool // and nothing forces a run
}

// step is the lifecycle: the first row that matches decides.
func (s situation) step() step {
	leaving := s.deleting || s.unmanaged
	switch {
	case s.absent:
		return stepForget
	case s.stale:
		return stepWaitForCache
	case s.looping:
		return stepSlowDown
	case s.unmanaged && s.handOver, leaving && !s.finalizer:
		return stepNothing
	case leaving && (s.orphan || !s.cleanup):
		return stepRelease
	case leaving:
		return stepCleanup
	case s.canceled:
		return stepCanceled
	case s.paused:
		return stepPaused
	case s.invalid:
		return stepStall
	case s.notDue:
		return stepPostpone
	}
	return stepApply
}
