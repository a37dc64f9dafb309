package placement

import (
	"errors"
	"fmt"

	"github.com/schedd-project/schedd/internal/failpoint"
	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// A Revision is what one transaction changed.
type Revision struct {
	Number  uint64
	Changes []Change
	// Time is the leader's, in milliseconds since 1970, or 0 if the leader gave none.
	Time int64
	// Caller is whose request it was, or empty if the scheduler acted by itself.
	Caller string
}

// Apply makes the changes of a committed entry, and returns them. It checks no
// rule, only that the facts fit the state; after an error the state must not be
// used. The exported fields of the changed objects may be read without the lock.
func (s *State) Apply(e *storagev1.Entry) ([]Revision, error) {
	if s.Proposes(e) {
		return s.commitProposal(), nil
	}
	s.Withdraw()
	specs := make([]*model.Spec, len(e.GetSpecs()))
	for i, encoded := range e.GetSpecs() {
		var err error
		if specs[i], err = s.indexer.templates.decodeSpec(encoded); err != nil {
			return nil, err
		}
	}
	specOf := func(p *storagev1.Pod) (*model.Spec, error) {
		if int(p.GetSpecIndex()) >= len(specs) {
			return nil, fmt.Errorf("the entry has no spec %d", p.GetSpecIndex())
		}
		return specs[p.GetSpecIndex()], nil
	}
	s.SetClock(max(s.clock, uint32(e.GetTime()/1000)))
	revisions := make([]Revision, len(e.GetTransactions()))
	for i, t := range e.GetTransactions() {
		count := len(t.GetFacts())
		for _, fact := range t.GetFacts() {
			count += len(fact.GetReplicaNames())
		}
		changes := make([]Change, 0, count)
		for _, fact := range t.GetFacts() {
			var err error
			if changes, err = s.applyFact(changes, fact, specOf); err != nil {
				return nil, fmt.Errorf("revision %d: %w", t.GetRevision(), err)
			}
		}
		revisions[i] = s.endRevision(e, t, changes)
	}
	s.indexer.trimIfDue()
	return revisions, nil
}

// applyFact commits the changes of a fact, and appends them.
func (s *State) applyFact(changes []Change, fact *storagev1.Fact, specOf func(*storagev1.Pod) (*model.Spec, error)) ([]Change, error) {
	if n := len(fact.GetReplicaNames()); n != len(fact.GetReplicaNodes()) || n > 0 && fact.GetPut().GetPod() == nil {
		return nil, errors.New("a fact has replicas without a pod or nodes")
	}
	take := func(c Change) {
		c.Cause = fact.GetCause()
		s.commit(c)
		changes = append(changes, c)
	}
	if removal := fact.GetRemove(); removal != nil {
		c, err := s.decodeRemoval(removal)
		if err != nil {
			return nil, err
		}
		take(c)
	}
	for r := range Puts(fact) {
		c, err := s.decodeRecord(r, specOf)
		if err != nil {
			return nil, err
		}
		// In the state file, which goes by ids, it could take another record's place.
		if c.Before == nil && r.GetId() <= s.lastID && !failpoint.Removed("fence") {
			return nil, fmt.Errorf("record %d is not there to change", r.GetId())
		}
		take(c)
	}
	return changes, nil
}

func (s *State) endRevision(e *storagev1.Entry, t *storagev1.Transaction, changes []Change) Revision {
	s.SetPosition(t.GetRevision(), t.GetLastId())
	return Revision{Number: t.GetRevision(), Changes: changes, Time: e.GetTime(), Caller: t.GetCaller()}
}

// Load adds stored records, which must come in the order of their kinds. After an
// error the state must not be used.
func (s *State) Load(records ...*storagev1.Record) error {
	for _, r := range records {
		s.Nodes.fetch(r.GetPod().GetNode())
	}
	var last *template
	for _, r := range records {
		if r.GetPod() != nil {
			p, err := s.loadPod(r, last)
			if err != nil {
				return fmt.Errorf("record %d: %w", r.GetId(), err)
			}
			last = p.template
			continue
		}
		c, err := s.decodeRecord(r, func(p *storagev1.Pod) (*model.Spec, error) { return s.indexer.templates.decodeSpec(p.GetSpec()) })
		if err != nil {
			return err
		}
		s.commit(c)
	}
	return nil
}

// loadPod spares millions of pods the search for an earlier version and, if they
// are like the one before, for their spec and template.
func (s *State) loadPod(r *storagev1.Record, last *template) (*Pod, error) {
	p, err := s.decodePod(r.GetPod(), func(p *storagev1.Pod) (*model.Spec, error) {
		if last != nil && last.shared.Encoded() == string(p.GetSpec()) {
			return last.shared, nil
		}
		return s.indexer.templates.decodeSpec(p.GetSpec())
	})
	if err != nil {
		return nil, err
	}
	p.Stamp = stampIn(r)
	p.template = last.ifOf(p)
	count := s.Pods.Len()
	if s.commit(Change{After: p}); s.Pods.Len() == count {
		return nil, fmt.Errorf("another pod is named %q too", p.Name)
	}
	return p, nil
}

func (s *State) decodeRecord(r *storagev1.Record, specOf func(*storagev1.Pod) (*model.Spec, error)) (c Change, err error) {
	switch o := r.GetObject().(type) {
	case *storagev1.Record_Namespace:
		c = Change{Before: orNil(s.Namespace(o.Namespace.GetName())), After: &Namespace{Object: o.Namespace}}
	case *storagev1.Record_Profile:
		c.Before = s.storedProfile(o.Profile.GetName())
		c.After, err = CompileProfile(o.Profile)
	case *storagev1.Record_Node:
		before := s.Node(o.Node.GetName())
		var n *Node
		if n, err = RecompileNode(before, o.Node); err == nil {
			c, n.Created = Change{Before: orNil(before), After: n}, r.GetNodeCreated()
		}
	case *storagev1.Record_Group:
		c.Before = orNil(s.Group(o.Group.GetGroup().GetNamespace(), o.Group.GetGroup().GetName()))
		c.After, err = s.decodeGroup(o.Group)
	case *storagev1.Record_Control:
		c = Change{Before: orNil(s.control), After: &Control{Object: o.Control}}
	case *storagev1.Record_Pod:
		c.Before = orNil(s.Pod(o.Pod.GetNamespace(), o.Pod.GetName()))
		c.After, err = s.decodePod(o.Pod, specOf)
	case *storagev1.Record_Task:
		var t *Task
		if t, err = s.decodeTask(o.Task, specOf); err == nil {
			c = Change{Before: orNil(s.Tasks.version(t)), After: t}
		}
	case *storagev1.Record_Hold:
		c = Change{Before: orNil(s.Holds.withID(r.GetId())), After: &Hold{Object: o.Hold}}
	case *storagev1.Record_Request:
		c = Change{Before: orNil(s.Requests.Get(o.Request.GetRequestId())), After: &Request{Object: o.Request}}
	default:
		err = errors.New("it is of a kind that this version does not know")
	}
	if err == nil && c.Before != nil && c.Before.stamp().ID != r.GetId() {
		err = fmt.Errorf("record %d has its name", c.Before.stamp().ID)
	}
	if err != nil {
		return c, fmt.Errorf("record %d: %w", r.GetId(), err)
	}
	*c.After.stamp() = stampIn(r)
	return c, nil
}

func stampIn(r *storagev1.Record) Stamp {
	return Stamp{ID: r.GetId(), Revision: r.GetRevision(), ApplySet: ApplySetNamed(r.GetApplySet())}
}

func (s *State) decodeGroup(r *storagev1.Group) (*Group, error) {
	spec, err := s.indexer.templates.decodeSpec(r.GetSpec())
	if err != nil {
		return nil, err
	}
	g, err := CompileGroup(r.GetGroup(), spec)
	if err != nil {
		return nil, err
	}
	g.decode(r, spec)
	return g, nil
}

func (s *State) decodePod(r *storagev1.Pod, specOf func(*storagev1.Pod) (*model.Spec, error)) (*Pod, error) {
	spec, err := specOf(r)
	if err != nil {
		return nil, err
	}
	if s.Profile(spec.Profile()) == nil {
		return nil, fmt.Errorf("pod %q has the unknown profile %q", r.GetName(), spec.Profile())
	}
	own, err := model.CompileOwn(r.GetOwn())
	if err != nil {
		return nil, fmt.Errorf("pod %q: %w", r.GetName(), err)
	}
	p := &Pod{}
	p.decode(r, spec.For(r.GetName(), own))
	// Names are swapped for the state's own strings, which saves memory and compares faster.
	p.Namespace = s.sharedNamespace(p.Namespace)
	if r.GetGroup() != "" {
		g := s.Group(p.Namespace, r.GetGroup())
		if g == nil {
			return nil, fmt.Errorf("pod %q is in the unknown group %q", r.GetName(), r.GetGroup())
		}
		p.Namespace, p.Group = g.Namespace, g.Name
	}
	if r.GetNode() != "" {
		n := s.Node(r.GetNode())
		if n == nil {
			return nil, fmt.Errorf("pod %q is on the unknown node %q", r.GetName(), r.GetNode())
		}
		p.Node = n.Name()
	}
	return p, nil
}

func (s *State) sharedNamespace(name string) string {
	if s.lastNamespace != name {
		s.lastNamespace = name
	}
	return s.lastNamespace
}

// decodeTask asks for no pod, group or profile, since a task can outlast them.
func (s *State) decodeTask(r *storagev1.Task, specOf func(*storagev1.Pod) (*model.Spec, error)) (*Task, error) {
	name := r.GetPod().GetName()
	spec, err := specOf(r.GetPod())
	if err != nil {
		return nil, err
	}
	own, err := model.CompileOwn(r.GetPod().GetOwn())
	if err != nil {
		return nil, fmt.Errorf("a task of %q: %w", name, err)
	}
	t := &Task{}
	t.decode(r, spec.For(name, own))
	n := s.Node(t.Node)
	if n == nil {
		return nil, fmt.Errorf("a task of %q is on the unknown node %q", name, t.Node)
	}
	// As with a pod, these are swapped for the state's own strings.
	t.Node = n.Name()
	s.Tasks.shareTexts(t)
	if p := s.Pod(t.Namespace, t.Name); p != nil && p.Group == t.Group {
		t.Namespace, t.Name, t.Group = p.Namespace, p.Name, p.Group
	}
	return t, nil
}

func (s *State) decodeRemoval(r *storagev1.Removal) (Change, error) {
	var before Object
	switch r.GetKind() {
	case storagev1.Kind_KIND_NAMESPACE:
		before = orNil(s.Namespace(r.GetName()))
	case storagev1.Kind_KIND_PROFILE:
		before = s.storedProfile(r.GetName())
	case storagev1.Kind_KIND_NODE:
		if h := s.Nodes.host(r.GetName()); h != nil && h.vacant() {
			before = h.Node
		}
	case storagev1.Kind_KIND_GROUP:
		before = orNil(s.Group(r.GetNamespace(), r.GetName()))
	case storagev1.Kind_KIND_POD:
		before = orNil(s.Pod(r.GetNamespace(), r.GetName()))
	case storagev1.Kind_KIND_TASK:
		before = orNil(s.Tasks.WithID(r.GetNamespace(), r.GetName(), r.GetId()))
	case storagev1.Kind_KIND_HOLD:
		before = orNil(s.Holds.withID(r.GetId()))
	case storagev1.Kind_KIND_REQUEST:
		request, _ := s.Requests.byAge.Get(r.GetId())
		before = orNil(request)
	}
	if before == nil || before.stamp().ID != r.GetId() {
		return Change{}, fmt.Errorf("record %d (%v %q) is not there to remove", r.GetId(), r.GetKind(), r.GetName())
	}
	return Change{Before: before}, nil
}
