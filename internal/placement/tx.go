package placement

import (
	"google.golang.org/protobuf/proto"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Stamp identifies a stored object and its last change.
type Stamp struct {
	ID       uint64 // grows, and is never reused
	Revision uint64
}

func (s *Stamp) stamp() *Stamp { return s }

// An Object is a *Namespace, *Profile, *Node, *Group, *Pod, *Request or *Control.
type Object interface{ stamp() *Stamp }

// A Change replaces one object. Either side may be nil; swapping them undoes it.
type Change struct{ Before, After Object }

// Size returns about how many bytes the change takes in the state file.
func (c Change) Size() int {
	switch o := c.After.(type) {
	case *Node:
		return o.Size()
	case *Group:
		return o.Spec.Size() + proto.Size(&storagev1.Group{Group: o.Object, PodNodes: o.PodNodes})
	case *Pod:
		return o.Spec.Size() + len(o.Spec.variant.key)
	default:
		return 0
	}
}

// Subject returns the object after the change, or before it if it was removed.
func (c Change) Subject() Object {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

func (s *State) replace(c Change) {
	switch c.Subject().(type) {
	case *Namespace:
		s.replaceNamespace(sides[Namespace](c))
	case *Profile:
		s.replaceProfile(sides[Profile](c))
	case *Node:
		s.replaceNode(sides[Node](c))
	case *Group:
		s.replaceGroup(sides[Group](c))
	case *Control:
		_, s.control = sides[Control](c)
		s.version++
		s.queue.wakeEach(s.queue.preempting)
	case *Pod:
		s.replacePod(sides[Pod](c))
	case *Request:
		s.requests.replace(sides[Request](c))
	}
}

// stored is the pointer types that are objects.
type stored[T any] interface {
	*T
	Object
}

func sides[T any, P stored[T]](c Change) (before, after P) {
	before, _ = c.Before.(P)
	after, _ = c.After.(P)
	return before, after
}

// orNil keeps a nil pointer from becoming an object that is not nil.
func orNil[T any, P stored[T]](p P) Object {
	if p == nil {
		return nil
	}
	return p
}

// A Tx changes the state tentatively. Its changes show at once, and it must end
// with Rollback: only Apply changes a state for good.
//
// A Tx spans any number of revisions. Seal ends one and turns it into facts.
type Tx struct {
	*State
	start  Mark
	log    []Change
	sealed int // how much of the log is in the entry
	entry  entryBuilder
}

// A Mark is a point to roll back to.
type Mark struct {
	changes          int
	revision, lastID uint64
}

// Begin starts a transaction. A state has at most one at a time.
func (s *State) Begin() *Tx {
	tx := &Tx{State: s}
	tx.start = tx.Mark()
	return tx
}

// Mark returns the present point.
func (tx *Tx) Mark() Mark { return Mark{len(tx.log), tx.revision, tx.lastID} }

// RollbackTo undoes the changes since a mark, none of which may be sealed.
func (tx *Tx) RollbackTo(m Mark) {
	for i := len(tx.log) - 1; i >= m.changes; i-- {
		tx.replace(Change{Before: tx.log[i].After, After: tx.log[i].Before})
	}
	tx.log, tx.revision, tx.lastID = tx.log[:m.changes], m.revision, m.lastID
}

// Try runs f and undoes what it changed. The queue hears of neither, or the
// failed tries of two waiting classes would wake each other for ever.
func (tx *Tx) Try(f func()) {
	defer tx.queue.mute()()
	defer tx.RollbackTo(tx.Mark())
	f()
}

// Rollback undoes everything, and returns the entry that would redo what was
// sealed, or nil if nothing was.
func (tx *Tx) Rollback() *storagev1.Entry {
	tx.RollbackTo(tx.start)
	tx.trimIfDue()
	return tx.entry.finish(tx.revision)
}

// Seal makes the changes since the last Seal one revision, if there are any.
func (tx *Tx) Seal() {
	facts := tx.entry.facts(tx.log[tx.sealed:])
	tx.sealed = len(tx.log)
	if len(facts) > 0 {
		tx.revision++
		tx.entry.add(&storagev1.Transaction{Revision: tx.revision, LastId: tx.lastID, Facts: facts})
	}
}

// Pretend ends a revision as Seal does, but makes no facts, so that it can still
// be rolled back to a mark. A Tx that pretends must not Seal.
func (tx *Tx) Pretend() { tx.revision++ }

// Changes returns every change that has been made and not undone, sealed or not.
func (tx *Tx) Changes() []Change { return tx.log }

// SealedBytes returns about how large the entry is so far.
func (tx *Tx) SealedBytes() int { return tx.entry.bytes }

func (tx *Tx) put(before, after Object) {
	stamp := after.stamp()
	stamp.Revision = tx.revision + 1
	if before != nil {
		stamp.ID = before.stamp().ID
	} else {
		tx.lastID++
		stamp.ID = tx.lastID
	}
	tx.do(Change{before, after})
}

func (tx *Tx) do(c Change) {
	tx.log = append(tx.log, c)
	tx.replace(c)
}

// PutPod stores a copy of a pod in place of any of its name, and returns it.
// Its profile must exist, and its node and group if it has them.
func (tx *Tx) PutPod(p Pod) *Pod {
	p.links, p.Spec = links{}, tx.internSpec(p.Spec)
	tx.put(orNil(tx.Pod(p.Namespace, p.Name)), &p)
	return &p
}

// DeletePod removes a stored pod.
func (tx *Tx) DeletePod(p *Pod) { tx.do(Change{Before: p}) }

// PutNode stores a copy of a node in place of any of its name, whose pods stay.
func (tx *Tx) PutNode(n Node) { tx.put(orNil(tx.Node(n.Name())), &n) }

// DeleteNode removes a stored node that holds no pods.
func (tx *Tx) DeleteNode(n *Node) { tx.do(Change{Before: n}) }

// PutGroup stores a copy of a group in place of any of its name, and returns it.
func (tx *Tx) PutGroup(g Group) *Group {
	tx.put(orNil(tx.Group(g.Namespace, g.Name)), &g)
	return &g
}

// DeleteGroup removes a stored group that has no pods.
func (tx *Tx) DeleteGroup(g *Group) { tx.do(Change{Before: g}) }

// PutControl sets the cluster's switches.
func (tx *Tx) PutControl(c *storagev1.Control) { tx.put(orNil(tx.control), &Control{Object: c}) }

// PutProfile stores a copy of a profile in place of any of its name.
func (tx *Tx) PutProfile(p Profile) { tx.put(tx.storedProfile(p.Object.GetName()), &p) }

// DeleteProfile removes a profile that is not built in. No pod may use it,
// unless it is the default one.
func (tx *Tx) DeleteProfile(p *Profile) { tx.do(Change{Before: p}) }

func (s *State) storedProfile(name string) Object {
	if p := s.Profile(name); p != nil && !p.Builtin() {
		return p
	}
	return nil
}

// PutNamespace stores a namespace in place of any of its name.
func (tx *Tx) PutNamespace(n *v1.Namespace) {
	tx.put(orNil(tx.Namespace(n.GetName())), &Namespace{Object: n})
}

// DeleteNamespace removes a stored namespace. Its pods stay.
func (tx *Tx) DeleteNamespace(n *Namespace) { tx.do(Change{Before: n}) }

// Remember stores a request, and forgets the oldest ones beyond the limits.
func (tx *Tx) Remember(r *storagev1.Request, maxCount, maxBytes int) {
	tx.put(nil, &Request{Object: r})
	for t := &tx.requests; t.byAge.Len() > 1 && (t.byAge.Len() > maxCount || t.bytes > maxBytes); {
		_, oldest, _ := t.byAge.Min()
		tx.do(Change{Before: oldest})
	}
}
