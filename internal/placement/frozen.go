package placement

import (
	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/digest"
)

// Frozen is a copy of the objects of a state, without the indexes. Taking it is quick,
// because objects never change and the trees that hold them are copied on write.
type Frozen struct {
	revision, lastID uint64
	level, clock     uint32
	namespaces       *btree.Map[string, *Namespace]
	profiles         *btree.Map[string, *Profile]
	nodes            []frozenNode
	groups           *btree.Map[string, *Group]
	pods             *btree.BTreeG[*Pod]
	tasks            *btree.BTreeG[*Task]
	holds            []*Hold
	control          *Control
	requests         *btree.Map[uint64, *Request]
	records          digest.Hash
}

// A frozenNode knows how many pods it has, so that a copy need not grow their list pod by pod.
type frozenNode struct {
	*Node
	pods int
}

// Freeze captures every object.
func (s *State) Freeze() *Frozen {
	f := &Frozen{
		revision: s.revision, lastID: s.lastID, level: s.level, clock: s.clock, holds: s.Holds.All(), control: s.control, nodes: make([]frozenNode, 0, s.Nodes.Len()),
		namespaces: s.namespaces.Copy(), profiles: s.profiles.Copy(), groups: s.groups.Copy(), pods: s.Pods.byName.Copy(),
		tasks: s.Tasks.byName.Copy(), requests: s.Requests.byAge.Copy(), records: s.records,
	}
	for slot := range ascend(s.Work, &s.Nodes.slots, "") {
		h := s.Nodes.hosts.items[slot]
		f.nodes = append(f.nodes, frozenNode{h.Node, len(h.pods)})
	}
	return f
}

// each visits every object that has a record.
func (f *Frozen) each(visit func(Object)) {
	yield := func(o Object) bool {
		visit(o)
		return true
	}
	f.namespaces.Scan(func(_ string, n *Namespace) bool { return yield(n) })
	f.profiles.Scan(func(_ string, p *Profile) bool { return p.Builtin() || yield(p) })
	for _, n := range f.nodes {
		visit(n.Node)
	}
	f.groups.Scan(func(_ string, g *Group) bool { return yield(g) })
	f.pods.Scan(func(p *Pod) bool { return yield(p) })
	f.tasks.Scan(func(t *Task) bool { return yield(t) })
	f.requests.Scan(func(_ uint64, r *Request) bool { return yield(r) })
	for _, h := range f.holds {
		visit(h)
	}
	if f.control != nil {
		visit(f.control)
	}
}

// Thaw builds a new state from the copy, without the remembered requests. It does not need
// the original's lock.
func (f *Frozen) Thaw() *State {
	s := New()
	s.revision, s.lastID, s.level, s.clock, s.control = f.revision, f.lastID, f.level, f.clock, f.control
	for n := range ascend(s.Work, f.namespaces, "") {
		s.indexer.replaceNamespace(nil, n)
		s.ApplySets.add(n)
	}
	for p := range ascend(s.Work, f.profiles, "") {
		s.replaceProfile(nil, p)
		s.ApplySets.add(p)
	}
	for _, n := range f.nodes {
		s.indexer.replaceNode(nil, n.Node)
		s.ApplySets.add(n.Node)
		s.Nodes.host(n.Name()).pods = make([]*Pod, 0, n.pods)
	}
	for g := range ascend(s.Work, f.groups, "") {
		s.indexer.replaceGroup(nil, g)
		s.ApplySets.add(g)
	}
	const podsAtOnce = 256
	var last *template
	pods := make([]Pod, 0, podsAtOnce)
	add := func() {
		for i := range pods {
			s.Nodes.fetch(pods[i].Node)
		}
		for i := range pods {
			p := &pods[i]
			p.template = last.ifOf(p)
			s.indexer.replacePod(nil, p)
			s.ApplySets.add(p)
			last = p.template
		}
		pods = make([]Pod, 0, podsAtOnce)
	}
	f.pods.Scan(func(p *Pod) bool {
		if pods = append(pods, Pod{PodRecord: p.PodRecord}); len(pods) == podsAtOnce {
			add()
		}
		return true
	})
	add()
	f.tasks.Scan(func(t *Task) bool {
		s.indexer.replaceTask(nil, &Task{TaskRecord: t.TaskRecord})
		return true
	})
	for _, h := range f.holds {
		s.indexer.replaceHold(nil, &Hold{Stamp: h.Stamp, Object: h.Object})
	}
	return s
}
