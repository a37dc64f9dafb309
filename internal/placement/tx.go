package placement

import (
	"cmp"
	"fmt"

	"github.com/schedd-project/schedd/internal/denylist"
	"github.com/schedd-project/schedd/internal/shallow"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A Tx changes the state tentatively. Its changes show at once, and it must end
// with Rollback or Propose: only Apply changes a state for good.
//
// A Tx spans any number of revisions. Seal ends one and turns it into facts.
type Tx struct {
	// State shows the changes so far.
	State *State
	// Caller is whose request Seal says that a revision is.
	Caller string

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

// Begin starts a transaction. A state has at most one at a time, so any proposal is withdrawn.
func (s *State) Begin() *Tx {
	s.Withdraw()
	tx := &Tx{State: s}
	tx.start = tx.Mark()
	return tx
}

// Mark returns the present point.
func (tx *Tx) Mark() Mark { return Mark{len(tx.log), tx.State.revision, tx.State.lastID} }

// RollbackTo undoes the changes since a mark, none of which may be sealed.
func (tx *Tx) RollbackTo(m Mark) {
	for i := len(tx.log) - 1; i >= m.changes; i-- {
		tx.State.replace(Change{Before: tx.log[i].After, After: tx.log[i].Before})
	}
	tx.log, tx.State.revision, tx.State.lastID = tx.log[:m.changes], m.revision, m.lastID
}

// Try runs f and undoes what it changed. That wakes no waiting pod, or the failed tries of
// two would wake each other for ever.
func (tx *Tx) Try(f func()) {
	defer tx.State.Queue.mute()()
	// The rollback is not held against a limit, so a search that gives up in time can say so.
	defer func(m Mark) { tx.State.Work.Within(Limit{}, func() { tx.RollbackTo(m) }) }(tx.Mark())
	f()
}

// Rollback undoes everything, and returns the entry that would redo what was
// sealed, or nil if nothing was.
func (tx *Tx) Rollback() *storagev1.Entry {
	tx.RollbackTo(tx.start)
	tx.State.Queue.backlog = nil
	tx.State.indexer.trimIfDue()
	return tx.entry.finish(tx.State.revision)
}

// Seal makes the changes since the last Seal one revision, if there are any. Only a pod's
// name may be given up and taken by a new object within one revision; see factOrder.
func (tx *Tx) Seal() {
	changes := NetEffect(tx.log[tx.sealed:])
	tx.sealed = len(tx.log)
	if len(changes) > 0 {
		tx.State.mustBeLoadable(changes)
		tx.State.revision++
		tx.entry.add(&storagev1.Transaction{Revision: tx.State.revision, LastId: tx.State.lastID, Caller: tx.Caller}, changes, !tx.State.AtFirstLevel())
	}
}

// SealWithoutFacts ends a revision that can still be rolled back to a mark. It is for
// simulations. A Tx that calls it must not call Seal.
func (tx *Tx) SealWithoutFacts() { tx.State.revision++ }

// Changes returns every change that has been made and not undone, sealed or not.
func (tx *Tx) Changes() []Change { return tx.log }

// Because gives the last change its cause.
func (tx *Tx) Because(cause storagev1.Cause) { tx.log[len(tx.log)-1].Cause = cause }

// SealedBytes returns about how large the entry is so far.
func (tx *Tx) SealedBytes() int { return tx.entry.bytes }

func (tx *Tx) put(before, after Object) {
	stamp := after.stamp()
	if before != nil {
		*stamp = *before.stamp()
	} else {
		tx.State.lastID++
		*stamp = Stamp{ID: tx.State.lastID}
	}
	if stamp.Revision = tx.State.revision + 1; stamp.ApplySet != NoSet && !MayBeInSet(after) {
		stamp.ApplySet = NoSet
	}
	tx.do(Change{Before: before, After: after})
}

func (tx *Tx) do(c Change) {
	tx.State.Work.stopIfOver()
	tx.log = append(tx.log, c)
	tx.State.replace(c)
}

// PutPod stores a copy of a pod in place of any of its name, and returns it.
// Its profile must exist, and its node and group if it has them.
func (tx *Tx) PutPod(p Pod) *Pod {
	p.links, p.Spec, p.Namespace = links{}, tx.State.indexer.templates.internSpec(p.Spec), tx.State.sharedNamespace(p.Namespace)
	tx.put(orNil(tx.State.Pod(p.Namespace, p.Name)), &p)
	return &p
}

// DeletePod removes a stored pod.
func (tx *Tx) DeletePod(p *Pod) { tx.do(Change{Before: p}) }

// PutTask stores a copy of a task in place of any of its pod and generation, and returns it. Its
// node must exist.
func (tx *Tx) PutTask(t Task) *Task {
	t.standIn = nil
	tx.State.Tasks.shareTexts(&t)
	tx.put(orNil(tx.State.Tasks.version(&t)), &t)
	return &t
}

// DeleteTask removes a stored task.
func (tx *Tx) DeleteTask(t *Task) { tx.do(Change{Before: t}) }

// PutHold stores a hold in place of an earlier version, which may be nil.
func (tx *Tx) PutHold(before *Hold, h *storagev1.Hold) { tx.put(orNil(before), &Hold{Object: h}) }

// DeleteHold removes a stored hold.
func (tx *Tx) DeleteHold(h *Hold) { tx.do(Change{Before: h}) }

// PutNode stores a copy of a node in place of any of its name, whose pods stay.
func (tx *Tx) PutNode(n Node) {
	old := tx.State.Node(n.Name())
	if old != nil {
		n.Created = old.Created
	} else if !tx.State.AtFirstLevel() {
		n.Created = cmp.Or(n.Created, tx.State.clock)
	}
	tx.put(orNil(old), &n)
}

// DeleteNode removes a stored node that holds no pods and no tasks.
func (tx *Tx) DeleteNode(n *Node) {
	if !tx.State.Nodes.host(n.Name()).vacant() {
		panic(fmt.Sprintf("node %q would be deleted from under its pods or tasks", n.Name()))
	}
	tx.do(Change{Before: n})
}

// PutGroup stores a copy of a group in place of any of its name, and returns it.
func (tx *Tx) PutGroup(g Group) *Group {
	if g.Progress.GetEditRevision() != 0 {
		g.Progress = shallow.Copy(g.Progress)
		g.Progress.EditRevision = 0
	}
	g.Spec = tx.State.indexer.templates.internSpec(g.Spec)
	tx.put(orNil(tx.State.Group(g.Namespace, g.Name)), &g)
	return &g
}

// PutProgress changes a stored group's progress alone, which is no edit, and returns the group.
func (tx *Tx) PutProgress(g *Group, change func(*storagev1.Progress)) *Group {
	next := *g
	next.Progress = shallow.Copy(cmp.Or(g.Progress, &storagev1.Progress{}))
	next.Progress.EditRevision = g.EditRevision()
	change(next.Progress)
	tx.put(g, &next)
	return &next
}

// DeleteGroup removes a stored group that has no pods.
func (tx *Tx) DeleteGroup(g *Group) {
	for t := range tx.State.indexer.templates.ofGroup(g) {
		if len(t.placed)+len(t.pending) > 0 {
			panic(fmt.Sprintf("group %q would be deleted before its pods", g.Name))
		}
	}
	tx.do(Change{Before: g})
}

// PutControl pauses or resumes the cluster, and sets or lifts the brake. The deny list stays as it is.
func (tx *Tx) PutControl(c *storagev1.Control) { tx.putControl(c, tx.State.Denials()) }

// PutDenials replaces the deny list.
func (tx *Tx) PutDenials(list denylist.List) {
	tx.putControl(cmp.Or(tx.State.Control(), &storagev1.Control{}), list)
}

func (tx *Tx) putControl(c *storagev1.Control, list denylist.List) {
	c = shallow.Copy(c)
	c.Denials = list
	tx.put(orNil(tx.State.control), &Control{Object: c})
}

// PutProfile stores a copy of a profile in place of any of its name.
func (tx *Tx) PutProfile(p Profile) { tx.put(tx.State.storedProfile(p.Object.GetName()), &p) }

// DeleteProfile removes a profile that is not built in. No pod may use it,
// unless it is the default one.
func (tx *Tx) DeleteProfile(p *Profile) { tx.do(Change{Before: p}) }

// PutNamespace stores a namespace in place of any of its name.
func (tx *Tx) PutNamespace(n *v1.Namespace) {
	tx.put(orNil(tx.State.Namespace(n.GetName())), &Namespace{Object: n})
}

// DeleteNamespace removes a stored namespace. Its pods stay.
func (tx *Tx) DeleteNamespace(n *Namespace) { tx.do(Change{Before: n}) }

// Remember stores a request, and forgets the oldest ones beyond the limits.
func (tx *Tx) Remember(r *storagev1.Request, maxCount, maxBytes int) {
	tx.put(nil, &Request{Object: r})
	for t := tx.State.Requests; t.byAge.Len() > 1 && (t.byAge.Len() > maxCount || t.bytes > maxBytes); {
		_, oldest, _ := t.byAge.Min()
		tx.do(Change{Before: oldest})
	}
}
