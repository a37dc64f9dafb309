package placement

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/schedd-project/schedd/internal/placement/model"
	"github.com/schedd-project/schedd/internal/selector"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// obstacles is what a sleeping class waits for to change, besides room. It is as few of the
// class's rules as explain its failure, so that many classes have the same.
type obstacles struct {
	// checks must all pass on a node before the class is worth a try there.
	checks []check
	// untested has the pods of rules that no one node can be tested against, as with a gang's
	// spread. A change to those could help anywhere.
	untested []source
	// ties are those by which holds have kept the classes out.
	ties     []tie
	forGangs bool
	leeway
}

// A source is some pods whose leaving could help a class, and with rises their coming too.
type source struct {
	pods  *podSet
	rises bool
}

// key is equal for obstacles that let the same nodes in.
func (o *obstacles) key() string {
	var key []byte
	for i := range o.checks {
		key = o.checks[i].appendKey(key)
	}
	for _, s := range o.untested {
		key = strconv.AppendBool(appendTexts(key, s.pods.key), s.rises)
	}
	for _, t := range o.ties {
		key = t.appendKey(key)
	}
	return string(o.appendKey(strconv.AppendBool(key, o.forGangs)))
}

func (t tie) appendKey(key []byte) []byte {
	if t.guard != nil {
		key = strconv.AppendUint(key, t.guard.serial, 10)
	}
	k := t.counter.key
	key = appendTexts(key, k.Pods, k.Topology.Per, k.Eligible, t.exception.Key, t.exception.String())
	return fmt.Append(key, t.most, t.ofHolder, k.Outgoing, k.Topology.CatchAll, k.Topology.AsEmpty)
}

// heldBeyondNodes reports whether a hold may keep the classes from more than its own nodes. Which holds a
// gang's search has met is not known.
func (o *obstacles) heldBeyondNodes() bool {
	return slices.ContainsFunc(o.ties, func(t tie) bool { return !t.counter.topology.perNode() }) ||
		o.forGangs && (o.untested != nil || slices.ContainsFunc(o.checks, func(c check) bool { return c.counts() && !c.anyCounter().topology.perNode() }))
}

// heldTies returns the ties by which holds refuse the pod, with those of the list that it has waited in, if any.
func (d *decision) heldTies(before *waitlist) (ties []tie) {
	if before != nil {
		ties = slices.Clone(before.ties)
	}
	for i := range d.checks {
		if held := d.checks[i].held; held != nil {
			ties = append(ties, held.ties...)
		}
	}
	slices.SortFunc(ties, func(a, b tie) int { return bytes.Compare(a.appendKey(nil), b.appendKey(nil)) })
	return slices.Compact(ties)
}

func (c *check) appendKey(key []byte) []byte {
	k := c.key()
	if c.guard != nil {
		// A guard that has been trimmed, and made anew, is another.
		key = strconv.AppendUint(key, c.guard.serial, 10)
	}
	topology := k.counter.Topology
	for _, n := range [...]int32{int32(k.kind), k.bound, k.self, c.minDomains()} {
		key = strconv.AppendInt(append(key, ' '), int64(n), 10)
	}
	key = strconv.AppendBool(strconv.AppendBool(key, topology.CatchAll), topology.AsEmpty)
	return appendTexts(key, k.counter.Pods, topology.Per, k.counter.Eligible, k.exception.Key, k.exception.String(),
		k.name, c.pin, c.domain)
}

func (c *check) minDomains() int32 {
	if c.BoundRule == nil {
		return 0
	}
	return c.Spread.GetMinDomains()
}

func appendTexts(key []byte, texts ...string) []byte {
	for _, text := range texts {
		key = append(append(strconv.AppendInt(append(key, ' '), int64(len(text)), 10), ':'), text...)
	}
	return key
}

func (c *check) sameAs(other *check) bool {
	return c.kind == other.kind && c.guard == other.guard && c.key() == other.key() &&
		c.pin == other.pin && c.domain == other.domain && c.minDomains() == other.minDomains()
}

// counts reports whether what the check refuses depends on where pods are.
func (c *check) counts() bool {
	return c.guard != nil || c.BoundRule != nil && c.kind != v1.Cause_KIND_UNLABELED
}

func (c *check) dependsOnOthers() bool {
	return c.kind == v1.Cause_KIND_AFFINITY || c.kind == v1.Cause_KIND_SPREAD
}

// sleep puts a class to sleep whose first pod has failed a decision.
func (q *Queue) sleep(c *class, d *decision) {
	leeway, ties := q.leewayOf(d.pod), d.heldTies(c.list)
	d.checks = q.lastingChecks(d)
	checks, shortOfRoom := d.obstacles(c.list, leeway.evicts)
	if slices.ContainsFunc(checks, func(k check) bool { return k.guard != nil && k.guard.byName && k.guard.serial > c.guardsSeen }) {
		q.split(c)
		return
	}
	o := obstacles{leeway: leeway, ties: ties}
	for _, k := range checks {
		// What these allow changes with the pods that are gone, wherever those were.
		if leeway.pair != nil && k.dependsOnOthers() || leeway.evicts && k.kind == v1.Cause_KIND_SPREAD {
			o.untested = append(o.untested, source{k.counter.pods, true})
		} else {
			o.checks = append(o.checks, k)
		}
	}
	q.join(c, o, footprint{requests: d.pod.Spec.Requests, pods: 1}, shortOfRoom)
}

