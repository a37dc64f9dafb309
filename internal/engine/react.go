package engine

import (
	"slices"

	"github.com/schedd-project/schedd/internal/placement"
)

// A reaction is what the changes of the present revision still call for. It is
// read off the transaction's own log, so no request can forget to set it off.
type reaction struct {
	noticed int // how many of the transaction's changes have been looked at
	// touched has the groups to attend to: true if anything about them may have
	// changed, and false if only on touchedNodes.
	touched      map[groupName]bool
	touchedNodes nodeNames
	// expelling says that nodes may hold pods that they expel; postponed, that
	// this is left over from an earlier revision and waits for the next batch.
	expelling, postponed bool
	budget               int // of group work
	// replaced has the term's progress as it was, in case the op is undone.
	replaced  map[groupName]*progress
	evictions []eviction
	// patrolled is noticed for enforce, and patrols and sendings are replaced.
	patrolled int
	patrols   map[groupName]patrol
	sendings  map[uint64]int
}

// advance lets everything of at least a priority react to the changes so far:
// pods leave the nodes that expel them, groups make and remove pods, waiting pods
// are placed, and at the very last enforced rules are mended.
func (b *Batch) advance(minPriority int32) {
	for again := b.mode != loading; again; {
		b.notice()
		if b.expelling && !b.postponed {
			b.expel()
			b.notice()
		}
		evictions := len(b.evictions)
		for _, g := range b.touchedGroups(minPriority) {
			nodes := b.touchedNodes
			if b.touched[nameOf(g)] {
				nodes = nil
			}
			if delete(b.touched, nameOf(g)); b.allowance.past(maxToil) {
				// The op may yet be let through, and then a later batch goes on.
				b.postpone(g)
			} else {
				b.attendTo(g, nodes)
			}
		}
		b.settle(minPriority)
		// A group's own changes concern no other group, and neither do placements.
		b.noticed = len(b.tx.Changes())
		again = len(b.evictions) > evictions || minPriority == anyPriority && b.enforce()
	}
}

func (b *Batch) notice() {
	var nodesChanged, anythingChanged bool
	for _, c := range b.tx.Changes()[b.noticed:] {
		switch o := c.Subject().(type) {
		case *placement.Pod:
			if o.Group != "" {
				b.touchPod(c)
				b.expelAgain(c.After != nil && b.mustLeave(o))
			}
			if before, _ := c.Before.(*placement.Pod); before != nil && before.Group != o.Group {
				if b.expelAgain(true); before.Group != "" {
					b.touch(groupName{before.Namespace, before.Group})
				}
			}
		case *placement.Group:
			b.touch(nameOf(o))
			b.expelAgain(c.Before != nil)
		case *placement.Node:
			nodesChanged = true
			b.touchNode(o.Name())
			b.expelAgain(c.Before != nil)
			if before, _ := c.Before.(*placement.Node); before != nil && before.HasNoExecute() {
				b.clearOverstayed(o.Name())
			}
		case *placement.Profile, *placement.Namespace, *placement.Control:
			anythingChanged = true
			b.expelAgain(true)
		}
	}
	b.noticed = len(b.tx.Changes())
	if anythingChanged {
		for g := range b.state.Groups("", "") {
			b.touch(nameOf(g))
		}
	} else if nodesChanged {
		for g := range b.state.EachGroups() {
			b.touchInPart(nameOf(g))
		}
	}
}

// mustLeave is for a pod that has just been stored. Only one that was not simply placed
// can be on a node that will not have it.
func (b *Batch) mustLeave(p *placement.Pod) bool {
	if !p.Adopted && !p.Overstayed {
		return false
	}
	n := b.state.Node(p.Node)
	return n != nil && (n.Evicts(p) || b.state.Members.BreaksStrictNodes(p))
}

func (b *Batch) expelAgain(needed bool) {
	if needed {
		b.expelling, b.postponed = true, false
	}
}

func (b *Batch) touch(name groupName) {
	b.touchInPart(name)
	b.touched[name] = true
}

func (b *Batch) touchInPart(name groupName) {
	if b.touched == nil {
		b.touched = map[groupName]bool{}
	}
	if _, known := b.touched[name]; !known {
		b.touched[name] = false
	}
}

func (b *Batch) touchNode(name string) {
	if b.touchedNodes == nil {
		b.touchedNodes = nodeNames{}
	}
	b.touchedNodes[name] = true
}

// touchPod is for a change to a pod of a group.
func (b *Batch) touchPod(c placement.Change) {
	subject := c.Subject().(*placement.Pod)
	name := groupName{subject.Namespace, subject.Group}
	before, _ := c.Before.(*placement.Pod)
	// A pod that only leaves its node concerns no other. One that arrives may be
	// one too many, wherever it was meant for.
	if before != nil && before.Node != "" && (c.After == nil || subject.Node == "") {
		b.touchInPart(name)
		b.touchNode(before.Node)
	} else {
		b.touch(name)
	}
}

// touchedGroups returns groups in the order of their turns: by priority, and then
// those whose pods have no choice of domain before those that do.
func (b *Batch) touchedGroups(minPriority int32) (groups []*placement.Group) {
	for name := range b.touched {
		if g := b.state.Group(name.namespace, name.name); g == nil {
			delete(b.touched, name)
		} else if g.Spec.Priority() >= minPriority {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(x, y *placement.Group) int {
		return placement.CompareWaiting(x.QueueKey(), y.QueueKey())
	})
	return groups
}

// expel queues the movable pods of lost nodes and of NoExecute taints, and the pods that
// have strict nodes and are outside them.
func (b *Batch) expel() {
	b.expelling, b.postponed = false, true
	if b.state.MovesPaused() {
		return
	}
	pods := slices.DeleteFunc(b.state.Members.ToEvict(), func(p *placement.Pod) bool { return !b.movable(p) && !b.state.Members.BreaksStrictNodes(p) })
	// If they take several batches, those that go first get the room that there is.
	slices.SortStableFunc(pods, compareIgnoringAge)
	work := 0
	for _, p := range pods {
		if b.expelling = work >= maxChunk; b.expelling {
			return
		}
		work += costOf(p.Spec.Size())
		b.tx.PutPod(*b.ousted(p))
	}
}

// movable reports whether a pod is the scheduler's to move.
func (b *Batch) movable(p *placement.Pod) bool {
	return p.Group != "" && !b.state.Group(p.Namespace, p.Group).Object.GetSticky()
}

// unplace returns a pod to the queue, where it keeps its age, or lets one that waits
// for its own node go to any.
func (b *Batch) unplace(p *placement.Pod) { b.tx.PutPod(*b.loosened(p)) }

// loosened returns a copy of a placed pod, in search of another node.
func (b *Batch) loosened(p *placement.Pod) *placement.Pod {
	loose := p.Detached()
	if p.Group != "" {
		loose.Domain = b.state.Members.DomainsOf(b.state.Group(p.Namespace, p.Group))(p)
	}
	if p.Adopted || p.Group != "" {
		// That pin only said where it ran.
		loose.Pin = ""
	}
	loose.Node, loose.Adopted, loose.Eviction = "", false, nil
	return loose
}

// ousted is loosened for a pod that nobody chose to move. A sticky one waits for the
// node that has its data.
func (b *Batch) ousted(p *placement.Pod) *placement.Pod {
	loose := b.loosened(p)
	if p.Group != "" && !b.movable(p) {
		loose.Pin, loose.Domain = p.Node, ""
	}
	return loose
}
