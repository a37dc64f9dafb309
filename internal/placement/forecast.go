package placement

import (
	"cmp"
	"container/heap"
	"slices"
	"strings"

	"github.com/schedd-project/schedd/internal/bitset"
	"github.com/schedd-project/schedd/internal/placement/model"
)

// A Wait is how long a pod must wait for a node, if no other pod comes. The zero value is no wait.
type Wait struct {
	// until is when the last pod in the way ends, or unknownEnd, and pods is how many are in the way.
	until uint32
	pods  int
	// Gathers says that the pod needs more room than any one of those will leave.
	Gathers bool
}

// Any reports whether any pod is in the way.
func (w Wait) Any() bool { return w.pods > 0 }

// Start returns when the wait ends, in seconds since 1970, or 0 if that is not known.
func (w Wait) Start() uint32 {
	if w.until == unknownEnd {
		return 0
	}
	return w.until
}

// Compare puts the shorter wait first. Of two that have no known end, that is the one for fewer pods.
func (w Wait) Compare(other Wait) int {
	if w.until != other.until {
		return cmp.Compare(w.until, other.until)
	}
	return cmp.Compare(w.pods, other.pods)
}

// And returns the wait for both of two things.
func (w Wait) And(other Wait) Wait {
	return Wait{max(w.until, other.until), w.pods + other.pods, w.Gathers || other.Gathers}
}

// A Forecast says where waiting pods will fit soonest, as the pods that are expected to end do. It works
// that out from their end times, since removing them one by one would take a hundred times as long.
//
// For a gang, the caller stores each pod on the node that it was given, full as that is, before it asks for the next.
type Forecast struct {
	scheduler *Scheduler
	// claimants has the ids of the pods that have been given a node. They stay.
	claimants map[uint64]bool
	// stalled remembers what waitsForLostPod has found.
	stalled map[*Group]bool
	// last is the pod asked for last, and nodes has the waits that were found for it. They can only have grown since.
	last  *Pod
	nodes nodeWaits

	usage   model.Usage // scratch
	endings []ending    // scratch
}

// NewForecast starts on a pod or gang.
func (s *Scheduler) NewForecast() *Forecast {
	return &Forecast{scheduler: s, claimants: map[uint64]bool{}, stalled: map[*Group]bool{}}
}

// endOf returns when a placed pod gives up its room, which may be unknownEnd, or 0 if it is not expected to.
func (f *Forecast) endOf(p *Pod) uint32 {
	end := p.freeTime()
	switch {
	case len(f.claimants) > 0 && f.claimants[p.ID]:
		return 0
	case end == 0 && f.scheduler.catalog.ExpectedToEnd(p) && !f.waitsForLostPod(p):
		return unknownEnd
	default:
		return end
	}
}

// waitsForLostPod reports whether a placed pod's `together` group has lost a pod that is not back. It is idle until
// then, so a hold that waited for it, and kept the lost pod out, would never end.
func (f *Forecast) waitsForLostPod(p *Pod) bool {
	s := f.scheduler
	if s.catalog.together == 0 || p.Group == "" {
		return false
	}
	g := s.catalog.Group(p.Namespace, p.Group)
	stalled, known := f.stalled[g]
	if !known {
		stalled = g.Object.GetTogether() && slices.ContainsFunc(s.members.Of(g).Pending.Flat(), func(p *Pod) bool { return p.Generation > 0 })
		f.stalled[g] = stalled
	}
	return stalled
}

// An ending is a pod or outgoing task that is expected to give up its room.
type ending struct {
	at  uint32
	pod *Pod
}

func compareEndings(a, b ending) int {
	if a.at != b.at {
		return cmp.Compare(a.at, b.at)
	}
	return cmp.Compare(a.pod.ID, b.pod.ID)
}

// A forecast looks at no more nodes once it has looked at this many pods, or if it has found none, ten times as many.
const enoughForForecast = 100_000

// Soonest returns the node, of some, where a pod's wait is shortest, or "" if no pod's ending would let it in.
func (f *Forecast) Soonest(p *Pod, among NodeSet) (node string, wait Wait) {
	s := f.scheduler
	alike := f.last != nil && f.last.Spec.Shared() == p.Spec.Shared() && f.last.Spec.Own().Message().GetNodes() == p.Spec.Own().Message().GetNodes() &&
		f.last.Pin == p.Pin && !s.DependsOnOtherPods(p)
	s.withDecision(hardRules, p, nil, func(d *decision) {
		o := f.prospectOf(d, among.slots, true)
		if !alike {
			f.nodes = o.waits()
		}
		for node == "" && len(f.nodes) > 0 {
			first := &f.nodes[0]
			now, possible := o.waitOn(first.host)
			switch {
			case !possible:
				heap.Pop(&f.nodes)
			case now.Compare(first.wait) > 0:
				first.wait = now
				heap.Fix(&f.nodes, 0)
			default:
				node, wait = first.host.Name(), now
			}
		}
		s.work.addScan(o.looks)
	})
	f.last, f.claimants[p.ID] = p, true
	return node, wait
}

