// Package meter says how much work a batch, a request or a search may do, and
// counts what they have done.
//
// Work is counted and never timed, so the same history always gives the same
// result. There are three units:
//
//   - A visit is one look at a pod or node. Package placement counts them, those
//     that fill its caches included. An Allowance limits them.
//   - A search step is about one placement decision. Placement counts these too, and
//     their number does not depend on the caches, so they may decide a result. A
//     StepLimit limits them.
//   - A unit of work is about one object read or changed. The Meter of a batch has a
//     Share of them for each kind of work.
//
// Limits are of two sorts. A loop that can leave the rest for later asks a Share or an
// Allowance between two objects. Beyond those, Turns and Advice have package placement
// stop the work wherever it is, so a loop that does not ask is bounded too.
package meter

import (
	"github.com/schedd-project/schedd/internal/placement"
)

// Limits in units of work. They keep log entries small and the state's lock short.
const (
	// MaxObjects is how many objects one request may have, and one list in a response.
	MaxObjects = 10_000
	// Chunk is how much of a long job, such as a rollout, is done in one batch.
	Chunk = 2_000
	// QueuePerPod is what each pod of a request adds to the share of the queue, in case it gets there.
	QueuePerPod = 4
	// RetryCost is charged for a pod that is tried again and again in vain, so that
	// such pods get little of each batch.
	RetryCost = 30

	maxCallWork  = 5_000
	maxCallBytes = 512 << 10

	bytesPerWork  = 2 << 10
	visitsPerWork = 400
)

// Cost is the work of changing an object of a size. Every change stores it whole.
func Cost(bytes int) int { return 1 + bytes/bytesPerWork }

// A Share is what is left for one kind of work. It goes negative when overshot.
type Share int

// Spend takes some work from the share.
func (s *Share) Spend(work int) { *s -= Share(work) }

// Spent reports whether nothing is left.
func (s Share) Spent() bool { return s <= 0 }

// Left returns how much is left.
func (s Share) Left() int { return max(0, int(s)) }

// A Meter counts the work of one batch. Each kind has its own share, so that neither
// a backlog nor the callers can starve the other.
type Meter struct {
	// Calls is for the requests themselves, and Bytes for what they add to the log.
	Calls, Bytes Share
	// Queue is for placing the pods that wait.
	Queue Share
	// Enforce is for checking and moving the pods of groups with enforce.
	Enforce Share
	// Groups is for what one request sets off in groups. It is refilled for the next.
	Groups Share
	// Request is the effort that is left to the request that is being run, if any, and Reasons
	// what it may spend on saying why pods wait.
	Request Allowance
	Reasons Advice
}

// New returns the meter of a batch that has done nothing.
func New() Meter {
	return Meter{Calls: maxCallWork, Bytes: maxCallBytes, Queue: Chunk, Enforce: Chunk, Groups: MaxObjects}
}

// Full reports whether the batch should take no more requests.
func (m *Meter) Full() bool { return m.Calls.Spent() || m.Bytes.Spent() }

// A Reading is a state's counters at one moment, for measuring the work done since.
// That is how a job is charged that judges much and changes little.
type Reading struct {
	work          *placement.Work
	visits, steps int
}

// Read takes a reading.
func Read(w *placement.Work) Reading { return Reading{w, w.Visits(), w.SearchSteps()} }

// Work returns the visits since the reading, in units of work.
func (r Reading) Work() int { return r.Visits() / visitsPerWork }

// Visits returns the visits since the reading.
func (r Reading) Visits() int { return r.work.Visits() - r.visits }

// Steps returns the search steps since the reading.
func (r Reading) Steps() int { return r.work.SearchSteps() - r.steps }
