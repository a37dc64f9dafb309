package write

import (
	"fmt"
	"iter"
	"slices"

	"github.com/schedd-project/schedd/internal/engine/disrupt"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// An Apply with a set makes its objects that set's, and may prune the set's others. All of it is one
// revision, so nobody sees a renamed group twice or not at all, and a refusal deletes nothing.

// A givenSet is the set of an Apply. The zero value is none.
type givenSet struct {
	name         placement.ApplySet
	prune, force bool
}

func compileSet(c *request.Compiler, r *v1.ApplyRequest) givenSet {
	set := r.GetSet()
	if set == nil {
		return givenSet{}
	}
	validate.Ref(c.Field("set"), set)
	if set.GetPrune() && len(r.GetNamespaces())+len(r.GetProfiles())+len(r.GetNodes())+len(r.GetGroups())+len(r.GetPods()) == 0 {
		c.Field("set").Field("prune").Fail("would delete the whole set, since the request has no objects; use Delete for that")
	}
	return givenSet{placement.ApplySetNamed(request.NamespaceOf(set) + "/" + set.GetName()), set.GetPrune(), set.GetForce()}
}

// A listed is the place of an object in a request.
type listed struct {
	list  string
	index int
}

// named yields the stored objects that have the names of the job's.
func (job ApplyJob) named(s *placement.State) iter.Seq2[listed, placement.Object] {
	return func(yield func(listed, placement.Object) bool) {
		_ = eachStored(yield, "namespaces", job.namespaces, func(n *v1.Namespace) *placement.Namespace { return s.Namespace(n.GetName()) }) &&
			eachStored(yield, "profiles", job.profiles, func(p givenProfile) *placement.Profile { return s.Profile(p.Object.GetName()) }) &&
			eachStored(yield, "nodes", job.nodes, func(n givenNode) *placement.Node { return s.Node(n.Name()) }) &&
			eachStored(yield, "groups", job.groups, func(g request.Group) *placement.Group { return s.Group(g.Namespace, g.Name) }) &&
			eachStored(yield, "pods", job.pods, func(p *request.Pod) *placement.Pod { return s.Pod(p.Namespace, p.Name) })
	}
}

func eachStored[Given any, Stored interface {
	comparable
	placement.Object
}](yield func(listed, placement.Object) bool, list string, given []Given, find func(Given) Stored) bool {
	var none Stored
	for i, g := range given {
		if stored := find(g); stored != none && !yield(listed{list, i}, stored) {
			return false
		}
	}
	return true
}

// NamedPods returns the ids of the stored pods that the job names.
func (job ApplyJob) NamedPods(s *placement.State) map[uint64]bool {
	ids := map[uint64]bool{}
	for _, o := range job.named(s) {
		if p, ok := o.(*placement.Pod); ok {
			ids[p.ID] = true
		}
	}
	return ids
}

// A pruning is the second half of prune.
type pruning struct {
	w       *Writer
	set     givenSet
	changes []*v1.Change
	// Whether these are still in use shows only once the request's groups and pods are stored.
	profiles   []*placement.Profile
	namespaces []*placement.Namespace
	// withheld counts the objects that the caller may not delete.
	withheld int
}

// prune checks that the job may have its objects, and deletes the pods, groups and nodes that
// have left its set. Call finish on the result once the job's objects are stored.
func (w *Writer) prune(job ApplyJob) (*pruning, error) {
	p := &pruning{w: w, set: job.set}
	if job.set.name == placement.NoSet {
		return p, nil
	}
	var refused validate.Report
	kept := map[uint64]bool{}
	for at, o := range job.named(w.state) {
		stamp := placement.StampOf(o)
		kept[stamp.ID] = true
		if stamp.ApplySet != placement.NoSet && stamp.ApplySet != job.set.name && !job.set.force && refused.Faults() < view.MaxWarnings {
			refused.Field(at.list).Index(at.index).Fail("belongs to the set %v, and not to %v; take it out of one of them, or force it", stamp.ApplySet, job.set.name)
		}
	}
	if job.set.prune && refused.Faults() == 0 {
		p.start(&refused, slices.DeleteFunc(w.state.ApplySets.Members(job.set.name), func(o placement.Object) bool { return kept[placement.StampOf(o).ID] }))
	}
	return p, refused.ErrAs(v1.ErrorReason_ERROR_REASON_IN_USE)
}

func (p *pruning) start(refused *validate.Report, left []placement.Object) {
	w, f := p.w, refused.Field("set").Field("prune")
	needsForce := func(format string, args ...any) {
		if !p.set.force && refused.Faults() < view.MaxWarnings {
			f.Fail(format, args...)
		}
	}
	var nodes []*placement.Node
	for _, member := range left {
		// Only a writer has an audience, and may delete nothing that is in no namespace.
		if namespace, _ := placement.NameOf(member); !w.explainer.Audience.Sees(namespace) {
			p.withheld++
			continue
		}
		switch o := member.(type) {
		case *placement.Pod:
			needsForce("would release the bare pod %s, which nothing would make again; put it back, or force it", view.Qualified(o.Namespace, o.Name))
			w.gate.Remove(w.state.Pod(o.Namespace, o.Name), disrupt.Released)
			p.deleted(o)
		case *placement.Group:
			if pods := w.state.Members.Of(o); o.Object.GetSticky() && pods.Placed.Len()+pods.Pending.Len() > 0 {
				needsForce("would delete the sticky group %s, whose pods have data on their nodes; put it back, or force it", view.Qualified(o.Namespace, o.Name))
			}
			w.loop.Groups.Delete(o)
			p.deleted(o)
		case *placement.Node:
			if tasks := len(w.state.Tasks.On(o.Name())); tasks > 0 && !o.Lost() {
				needsForce("would delete node %q from under %s, whatever their budgets; drain it first, or force it", o.Name(), view.Plural(tasks, "task"))
			}
			nodes = append(nodes, o)
		case *placement.Profile:
			p.profiles = append(p.profiles, o)
		case *placement.Namespace:
			p.namespaces = append(p.namespaces, o)
		}
	}
	if refused.Faults() > 0 {
		return
	}
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name()
	}
	returning := w.returningTo(names)
	for _, n := range nodes {
		w.deleteNode(f, n, returning[n.Name()])
		p.deleted(n)
	}
}

