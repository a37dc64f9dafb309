package placement

import (
	"unique"

	"github.com/tidwall/btree"
)

// An ApplySet names the objects that one source of manifests keeps. Every record has room for
// one, so it is a handle: a string would make each pod 16 bytes larger.
type ApplySet struct{ name unique.Handle[string] }

// NoSet is the set of an object that belongs to none.
var NoSet ApplySet

// ApplySetNamed returns the set that String calls name.
func ApplySetNamed(name string) ApplySet {
	if name == "" {
		return NoSet
	}
	return ApplySet{unique.Make(name)}
}

// String returns NAMESPACE/NAME, or "" for NoSet.
func (a ApplySet) String() string {
	if a == NoSet {
		return ""
	}
	return a.name.Value()
}

// MayBeInSet reports whether a stored object can belong to a set. A pod that joins a group leaves
// its set, and so does a group that is being deleted.
func MayBeInSet(o Object) bool {
	switch o := o.(type) {
	case *Namespace, *Node:
		return true
	case *Profile:
		return !o.Builtin()
	case *Group:
		return !o.Deleting
	case *Pod:
		return o.Group == ""
	}
	return false
}

// PutInSet makes a stored object belong to a set, and changes nothing else. MayBeInSet must hold.
func (tx *Tx) PutInSet(o Object, set ApplySet) {
	var next Object
	switch o := o.(type) {
	case *Namespace:
		next = new(*o)
	case *Profile:
		next = new(*o)
	case *Node:
		next = new(*o)
	case *Group:
		next = new(*o)
	case *Pod:
		next = o.Detached()
	}
	next.stamp().Revision, next.stamp().ApplySet = tx.State.revision+1, set
	tx.do(Change{Before: o, After: next})
}

// An ApplySetIndex finds the objects of a set, so that pruning need not look at any other.
type ApplySetIndex struct {
	work    *Work
	members map[ApplySet]*btree.Map[uint64, Object] // by id
}

// Members returns the objects of a set, oldest first.
func (x *ApplySetIndex) Members(set ApplySet) []Object {
	if x.members[set] == nil {
		return nil
	}
	x.work.addVisits(x.members[set].Len())
	return x.members[set].Values()
}

func (x *ApplySetIndex) replace(c Change) {
	if c.Before != nil {
		x.remove(c.Before.stamp())
	}
	if c.After != nil {
		x.add(c.After)
	}
}

func (x *ApplySetIndex) add(o Object) {
	stamp := o.stamp()
	if stamp.ApplySet == NoSet {
		return
	}
	if x.members[stamp.ApplySet] == nil {
		x.members[stamp.ApplySet] = new(btree.Map[uint64, Object])
	}
	x.members[stamp.ApplySet].Set(stamp.ID, o)
}

func (x *ApplySetIndex) remove(stamp *Stamp) {
	if stamp.ApplySet == NoSet {
		return
	}
	members := x.members[stamp.ApplySet]
	if members.Delete(stamp.ID); members.Len() == 0 {
		delete(x.members, stamp.ApplySet)
	}
}
