package placement

import (
	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/digest"
)

// State is every object of a cluster, and the indexes over them. Its parts only
// answer questions; objects change through Begin, Apply and Load.
type State struct {
	*Catalog
	Nodes     *NodeIndex
	Pods      *PodIndex
	Tasks     *TaskIndex
	Members   *MemberIndex
	Accounts  *AccountIndex
	Holds     *HoldIndex
	Queue     *Queue
	Scheduler *Scheduler
	Requests  *RequestTable
	ApplySets *ApplySetIndex
	Work      *Work

	indexer  *indexer
	proposal *proposal // or nil

	revision, lastID uint64
	// records is the sum of the committed records' hashes. A Tx leaves it alone.
	records digest.Hash
	// lastNamespace is that of the last pod stored. Pods that share the string
	// compare namespaces without a look at the bytes.
	lastNamespace string
}

// New returns the state of an empty cluster.
func New() *State {
	x := newIndexer()
	return &State{
		Catalog: x.catalog, Nodes: x.nodes, Pods: x.pods, Tasks: x.tasks, Members: x.members, Accounts: x.accounts, Holds: x.holds,
		Queue: x.queue, Work: x.work, Scheduler: newScheduler(x), Requests: &RequestTable{byRequestID: map[string]*Request{}}, indexer: x,
		ApplySets: &ApplySetIndex{work: x.work, members: map[ApplySet]*btree.Map[uint64, Object]{}},
	}
}

// Node returns the named node, or nil.
func (s *State) Node(name string) *Node { return s.Nodes.get(name) }

// Pod returns the named pod, or nil.
func (s *State) Pod(namespace, name string) *Pod { return s.Pods.get(namespace, name) }

// Revision returns the revision of the last transaction.
func (s *State) Revision() uint64 { return s.revision }

// LastID returns the highest record id given out.
func (s *State) LastID() uint64 { return s.lastID }

// SetPosition completes a state that was built with Load.
func (s *State) SetPosition(revision, lastID uint64) { s.revision, s.lastID = revision, lastID }

// SetFeatureLevel records a level that is committed.
func (s *State) SetFeatureLevel(level uint32) {
	if level != s.level {
		s.Queue.wakePreemptors()
	}
	s.level = level
}

// SetClock gives decisions the time, in seconds since 1970. Only holds go by it. As it goes on they
// keep out more pods and never fewer, so no waiting pod needs a timer.
func (s *State) SetClock(now uint32) {
	if now < s.clock {
		s.indexer.holdsChanged()
	} else if now > s.clock && s.Holds.Len() > 0 {
		s.indexer.version++
	}
	s.clock = now
}

// JustPaused reports whether the last revision paused the cluster, or changed the deny list during a pause.
func (s *State) JustPaused() bool { return s.Control().GetPaused() && s.control.Revision == s.revision }

// replace makes one change, tentative or committed.
func (s *State) replace(c Change) {
	s.Work.addVisits(visitsPerChange)
	s.ApplySets.replace(c)
	switch c.Subject().(type) {
	case *Namespace:
		s.indexer.replaceNamespace(sides[Namespace](c))
	case *Profile:
		s.indexer.replaceProfile(sides[Profile](c))
	case *Node:
		s.indexer.replaceNode(sides[Node](c))
	case *Group:
		s.indexer.replaceGroup(sides[Group](c))
	case *Control:
		s.indexer.replaceControl(sides[Control](c))
	case *Pod:
		s.indexer.replacePod(sides[Pod](c))
	case *Task:
		s.indexer.replaceTask(sides[Task](c))
	case *Hold:
		s.indexer.replaceHold(sides[Hold](c))
	case *Request:
		s.Requests.replace(sides[Request](c))
	}
}

// Trim drops the cached entries that no pod needs and nothing has used since the
// last Trim. The state does so by itself as its caches grow.
func (s *State) Trim() { s.indexer.trim() }