func (p *pruning) deleted(o placement.Object) {
	namespace, name := placement.NameOf(o)
	p.changes = append(p.changes, deleteChange(view.KindOf(o), namespace, name, true))
}

// finish deletes the profiles and namespaces that have left the set, and returns the changes of all
// that was pruned. One that is in use stays, since it may be so only until the request's rollouts end.
func (p *pruning) finish(warnings *view.Warnings) []*v1.Change {
	w := p.w
	stays := func(why string) {
		warnings.Add("set.prune", func() string { return why + ", so it stays in the set until a later prune" })
	}
	var e edit
	for _, profile := range p.profiles {
		if user, _ := w.userOfProfile(profile); user != "" {
			stays(fmt.Sprintf("profile %q is still used by %s", profile.Object.GetName(), user))
			continue
		}
		e.steps = append(e.steps, func() { w.tx.DeleteProfile(profile) })
		p.deleted(profile)
	}
	for _, n := range p.namespaces {
		if user, label := userOfLabels(w.state, n.Object.GetName(), nil); user != "" {
			stays(fmt.Sprintf("the label %q of namespace %q is still used by a rule of %s", label, n.Object.GetName(), user))
			continue
		}
		e.deleteNamespace(w.tx, n)
		p.deleted(n)
	}
	if e.steps != nil {
		w.finishEdit(&e, warnings)
	}
	if p.withheld > 0 {
		warnings.Add("set.prune", func() string {
			return fmt.Sprintf("the set keeps %s that only an admin may delete", view.Plural(p.withheld, "object"))
		})
	}
	return p.changes
}

// putInSet makes the job's objects, which are stored, belong to its set. It returns the changes, in
// which an object that existed outside the set counts as updated. lastID is the newest record before the job.
func (w *Writer) putInSet(job ApplyJob, changes []*v1.Change, lastID uint64) []*v1.Change {
	if job.set.name == placement.NoSet {
		return changes
	}
	type key struct{ kind, namespace, name string }
	said := make(map[key]*v1.Change, len(changes))
	for _, c := range changes {
		said[key{c.GetKind(), c.GetNamespace(), c.GetName()}] = c
	}
	for _, o := range job.named(w.state) {
		stamp := placement.StampOf(o)
		if stamp.ApplySet == job.set.name || !placement.MayBeInSet(o) {
			continue
		}
		if w.tx.PutInSet(o, job.set.name); stamp.ID > lastID {
			continue
		}
		namespace, name := placement.NameOf(o)
		change := said[key{view.KindOf(o), namespace, name}]
		if change == nil {
			change = &v1.Change{Kind: view.KindOf(o), Namespace: namespace, Name: name}
			changes = append(changes, change)
		}
		change.Action = v1.Change_ACTION_UPDATED
		addDetail(change, "now in the set "+job.set.name.String())
	}
	return changes
}