// At returns a pod's wait for one node, if that is among some. The affinities and spreads of a gang's pod are not
// asked, since the pods that they count may be yet to come.
func (f *Forecast) At(p *Pod, node string, among NodeSet) (wait Wait, possible bool) {
	s := f.scheduler
	if h := s.nodes.host(node); h != nil {
		s.withDecision(hardRules, p, nil, func(d *decision) {
			o := f.prospectOf(d, among.slots, p.Gang == 0)
			wait, possible = o.waitOn(h)
			s.work.addScan(o.looks)
		})
	}
	f.claimants[p.ID] = true
	return wait, possible
}

// Endings returns the placed pods that are expected to end, on the nodes that some pods could go to, soonest
// first. It returns false if there are more than a limit.
func (f *Forecast) Endings(pods []*Pod, among NodeSet, limit int) (_ []*Pod, all bool) {
	s := f.scheduler
	nodes, seen := make(bitset.Set, len(s.nodes.all)), map[*template]bool{}
	for _, p := range pods {
		if !seen[p.template] {
			seen[p.template] = true
			nodes.Or(s.nodes.within(s.templates.reachOf(p.template), p.Spec.Requests))
		}
	}
	nodes.And(among.slots)
	var endings []ending
	for slot := range nodes.All() {
		for _, p := range s.nodes.hosts.items[slot].pods {
			if end := f.endOf(p); end != 0 {
				endings = append(endings, ending{end, p})
			}
		}
		if len(endings) > limit {
			break
		}
	}
	if s.work.addScan(nodes.Len() + len(endings)); len(endings) > limit {
		return nil, false
	}
	// Those with no known end go node by node, so that the first few clear whole nodes.
	slices.SortFunc(endings, func(a, b ending) int {
		return cmp.Or(cmp.Compare(a.at, b.at), strings.Compare(a.pod.Node, b.pod.Node), cmp.Compare(a.pod.ID, b.pod.ID))
	})
	ending := make([]*Pod, len(endings))
	for i, e := range endings {
		ending[i] = e.pod
	}
	return ending, true
}

// A prospect is a forecast for the pod of one decision.
type prospect struct {
	*Forecast
	decision *decision
	// open is the nodes that pass the checks which no ending changes. clearing has the other checks.
	open     bitset.Set
	clearing []clearingRule
	looks    int
}

// A clearingRule is a check that can come to pass as pods end, with the wait for each domain.
type clearingRule struct {
	check    *check
	remedies []remedy
	waits    map[*domain]Wait // the zero value if there is no way
}

func (f *Forecast) prospectOf(d *decision, among bitset.Set, withDependence bool) *prospect {
	o := &prospect{Forecast: f, decision: d, open: slices.Clone(among)}
	for i := range d.checks {
		switch c := &d.checks[i]; {
		case c.dependsOnOthers() && !withDependence:
		case c.held != nil && among.Has(c.held.hold.claims[0].host.slot):
			// The caller is ready to take that hold's nodes.
		case c.yieldsToEviction():
			o.clearing = append(o.clearing, clearingRule{check: c})
		default:
			d.refuse(c, o.open)
		}
	}
	return o
}

func (o *prospect) waits() (waits nodeWaits) {
	for slot := range o.open.All() {
		h := o.decision.nodes.hosts.items[slot]
		if wait, possible := o.waitOn(h); possible {
			waits = append(waits, nodeWait{h, wait})
		}
		if o.looks > 10*enoughForForecast || o.looks > enoughForForecast && len(waits) > 0 && o.decision.pod.Gang == 0 {
			break
		}
	}
	heap.Init(&waits)
	return waits
}

func (o *prospect) waitOn(h *host) (wait Wait, possible bool) {
	if o.looks++; !o.open.Has(h.slot) {
		return wait, false
	}
	if wait, possible = o.waitForRoom(h); !possible {
		return wait, false
	}
	for i := range o.clearing {
		if r := &o.clearing[i]; o.decision.refuses(r.check, h) {
			forRule := o.waitForRule(r, h)
			if !forRule.Any() {
				return wait, false
			}
			// They are mostly the same pods.
			wait = Wait{max(wait.until, forRule.until), max(wait.pods, forRule.pods), wait.Gathers || forRule.Gathers}
		}
	}
	return wait, true
}