// lastingChecks returns a decision's checks with one filter in place of all those of taints,
// of which there can be one for each node. The filter lets in a little more if the pod has overstayed.
// It leaves out quotas and holds, which a waitlist tests as it does room.
func (q *Queue) lastingChecks(d *decision) []check {
	d.checks = slices.DeleteFunc(d.checks, func(c check) bool { return c.overrun != nil || c.held != nil })
	checks := slices.DeleteFunc(d.checks, func(c check) bool { return c.taint != nil })
	if len(checks) == len(d.checks) {
		return checks
	}
	q.work.addVisits(visitsPerChange)
	tolerated := model.EligibilityFilter(nil, nil, true, d.pod.Spec.Object.GetTolerations())
	return append(checks, check{kind: v1.Cause_KIND_NODE_SELECTOR, filter: tolerated})
}

// obstacles returns the checks that the pod is to wait for, and whether they let any node in.
// before is the list that it has waited in, if any.
func (d *decision) obstacles(before *waitlist, evicts bool) (checks []check, anyNodeLeft bool) {
	// Pods come and go far more often than a selector or an affinity comes to be met.
	firm := slices.DeleteFunc(slices.Clone(d.checks), func(c check) bool { return c.yieldsToEviction() })
	if checks, anyNodeLeft = d.cover(firm, before, false); !anyNodeLeft {
		return checks, false
	}
	if evicts {
		// The search for victims does not say which rule it failed by.
		return slices.DeleteFunc(slices.Clone(d.checks), func(c check) bool {
			return c.kind == v1.Cause_KIND_LOST || !c.dependsOnOthers() && !before.has(&c, d.work) && d.countRefused(&c) == 0
		}), true
	}
	return d.cover(d.checks, before, true)
}

func (d *decision) countRefused(c *check) int {
	d.best.CopyFrom(d.nodes.all)
	d.refuse(c, d.best)
	return d.nodes.Len() - d.best.Len()
}

// cover returns few of some checks that refuse as many nodes as all of them do, and whether
// they let any in. With onlyRoom, nodes that have no room need no check.
//
// A check that is left out may stand in the way later, and then each class of the list needs
// a try to learn that. So it keeps those that are likely to: the ones that refuse much of
// the cluster or select few nodes, and those that the class has waited for before.
func (d *decision) cover(checks []check, before *waitlist, onlyRoom bool) (cover []check, anyNodeLeft bool) {
	const largePart, fewNodes = 4, 64
	nodes, all := without(d.nodes.all, d.nodes.lost), d.nodes.Len()
	var chosen, optional []int
	refused := make([]int, len(checks))
	for i := range checks {
		c := &checks[i]
		switch refused[i] = d.countRefused(c); {
		case c.kind == v1.Cause_KIND_LOST:
		case largePart*refused[i] > all || before.has(c, d.work), (c.filter != nil || c.kind == v1.Cause_KIND_PINNED) && all-refused[i] <= fewNodes:
			d.refuse(c, nodes)
			chosen = append(chosen, i)
		case refused[i] > 0:
			optional = append(optional, i)
		}
	}
	roomy := slices.Clone(nodes)
	if onlyRoom && optional != nil && !nodes.Empty() {
		roomy.And(d.nodes.room.fitting(d.pod.Spec))
	}
	slices.SortStableFunc(optional, func(a, b int) int { return cmp.Compare(refused[b], refused[a]) })
	for _, i := range optional {
		left := roomy.Len()
		if d.refuse(&checks[i], roomy); roomy.Len() < left {
			d.refuse(&checks[i], nodes)
			chosen = append(chosen, i)
		}
	}
	slices.Sort(chosen)
	for _, i := range chosen {
		cover = append(cover, checks[i])
	}
	return cover, !nodes.Empty()
}

// has reports whether a list, which may be nil, has a check.
func (list *waitlist) has(c *check, work *Work) bool {
	if list == nil {
		return false
	}
	work.addVisits(len(list.checks))
	return slices.ContainsFunc(list.checks, func(other check) bool { return other.sameAs(c) })
}

// onlyNode returns the name of the one node whose changes can matter, or "".
func (o *obstacles) onlyNode() (name string) {
	if o.heldBeyondNodes() {
		return ""
	}
	for i := range o.checks {
		switch c := &o.checks[i]; {
		case c.dependsOnOthers() || c.counts() && !c.anyCounter().topology.perNode() || o.untested != nil:
			return ""
		case c.pin != "":
			name = c.pin
		case len(c.within) == 1 && len(c.within[0]) == 1 && c.within[0][0].Key == selector.Name:
			name = c.within[0][0].Values[0]
		}
	}
	return name
}
