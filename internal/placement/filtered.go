package placement

import (
	"slices"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
)

// filteredNodes is the nodes that pass a filter. A change to a node does not touch it: it
// catches up when it is next used, and only if something changed that the filter looks at.
type filteredNodes struct {
	cached
	index  *NodeIndex
	filter *model.NodeFilter
	keys   []string
	passed bitset.Set
	// seen is how many of the node edits passed reflects.
	seen int
	// domains remembers domainCount until the set changes.
	domains map[*topology]domainCount
}

type domainCount struct {
	count int
	moves uint64 // the topology's, when they were counted
}

// An editLog says which nodes have been edited, and when each thing that a filter can look
// at was last. Times are lengths of the log.
type editLog struct {
	changeLog[int32] // of slots
	labelAt          map[string]int
	// statusAt is for taints and being lost, and membersAt for nodes coming and going.
	statusAt, membersAt int
}

// A nodeEdit is how two versions of a node differ, in what rules can look at.
type nodeEdit struct {
	labels          []string // keys, in no particular order
	status, members bool
}

func editOf(before, after *Node) (e nodeEdit) {
	if before == nil || after == nil {
		return nodeEdit{members: true}
	}
	e.status = before.Lost() != after.Lost() || !slices.Equal(before.taints, after.taints)
	kept := 0
	for key, value := range after.labels.Own {
		was, had := before.labels.Own[key]
		if had {
			kept++
		}
		if !had || was != value {
			e.labels = append(e.labels, key)
		}
	}
	if kept == len(before.labels.Own) {
		return e
	}
	for key := range before.labels.Own {
		if _, has := after.labels.Own[key]; !has {
			e.labels = append(e.labels, key)
		}
	}
	return e
}

func (l *editLog) note(e nodeEdit, slot, nodes int) {
	l.changeLog.note(int32(slot), nodes)
	for _, key := range e.labels {
		l.labelAt[key] = l.end()
	}
	if e.status {
		l.statusAt = l.end()
	}
	if e.members {
		l.membersAt = l.end()
	}
}

// passing returns the nodes that pass a filter.
func (x *NodeIndex) passing(f *model.NodeFilter) *filteredNodes {
	set := x.filtered[f.Key]
	if set == nil {
		set = &filteredNodes{index: x, filter: f, keys: f.Keys(), seen: x.edits.end(), domains: map[*topology]domainCount{}}
		x.work.build(func() { set.rebuild(x.work.visitOrStop) })
		x.filtered[f.Key] = set
		x.noteKeys(set.keys)
	}
	set.touch()
	return set
}

// has reports whether one node passes, and never catches up.
func (set *filteredNodes) has(slot int) bool {
	if set.seen == set.index.edits.end() {
		return set.passed.Has(slot)
	}
	return set.test(slot)
}

func (set *filteredNodes) test(slot int) bool {
	h, work := set.index.hosts.items[slot], set.index.work
	if work.addVisits(1); h == nil {
		return false
	}
	for _, nodes := range set.filter.Selectors {
		work.addVisits(nodes.CostOn(&h.labels))
	}
	return h.passes(set.filter)
}

// nodes returns the set as it is now.
func (set *filteredNodes) nodes() bitset.Set {
	log := &set.index.edits
	if set.seen == log.end() {
		return set.passed
	}
	if set.affected() {
		// Postings find many nodes in the time that testing one takes.
		if slots, known := log.since(set.seen); known && len(slots) <= 1+len(set.index.all) {
			for _, slot := range slots {
				set.passed.Put(int(slot), set.test(int(slot)))
			}
		} else {
			set.rebuild(set.index.work.addVisits)
		}
		clear(set.domains)
	}
	set.seen = log.end()
	return set.passed
}

// affected reports whether an edit that the set has not seen could have changed it.
func (set *filteredNodes) affected() bool {
	log := &set.index.edits
	set.index.work.addVisits(len(set.keys))
	return log.membersAt > set.seen || set.filter.OnlyLive && log.statusAt > set.seen ||
		slices.ContainsFunc(set.keys, func(key string) bool { return log.labelAt[key] > set.seen })
}

// rebuild is NodeFilter.Admits for all nodes at once.
func (set *filteredNodes) rebuild(charge func(visits int)) {
	x, f := set.index, set.filter
	charge(visitsPerChange + len(x.taints) + len(x.all)/wordsPerVisit)
	set.passed.CopyFrom(x.all)
	for _, nodes := range f.Selectors {
		set.passed.And(x.selectSlots(nodes, charge))
	}
	for _, key := range f.LabelKeys {
		set.passed.And(x.selectSlots(selector.Selector{{{Key: key, Op: selector.Exists}}}, charge))
	}
	if f.OnlyLive {
		set.passed.AndNot(x.lost)
	}
	for _, t := range x.taints {
		if f.Refuses(t.Taint) {
			set.passed.Subtract(t.nodes)
		}
	}
}

// domainCount returns how many of the topology's domains have a node in the set.
func (set *filteredNodes) domainCount(t *topology) int {
	nodes := set.nodes()
	known, ok := set.domains[t]
	if !ok || known.moves != t.moves {
		known = domainCount{t.domainsWith(nodes), t.moves}
		set.domains[t] = known
	}
	return known.count
}
