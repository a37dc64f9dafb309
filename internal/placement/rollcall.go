package placement

import (
	"slices"
	"sort"

	"github.com/tidwall/btree"
)

// A rollCall has all waiting pods in order, asleep or not. It tells each its place in line, and finds the first to hold room.
type rollCall struct {
	byKey      map[stretchKey]*stretch
	byPriority btree.Map[int32, []*stretch]
	// numbered says that each stretch knows how many pods are ahead of it.
	numbered bool
	// largeAsOf is the version of the cluster's capacity by which the stretches know their large classes.
	largeAsOf uint64
}

// A stretch is the pods of a line whose keys differ only in age.
type stretch struct {
	stretchKey
	pods btree.Set[uint64]
	// These have the classes whose oldest pod is in it, by that pod's id.
	classes, large btree.Map[uint64, *class]
	ahead          int
	index          int // among those of its priority
}

type stretchKey struct {
	line      *line
	priority  int32
	rejoining bool
}

func stretchOf(l *line, key QueueKey) stretchKey { return stretchKey{l, key.Priority, key.Rejoining} }

func (r *rollCall) add(key stretchKey, id uint64) {
	s := r.byKey[key]
	if s == nil {
		peers, _ := r.byPriority.Get(key.priority)
		s = &stretch{stretchKey: key, index: len(peers)}
		r.byKey[key] = s
		r.byPriority.Set(key.priority, append(peers, s))
	}
	s.pods.Insert(id)
	r.numbered = false
}

// remove takes out a pod, and its class if that was listed under it.
func (r *rollCall) remove(key stretchKey, id uint64) {
	s := r.byKey[key]
	s.forgetClass(id)
	r.numbered = false
	if s.pods.Delete(id); s.pods.Len() > 0 {
		return
	}
	delete(r.byKey, key)
	peers, _ := r.byPriority.Get(key.priority)
	if last := pop(&peers); last != s {
		peers[s.index], last.index = last, s.index
	}
	if len(peers) == 0 {
		r.byPriority.Delete(key.priority)
	} else {
		r.byPriority.Set(key.priority, peers)
	}
}

func (s *stretch) forgetClass(id uint64) {
	s.classes.Delete(id)
	s.large.Delete(id)
}

// follow gives a class, which is in no heap or tree, what it has of its oldest pod.
func (q *Queue) follow(c *class, key QueueKey) {
	r, a := &q.rollCall, c.pods[0].template.account
	if s := r.byKey[stretchOf(c.line, c.queueKey)]; s != nil {
		s.forgetClass(c.queueKey.ID)
	}
	if c.queueKey, c.line, c.account, c.need.id = key, a.line, nil, key.ID; a.Applied.setApart() {
		c.account = a
	}
	s := r.byKey[stretchOf(c.line, key)]
	if s.classes.Set(key.ID, c); r.largeAsOf == q.accounts.capacityVersion && q.accounts.large(c.pods[0]) {
		s.large.Set(key.ID, c)
	}
}

// listLarge brings the stretches' lists of large classes up to date.
func (q *Queue) listLarge() {
	r := &q.rollCall
	if r.largeAsOf == q.accounts.capacityVersion {
		return
	}
	r.largeAsOf = q.accounts.capacityVersion
	q.work.addVisits(visitsPerLookup * len(q.classes))
	for _, s := range r.byKey {
		s.large.Clear()
		s.classes.Scan(func(id uint64, c *class) bool {
			if q.accounts.large(c.pods[0]) {
				s.large.Set(id, c)
			}
			return true
		})
	}
}

// AnyFrom reports whether any pod of at least a priority waits, asleep or not.
func (q *Queue) AnyFrom(priority int32) bool {
	highest, _, found := q.rollCall.byPriority.Max()
	return found && highest >= priority
}

// Position returns a pending pod's place in line, from 1, as if the shares stayed as they are. Of two lines
// with the same share, that with the oldest pod is taken to go first.
func (q *Queue) Position(p *Pod) int {
	r := &q.rollCall
	if q.refreshShares(); !r.numbered {
		q.work.addVisits(visitsPerChange * len(r.byKey))
		pods := 0
		r.byPriority.Reverse(func(_ int32, peers []*stretch) bool {
			for _, s := range slices.SortedFunc(slices.Values(peers), compareStretches) {
				s.ahead, pods = pods, pods+s.pods.Len()
			}
			return true
		})
		r.numbered = true
	}
	s := r.byKey[stretchOf(p.template.account.line, q.keyOf(p))]
	q.work.addVisits(visitsPerChange)
	return s.ahead + 1 + sort.Search(s.pods.Len(), func(i int) bool {
		id, _ := s.pods.GetAt(i)
		return id >= p.ID
	})
}

func compareStretches(a, b *stretch) int {
	first := func(s *stretch) QueueKey {
		id, _ := s.pods.Min()
		return QueueKey{Priority: s.priority, Rejoining: s.rejoining, Share: s.line.share, ID: id}
	}
	return CompareWaiting(first(a), first(b))
}
