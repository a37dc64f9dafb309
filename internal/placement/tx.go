package placement

import (
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Stamp identifies a stored object and its last change.
type Stamp struct {
	ID       uint64 // grows, and is never reused
	Revision uint64
}

func (s *Stamp) stamp() *Stamp { return s }

// An object is a *Namespace, *Profile, *Node, *Pod or *Request.
type object interface{ stamp() *Stamp }

// A change replaces one object. Either side may be nil; swapping them undoes it.
type change struct{ before, after object }

func (c change) object() object {
	if c.after != nil {
		return c.after
	}
	return c.before
}

func (s *State) replace(c change) {
	switch c.object().(type) {
	case *Namespace:
		s.replaceNamespace(sides[Namespace](c))
	case *Profile:
		s.replaceProfile(sides[Profile](c))
	case *Node:
		s.replaceNode(sides[Node](c))
	case *Pod:
		s.replacePod(sides[Pod](c))
	case *Request:
		s.requests.replace(sides[Request](c))
	}
}

// stored is the pointer types that are objects.
type stored[T any] interface {
	*T
	object
}

func sides[T any, P stored[T]](c change) (before, after P) {
	before, _ = c.before.(P)
	after, _ = c.after.(P)
	return before, after
}

// orNil keeps a nil pointer from becoming an object that is not nil.
func orNil[T any, P stored[T]](p P) object {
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
	log    []change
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
		tx.replace(change{before: tx.log[i].after, after: tx.log[i].before})
	}
	tx.log, tx.revision, tx.lastID = tx.log[:m.changes], m.revision, m.lastID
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

// Dirty reports whether anything has changed since the last Seal.
func (tx *Tx) Dirty() bool { return len(tx.log) > tx.sealed }

// Changes returns how many changes have been made, sealed or not.
func (tx *Tx) Changes() int { return len(tx.log) }

// SealedBytes returns about how large the entry is so far.
func (tx *Tx) SealedBytes() int { return tx.entry.bytes }

func (tx *Tx) put(before, after object) {
	stamp := after.stamp()
	stamp.Revision = tx.revision + 1
	if before != nil {
		stamp.ID = before.stamp().ID
	} else {
		tx.lastID++
		stamp.ID = tx.lastID
	}
	tx.do(change{before, after})
}

func (tx *Tx) do(c change) {
	tx.log = append(tx.log, c)
	tx.replace(c)
}

// PutPod stores a copy of a pod in place of any of its name, and returns it.
// Its node, if it has one, and its profile must exist.
func (tx *Tx) PutPod(p Pod) *Pod {
	p.links, p.Spec = links{}, tx.internSpec(p.Spec)
	tx.put(orNil(tx.Pod(p.Namespace, p.Name)), &p)
	return &p
}

// DeletePod removes a stored pod.
func (tx *Tx) DeletePod(p *Pod) { tx.do(change{before: p}) }

// PutNode stores a copy of a node in place of any of its name, whose pods stay.
func (tx *Tx) PutNode(n Node) { tx.put(orNil(tx.Node(n.Name())), &n) }

// DeleteNode removes a stored node that holds no pods.
func (tx *Tx) DeleteNode(n *Node) { tx.do(change{before: n}) }

// PutProfile stores a copy of a profile in place of any of its name.
func (tx *Tx) PutProfile(p Profile) { tx.put(tx.storedProfile(p.Object.GetName()), &p) }

// DeleteProfile removes a profile that is not built in. No pod may use it,
// unless it is the default one.
func (tx *Tx) DeleteProfile(p *Profile) { tx.do(change{before: p}) }

func (s *State) storedProfile(name string) object {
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
func (tx *Tx) DeleteNamespace(n *Namespace) { tx.do(change{before: n}) }

// Remember stores a request, and forgets the oldest ones beyond the limits.
func (tx *Tx) Remember(r *storagev1.Request, maxCount, maxBytes int) {
	tx.put(nil, &Request{Object: r})
	for t := &tx.requests; t.byAge.Len() > 1 && (t.byAge.Len() > maxCount || t.bytes > maxBytes); {
		_, oldest, _ := t.byAge.Min()
		tx.do(change{before: oldest})
	}
}
