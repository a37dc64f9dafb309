package exit

import (
	"strings"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Reason is what programs branch on: the name of one of the API's, or one of those below.
type Reason string

// The reasons for what only schedctl can find, and so the API has no name for.
const (
	Unreachable    Reason = "UNREACHABLE"       // no member could be connected to
	TimedOut       Reason = "DEADLINE_EXCEEDED" // an answer, or what was awaited, did not come in time
	NoRoom         Reason = "NO_ROOM"           // a command was not run for want of a live node
	RolloutStopped Reason = "ROLLOUT_STOPPED"   // it has stalled, is paused or was rolled back
	TaskFailed     Reason = "TASK_FAILED"       // the work could not start, or ended badly
	TaskStopped    Reason = "TASK_STOPPED"      // the work has lost its place
	Superseded     Reason = "SUPERSEDED"        // somebody undid or ended what was awaited
	Other          Reason = "FAILED"            // such as a file that cannot be written
)

// The API's reasons that schedctl also gives by itself.
var (
	Invalid         = ReasonOf(v1.ErrorReason_ERROR_REASON_INVALID)
	NotFound        = ReasonOf(v1.ErrorReason_ERROR_REASON_NOT_FOUND)
	SpecDiffers     = ReasonOf(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS)
	StaleRevision   = ReasonOf(v1.ErrorReason_ERROR_REASON_STALE_REVISION)
	Membership      = ReasonOf(v1.ErrorReason_ERROR_REASON_MEMBERSHIP)
	Overloaded      = ReasonOf(v1.ErrorReason_ERROR_REASON_OVERLOADED)
	NoLeader        = ReasonOf(v1.ErrorReason_ERROR_REASON_NO_LEADER)
	OutcomeUnknown  = ReasonOf(v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN)
	Unauthenticated = ReasonOf(v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED)
)

// ReasonOf spells one of the API's reasons as its errors do.
func ReasonOf(r v1.ErrorReason) Reason {
	return Reason(strings.TrimPrefix(r.String(), "ERROR_REASON_"))
}

// Because gives e a reason that schedctl has found by itself, and returns e.
func (e *Error) Because(reason Reason) *Error {
	e.reason, e.refused = reason, false
	return e
}

// Refusal returns an error for the server's answer, to which the caller adds the problems.
func Refusal(status int, reason v1.ErrorReason) *Error {
	if reason == v1.ErrorReason_ERROR_REASON_UNSPECIFIED {
		return &Error{Status: status}
	}
	return &Error{Status: status, reason: ReasonOf(reason), refused: true}
}

// Refused reports whether err is the server's refusal, for a reason that this version knows.
func Refused(err error) bool { return err != nil && From(err).refused }

// RefusedFor reports whether err is the server's refusal for that reason.
func RefusedFor(err error, reason v1.ErrorReason) bool {
	return Refused(err) && From(err).reason == ReasonOf(reason)
}

func (e *Error) reportedReason() Reason {
	switch {
	case e.reason != "":
		return e.reason
	case e.Status == Usage:
		return Invalid
	}
	return Other
}
