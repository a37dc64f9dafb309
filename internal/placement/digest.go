package placement

import (
	"github.com/schedd-project/schedd/internal/digest"
	"github.com/schedd-project/schedd/internal/placement/model"
)

// Digest returns a hash of the committed records and their position. It is the same
// on all members that have applied the same entries, whatever their version.
func (s *State) Digest() uint64 { return uint64(s.records.Number(s.revision).Number(s.lastID)) }

// commit makes a change for good.
func (s *State) commit(c Change) {
	s.digestChange(c)
	s.replace(c)
}

func (s *State) digestChange(c Change) {
	if n, ok := c.Before.(*Node); ok {
		s.records -= n.hash
	} else if c.Before != nil {
		s.records -= hashRecord(c.Before, (*model.Spec).Hash)
	}
	if c.After != nil {
		hash := hashRecord(c.After, (*model.Spec).Hash)
		if n, ok := c.After.(*Node); ok {
			n.hash = hash
		}
		s.records += hash
	}
}

// Intact reports whether the objects are still those that the state's digest was
// made from. It hashes every one afresh, and does not need the state's lock.
func (f *Frozen) Intact() bool {
	hashes := map[*model.Spec]digest.Hash{}
	freshHash := func(spec *model.Spec) digest.Hash {
		spec = spec.Shared()
		hash, known := hashes[spec]
		if !known {
			hash = spec.HashAfresh()
			hashes[spec] = hash
		}
		return hash
	}
	var sum digest.Hash
	f.each(func(o Object) { sum += hashRecord(o, freshHash) })
	return sum == f.records
}

// hashRecord covers all that is stored of an object. A field that is added must
// change the hash only where it is set, or members would differ in an upgrade.
func hashRecord(o Object, hashOf func(*model.Spec) digest.Hash) digest.Hash {
	h := digest.Hash(o.kind()).Number(o.stamp().ID).Number(o.stamp().Revision)
	if set := o.stamp().ApplySet; set != NoSet {
		h = h.Text(set.String())
	}
	switch o := o.(type) {
	case *Namespace:
		h = h.Message(o.Object)
	case *Profile:
		h = h.Message(o.Object)
	case *Node:
		if h = h.Message(o.Object); o.Created != 0 {
			h = h.Number(uint64(o.Created))
		}
	case *Control:
		h = h.Message(o.Object)
	case *Hold:
		h = h.Message(o.Object)
	case *Request:
		h = h.Text(o.Object.GetRequestId()).Number(o.Object.GetFingerprint()).Bytes(o.Object.GetResponse())
	case *Group:
		h = o.hash(h, hashOf(o.Spec))
	case *Task:
		h = o.hash(h, hashOf(o.Spec))
	case *Pod:
		h = o.hash(h, hashOf(o.Spec))
	}
	return h
}
