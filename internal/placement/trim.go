package placement

import (
	"maps"
	"slices"

	"github.com/schedd-project/schedd/internal/placement/model"
)

// spareCacheEntries is how far caches grow between trims, beyond a share of
// their size that keeps the cost of trimming constant per entry.
const spareCacheEntries = 2048

// maxUntrimmedEntries is how far they grow beyond that while a trim is put off.
const maxUntrimmedEntries = 1 << 20

// fewTopologies are kept even if unused. Most clusters have no more than node, rack
// and zone, and building one visits every node.
const fewTopologies = 4

// cached gives an entry that nothing needs a second chance: it survives a trim
// if it was used since the one before.
type cached struct{ used bool }

func (c *cached) touch() { c.used = true }

func (c *cached) expired(needed bool) bool {
	expired := !needed && !c.used
	c.used = false
	return expired
}

// upkeepPerTrim is how many visits may go into keeping counters current between trims, and
// how long the caches of work that was stopped are kept for it.
const upkeepPerTrim = 20_000_000

// trimIfDue keeps the caches bounded, in size and in what they add to each change of a pod.
// It must not run during a decision. It waits for work that has a limit, or has been
// stopped and will be repeated, so that this finds what it has built.
func (x *indexer) trimIfDue() {
	entries, w := x.cacheEntries(), x.work
	if entries < x.trimAt && x.upkeep < upkeepPerTrim || w.limit != (Limit{}) ||
		w.stoppedAt > 0 && w.Visits()-w.stoppedAt < upkeepPerTrim && entries < x.trimAt+maxUntrimmedEntries {
		return
	}
	x.trim()
	x.trimAt, x.upkeep = x.cacheEntries()*5/4+spareCacheEntries, 0
}

func (x *indexer) cacheEntries() int {
	return len(x.templates.byKey) + len(x.rules.counters) + len(x.rules.podSets) + len(x.queue.gangResults) +
		len(x.nodes.filtered) + len(x.nodes.topologies) + x.nodes.room.size() + len(x.nodes.edits.labelAt) + len(x.members.numberings) +
		len(x.tasks.standings.byKey)
}

func (x *indexer) trim() {
	x.work.addVisits(visitsPerCount * x.cacheEntries())
	x.templates.trim()
	x.accounts.trim()
	// The counters that stay mark the topologies and node sets that they need.
	x.rules.trim()
	x.nodes.trim()
	x.members.trim()
	x.tasks.dropStandings(func(c *standingCounter) bool { return c.expired(false) })
	x.queue.trim()
}

func (x *templateIndex) trim() {
	clear(x.specs)
	clear(x.nodeKeys)
	clear(x.byProfile)
	// Not in map order: later templates take over these ids, and pods are found by them.
	for _, t := range x.byID.items {
		if t == nil {
			continue
		}
		if t.expired(len(t.placed)+len(t.pending)+len(t.outgoing) > 0) {
			x.labels.Remove(uint32(t.id), t.indexedLabels())
			x.byID.remove(t.id)
			x.unbind(t)
			delete(x.byKey, t.templateKey)
		} else {
			x.specs[t.shared.Encoded()], t.account.hasTemplates = t.shared, true
			x.noteProfile(t)
			x.noteNodeKeys(t)
		}
	}
}

func (x *ruleIndex) trim() {
	x.guardsByName = 0
	for _, c := range x.counters {
		c.guards = slices.DeleteFunc(c.guards, func(g *guard) bool { return len(g.templates) == 0 })
		for _, g := range c.guards {
			if g.byName {
				x.guardsByName++
			}
		}
		if c.expired(len(c.guards)+c.users > 0) {
			x.dropCounter(c)
			continue
		}
		c.topology.touch()
		if c.eligible != nil {
			c.eligible.touch()
		}
	}
	x.readNamespaceLabels = false
	for _, set := range x.podSets {
		if !x.dropIfUnused(set) {
			x.noteReads(set)
		}
	}
}

func (x *NodeIndex) trim() {
	x.room.trim()
	maps.DeleteFunc(x.filtered, func(_ string, set *filteredNodes) bool { return set.expired(false) })
	few := len(x.topologies) <= fewTopologies
	maps.DeleteFunc(x.topologies, func(_ model.TopologyKey, t *topology) bool { return t.expired(few) })
	clear(x.keysInUse)
	for _, t := range x.topologies {
		x.noteKeys(t.per)
	}
	for _, set := range x.filtered {
		x.noteKeys(set.keys)
		maps.DeleteFunc(set.domains, func(t *topology, _ domainCount) bool { return x.topologies[t.key] != t })
	}
	maps.DeleteFunc(x.edits.labelAt, func(key string, _ int) bool { return !x.keysInUse[key] })
}

func (x *MemberIndex) trim() {
	maps.DeleteFunc(x.numberings, func(_ namePrefix, n *numbering) bool { return n.expired(false) })
}

func (q *Queue) trim() {
	q.backlog = nil
	maps.DeleteFunc(q.gangResults, func(gang uint64, _ GangResult) bool { return !q.HasGang(gang) })
}