// eachOn visits the pods of a node, and maybe its stand-ins, with when they end, or 0 if they are not expected to.
func (o *prospect) eachOn(h *host, withStandIns bool, visit func(p *Pod, end uint32)) {
	o.looks += 2 * len(h.pods)
	for _, p := range h.pods {
		visit(p, o.endOf(p))
	}
	own := podName{o.decision.pod.Namespace, o.decision.pod.Name}
	for i := 0; withStandIns && h.outgoing > 0 && i < len(h.tasks); i++ {
		switch t := h.tasks[i]; {
		case t.standIn == nil:
		case !t.Stop:
			visit(t.standIn, 0)
		case slices.Contains(t.names(), own): // the decision has set it aside
		case t.Overdue:
			visit(t.standIn, unknownEnd)
		default:
			visit(t.standIn, t.freeTime())
		}
	}
}

func (o *prospect) waitForRoom(h *host) (wait Wait, possible bool) {
	requests := o.decision.pod.Spec.Requests
	if h.usage.Fits(requests) {
		return wait, true
	}
	if !h.usage.FitsWhenEmpty(requests) {
		return wait, false
	}
	o.endings, o.usage = o.endings[:0], append(o.usage[:0], h.usage...)
	o.eachOn(h, true, func(p *Pod, end uint32) {
		if end != 0 {
			o.endings = append(o.endings, ending{end, p})
		}
	})
	slices.SortFunc(o.endings, compareEndings)
	o.looks += 2 * len(o.endings)
	for _, e := range o.endings {
		// One that frees nothing which is still short is not waited for.
		if !slices.ContainsFunc(requests, func(r model.Resource) bool {
			return o.usage.Free(r.Name) < r.Amount && model.AmountOf(e.pod.Spec.Requests, r.Name) > 0
		}) {
			continue
		}
		wait.until, wait.pods = e.at, wait.pods+1
		if o.usage.Use(e.pod.Spec.Requests, -1); o.usage.Fits(requests) {
			wait.Gathers = slices.ContainsFunc(requests, func(r model.Resource) bool {
				return h.usage.Free(r.Name) < r.Amount && model.AmountOf(e.pod.Spec.Requests, r.Name) < r.Amount
			})
			return wait, true
		}
	}
	return wait, false
}

// waitForRule is for a check that refuses a node. It returns no wait if no endings would change that.
func (o *prospect) waitForRule(r *clearingRule, h *host) (best Wait) {
	d, counter := o.decision, r.check.anyCounter()
	home := counter.topology.domainOf[h.slot]
	if wait, known := r.waits[home]; known || home == nil {
		return wait
	}
	if r.remedies == nil {
		r.remedies, r.waits = d.remedies(r.check), map[*domain]Wait{}
	}
	for _, remedy := range r.remedies {
		var counted int64
		o.endings = o.endings[:0]
		for slot := range home.nodes.All() {
			if o.looks++; !counter.looksAt(slot) {
				continue
			}
			o.eachOn(d.nodes.hosts.items[slot], counter.key.Outgoing, func(p *Pod, end uint32) {
				if o.looks += 2; p.host == nil || !remedy.pods.has(p) {
					return
				}
				if counted++; end != 0 {
					o.endings = append(o.endings, ending{end, p})
				}
			})
		}
		excess := counted - remedy.mayStay
		if remedy.unsure {
			excess = counted
		}
		if excess > 0 && excess <= int64(len(o.endings)) {
			slices.SortFunc(o.endings, compareEndings)
			if wait := (Wait{o.endings[excess-1].at, int(excess), excess > 1}); !best.Any() || wait.Compare(best) < 0 {
				best = wait
			}
		}
	}
	if !counter.topology.perNode() {
		r.waits[home] = best
	}
	return best
}

type nodeWait struct {
	host *host
	wait Wait
}

// nodeWaits has the shortest wait first, and of equal ones the first node by name. It implements heap.Interface.
type nodeWaits []nodeWait

func (h nodeWaits) Len() int { return len(h) }

func (h nodeWaits) Less(i, j int) bool {
	if order := h[i].wait.Compare(h[j].wait); order != 0 {
		return order < 0
	}
	return h[i].host.Name() < h[j].host.Name()
}

func (h nodeWaits) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h *nodeWaits) Push(item any) { *h = append(*h, item.(nodeWait)) }

func (h *nodeWaits) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
