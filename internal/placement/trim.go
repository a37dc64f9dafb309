package placement

import (
	"maps"
	"slices"
)

// spareCacheEntries is how far caches grow between trims, beyond a share of
// their size that keeps the cost of trimming constant per entry.
const spareCacheEntries = 2048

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

func (s *State) cacheEntries() int {
	return len(s.templates) + len(s.counters) + len(s.nodeSets) + len(s.topologies) + len(s.queue.verdicts) +
		len(s.podSets) + len(s.fitSets) + len(s.numberings)
}

// trimIfDue keeps the caches bounded. It must not run during a decision.
func (s *State) trimIfDue() {
	if s.cacheEntries() >= s.trimAt {
		s.Trim()
		s.trimAt = s.cacheEntries()*5/4 + spareCacheEntries
	}
}

// Trim drops the cached entries that no pod needs and nothing has used since the
// last Trim. The state calls it as its caches grow.
func (s *State) Trim() {
	clear(s.specs)
	// In the order of their ids, which later templates take over and pods are found by.
	for _, t := range s.templateByID.items {
		if t == nil {
			continue
		}
		if t.expired(len(t.placed)+len(t.pending) > 0) {
			s.templateLabels.Remove(uint32(t.id), t.indexedLabels())
			s.templateByID.remove(t.id)
			s.unbind(t)
			delete(s.templates, t.templateKey)
		} else {
			s.specs[t.shared.encoded] = t.shared
		}
	}

	s.guardsByName = 0
	for key, c := range s.counters {
		c.guards = slices.DeleteFunc(c.guards, func(g *guard) bool { return len(g.templates) == 0 })
		for _, g := range c.guards {
			if g.byName {
				s.guardsByName++
			}
		}
		if c.expired(len(c.guards) > 0) {
			c.pods.counters = slices.DeleteFunc(c.pods.counters, func(other *counter) bool { return other == c })
			delete(s.counters, key)
			continue
		}
		c.topology.touch()
		if c.eligible != nil {
			c.eligible.touch()
		}
	}
	for key, set := range s.podSets {
		if len(set.counters)+len(set.onFall) == 0 {
			s.podSetsByLabel.Remove(set)
			delete(s.podSets, key)
		}
	}
	maps.DeleteFunc(s.queue.verdicts, func(set uint64, _ Verdict) bool { return s.queue.classes[setKey(set)] == nil })
	maps.DeleteFunc(s.fitSets, func(_ string, set *fitSet) bool { return set.expired(false) })
	maps.DeleteFunc(s.numberings, func(_ namePrefix, n *numbering) bool { return n.expired(false) })
	maps.DeleteFunc(s.nodeSets, func(_ string, set *nodeSet) bool { return set.expired(false) })
	few := len(s.topologies) <= fewTopologies
	maps.DeleteFunc(s.topologies, func(_ topologyKey, t *topology) bool { return t.expired(few) })
}
