package server

import (
	"slices"
	"sort"
	"sync"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const (
	// changeOverhead is about what a change holds in memory beyond its encoded size.
	changeOverhead = 256
	// readBytes bounds what a watcher takes at once, and so keeps alive if it stalls.
	readBytes = 256 << 10
)

// watchLimits bound what a member spends on watches.
type watchLimits struct {
	watchers int
	// revisions and bytes bound the history.
	revisions, bytes int
}

// A history holds the newest revisions for all watchers. Each watcher reads at
// its own pace and has no queue, so one that stalls holds up nothing: it falls
// off the end. It is a raftfsm.Observer.
type history struct {
	limits watchLimits
	pace   pace

	mu       sync.Mutex
	head     uint64 // the last revision applied
	all      feed
	bytes    int // in all
	watchers int
	// byNode repeats the part of all that concerns each watched node, so that a
	// node's watchers neither wake for nor read the rest.
	byNode map[string]*feed
}

// A feed is revisions in order, without those that have nothing to show.
type feed struct {
	revisions []sizedRevision
	// floor is the revision after which nothing is missing.
	floor    uint64
	watchers int
	// grown is closed at the next change. It is nil while nobody waits.
	grown chan struct{}
}

type sizedRevision struct {
	placement.Revision
	bytes int
}

func newHistory(limits watchLimits) *history {
	return &history{limits: limits, byNode: map[string]*feed{}}
}

// Applied adds revisions, and forgets old ones to make room.
func (h *history) Applied(revisions []placement.Revision) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.head
	for _, r := range revisions {
		h.head = r.Number
		for _, c := range r.Changes {
			if !watchable(c) {
				continue
			}
			bytes := changeOverhead + c.Size() + placement.Change{After: c.Before}.Size()
			h.bytes += bytes
			h.all.add(r.Number, c, bytes)
			for _, f := range h.nodeFeeds(c) {
				if f != nil {
					f.add(r.Number, c, bytes)
				}
			}
		}
	}
	h.all.wake()
	// What has just come stays whatever its size, or no watcher could keep up.
	for (len(h.all.revisions) > h.limits.revisions || h.bytes > h.limits.bytes) && h.all.revisions[0].Number <= before {
		h.forgetOldest()
	}
}

func (h *history) forgetOldest() {
	oldest := h.all.revisions[0]
	h.bytes -= oldest.bytes
	h.all.forget(oldest.Number)
	for _, c := range oldest.Changes {
		for _, f := range h.nodeFeeds(c) {
			if f != nil {
				f.forget(oldest.Number)
			}
		}
	}
}

// Reset forgets everything, as the state has jumped to a revision.
func (h *history) Reset(revision uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.head, h.bytes = revision, 0
	h.all.reset(revision)
	for _, f := range h.byNode {
		f.reset(revision)
	}
}

func (h *history) watching() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.watchers
}

func watchable(c placement.Change) bool {
	switch c.Subject().(type) {
	case *placement.Pod, *placement.Node, *placement.Group:
		return true
	default:
		return false
	}
}

// nodeFeeds returns those of the nodes that a change concerns. Either may be nil.
func (h *history) nodeFeeds(c placement.Change) [2]*feed {
	from, to := h.byNode[nodeOf(c.Before)], h.byNode[nodeOf(c.After)]
	if from == to {
		to = nil
	}
	return [2]*feed{from, to}
}

func nodeOf(object placement.Object) string {
	switch o := object.(type) {
	case *placement.Pod:
		return o.Node
	case *placement.Node:
		return o.Name()
	default:
		return ""
	}
}

func (f *feed) add(revision uint64, c placement.Change, bytes int) {
	if n := len(f.revisions); n == 0 || f.revisions[n-1].Number != revision {
		f.revisions = append(f.revisions, sizedRevision{Revision: placement.Revision{Number: revision}})
	}
	last := &f.revisions[len(f.revisions)-1]
	last.Changes = append(last.Changes, c)
	last.bytes += bytes
	f.wake()
}

// forget drops a revision if it is the feed's oldest.
func (f *feed) forget(revision uint64) {
	if len(f.revisions) > 0 && f.revisions[0].Number == revision {
		f.revisions[0] = sizedRevision{}
		f.revisions, f.floor = f.revisions[1:], revision
	}
}

func (f *feed) reset(revision uint64) {
	f.revisions, f.floor = nil, revision
	f.wake()
}

func (f *feed) wake() {
	if f.grown != nil {
		close(f.grown)
		f.grown = nil
	}
}

func (f *feed) whenGrown() <-chan struct{} {
	if f.grown == nil {
		f.grown = make(chan struct{})
	}
	return f.grown
}

// position returns the last revision applied, and a channel that is closed when
// there is another.
func (h *history) position() (uint64, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.head, h.all.whenGrown()
}

// A subscription is one watcher's access to the history.
type subscription struct {
	history *history
	node    string
	feed    *feed
}

// subscribe admits a watcher of one node, or of all if node is empty.
func (h *history) subscribe(node string) (*subscription, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers >= h.limits.watchers {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED,
			"this member already serves its limit of %d watches; use another member, or retry after a pause", h.limits.watchers)
	}
	f := &h.all
	if node != "" {
		if f = h.byNode[node]; f == nil {
			f = &feed{floor: h.head}
			h.byNode[node] = f
		}
	}
	h.watchers++
	f.watchers++
	return &subscription{history: h, node: node, feed: f}, nil
}

func (s *subscription) close() {
	h := s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers--
	if s.feed.watchers--; s.feed.watchers == 0 {
		delete(h.byNode, s.node)
	}
}

// An excerpt is the next part of the history for one watcher.
type excerpt struct {
	revisions []sizedRevision
	// through is the revision up to which the watcher has then seen everything.
	through uint64
	// more is closed when there may be more. It is nil if there is already.
	more <-chan struct{}
}

// read returns what follows a revision, or false if some of that is forgotten.
func (s *subscription) read(after uint64) (excerpt, bool) {
	h := s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	f := s.feed
	if after < f.floor {
		// A node's feed begins with its first watcher, who may ask for older changes.
		if f = &h.all; after < f.floor {
			return excerpt{}, false
		}
	}
	rest := f.revisions[sort.Search(len(f.revisions), func(i int) bool { return f.revisions[i].Number > after }):]
	bytes := 0
	for i, r := range rest {
		if bytes += r.bytes; bytes > readBytes && i > 0 {
			return excerpt{revisions: slices.Clone(rest[:i]), through: r.Number - 1}, true
		}
	}
	return excerpt{revisions: slices.Clone(rest), through: max(after, h.head), more: s.feed.whenGrown()}, true
}
