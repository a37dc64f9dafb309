package watch

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

const (
	// changeOverhead is about what a change takes in memory beyond its encoded size.
	changeOverhead = 256
	// readBytes bounds what a watcher takes at once, and so keeps alive if it stalls.
	readBytes = 256 << 10
)

// Limits bound what a member spends on watches.
type Limits struct {
	Watchers int
	// Revisions and Bytes bound the cache.
	Revisions, Bytes int
}

// A Cache has the newest revisions for all watchers. Each watcher reads at
// its own pace and has no queue, so one that stalls delays nothing: it falls
// off the end. It is a raftfsm.Observer.
type Cache struct {
	limits Limits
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

// NewCache returns an empty one. A limit of zero stands for its default.
func NewCache(limits Limits, metrics *telemetry.Metrics) *Cache {
	limits = Limits{Watchers: cmp.Or(limits.Watchers, math.MaxInt), Revisions: cmp.Or(limits.Revisions, 100_000), Bytes: cmp.Or(limits.Bytes, 64<<20)}
	c := &Cache{limits: limits, byNode: map[string]*feed{}}
	telemetry.Gauge(metrics, "watchers", "Open watches.", c.watching)
	return c
}

// Applied adds revisions, and forgets old ones to make room.
func (c *Cache) Applied(revisions []placement.Revision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.head
	for _, r := range revisions {
		c.head = r.Number
		for _, change := range r.Changes {
			if !watchable(change) {
				continue
			}
			bytes := changeOverhead + change.Size() + placement.Change{After: change.Before}.Size()
			c.bytes += bytes
			c.all.add(r.Number, change, bytes)
			c.eachNodeFeed(change, func(f *feed) { f.add(r.Number, change, bytes) })
		}
	}
	c.all.wake()
	// What has just come stays whatever its size, or no watcher could keep up.
	for (len(c.all.revisions) > c.limits.Revisions || c.bytes > c.limits.Bytes) && c.all.revisions[0].Number <= before {
		c.forgetOldest()
	}
}

func (c *Cache) forgetOldest() {
	oldest := c.all.revisions[0]
	c.bytes -= oldest.bytes
	c.all.forget(oldest.Number)
	for _, change := range oldest.Changes {
		c.eachNodeFeed(change, func(f *feed) { f.forget(oldest.Number) })
	}
}

// Reset forgets everything, as the state has jumped to a revision.
func (c *Cache) Reset(revision uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.head, c.bytes = revision, 0
	c.all.reset(revision)
	for _, f := range c.byNode {
		f.reset(revision)
	}
}

func (c *Cache) watching() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.watchers
}

func watchable(change placement.Change) bool {
	switch change.Subject().(type) {
	case *placement.Pod, *placement.Task, *placement.Node, *placement.Group:
		return true
	default:
		return false
	}
}

// eachNodeFeed visits those of the watched nodes that a change concerns, once each.
func (c *Cache) eachNodeFeed(change placement.Change, visit func(*feed)) {
	from, to := c.byNode[nodeOf(change.Before)], c.byNode[nodeOf(change.After)]
	if from != nil {
		visit(from)
	}
	if to != nil && to != from {
		visit(to)
	}
}

func nodeOf(object placement.Object) string {
	switch o := object.(type) {
	case *placement.Pod:
		return o.Node
	case *placement.Task:
		return o.Node
	case *placement.Node:
		return o.Name()
	default:
		return ""
	}
}

func (f *feed) add(revision uint64, change placement.Change, bytes int) {
	if n := len(f.revisions); n == 0 || f.revisions[n-1].Number != revision {
		f.revisions = append(f.revisions, sizedRevision{Revision: placement.Revision{Number: revision}})
	}
	last := &f.revisions[len(f.revisions)-1]
	last.Changes = append(last.Changes, change)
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
func (c *Cache) position() (uint64, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.head, c.all.whenGrown()
}

// A subscription is one watcher's access to the cache.
type subscription struct {
	cache *Cache
	node  string
	feed  *feed
}

// subscribe admits a watcher of one node, or of all if node is empty.
func (c *Cache) subscribe(node string) (*subscription, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchers >= c.limits.Watchers {
		return nil, apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED,
			"this member already serves its limit of %d watches; use another member, or retry after a pause", c.limits.Watchers)
	}
	f := &c.all
	if node != "" {
		if f = c.byNode[node]; f == nil {
			f = &feed{floor: c.head}
			c.byNode[node] = f
		}
	}
	c.watchers++
	f.watchers++
	return &subscription{cache: c, node: node, feed: f}, nil
}

func (s *subscription) close() {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers--
	if s.feed.watchers--; s.feed.watchers == 0 {
		delete(c.byNode, s.node)
	}
}

// An excerpt is the next part of the cache for one watcher.
type excerpt struct {
	revisions []sizedRevision
	// through is the revision up to which the watcher has then seen everything.
	through uint64
	// more is closed when there may be more. It is nil if there is already.
	more <-chan struct{}
}

// read returns what follows a revision, or false if some of that is forgotten.
func (s *subscription) read(after uint64) (excerpt, bool) {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	f := s.feed
	if after < f.floor {
		// A node's feed begins with its first watcher, who may ask for older changes.
		if f = &c.all; after < f.floor {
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
	return excerpt{revisions: slices.Clone(rest), through: max(after, c.head), more: s.feed.whenGrown()}, true
}
