package placement

import (
	"github.com/schedd-project/schedd/internal/digest"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// Digest returns a hash of the committed records and their position. It is the same
// on all members that have applied the same entries, whatever their version.
func (s *State) Digest() uint64 { return uint64(s.records.Number(s.revision).Number(s.lastID)) }

// commit makes a change for good.
func (s *State) commit(c Change) {
	if c.Before != nil {
		s.records -= hashRecord(c.Before, compiledHash)
	}
	if c.After != nil {
		s.records += hashRecord(c.After, compiledHash)
	}
	s.replace(c)
}

// Intact reports whether the objects are still those that the state's digest was
// made from. It hashes every one afresh, and does not need the state's lock.
func (f *Frozen) Intact() bool {
	hashes := map[*Spec]digest.Hash{}
	freshHash := func(spec *Spec) digest.Hash {
		spec = spec.Shared()
		hash, known := hashes[spec]
		if !known {
			hash = spec.hashAfresh()
			hashes[spec] = hash
		}
		return hash
	}
	var sum digest.Hash
	f.each(func(o Object) { sum += hashRecord(o, freshHash) })
	return sum == f.records
}

func compiledHash(spec *Spec) digest.Hash { return spec.hash }

func (s *Spec) hashAfresh() digest.Hash {
	return digest.Hash(0).Text(s.encoded).Message(s.Shared().Object)
}

// hashRecord covers all that is stored of an object. A field that is added must
// change the hash only where it is set, or members would differ in an upgrade.
func hashRecord(o Object, hashOf func(*Spec) digest.Hash) digest.Hash {
	h := digest.Hash(kindOf(o)).Number(o.stamp().ID).Number(o.stamp().Revision)
	switch o := o.(type) {
	case *Namespace:
		h = h.Message(o.Object)
	case *Profile:
		h = h.Message(o.Object)
	case *Node:
		h = h.Message(o.Object)
	case *Control:
		h = h.Message(o.Object)
	case *Request:
		h = h.Text(o.Object.GetRequestId()).Number(o.Object.GetFingerprint()).Bytes(o.Object.GetResponse())
	case *Group:
		h = h.Text(o.Namespace).Text(o.Name).Message(o.Object).Number(uint64(hashOf(o.Spec))).Flag(o.Deleting)
		if len(o.PodNodes) > 0 {
			h = h.Message(&storagev1.Group{PodNodes: o.PodNodes})
		}
	case *Pod:
		h = h.Text(o.Namespace).Text(o.Name).Text(o.Group).Number(uint64(hashOf(o.Spec))).
			Text(o.Node).Text(o.Pin).Text(o.Domain).Number(uint64(o.Basis)).Flag(o.Adopted).Number(o.Set)
		if o.Replaces != nil {
			h = h.Text("replaces").Message(o.Replaces)
		}
		if o.Eviction != nil {
			h = h.Text("eviction").Message(o.Eviction)
		}
		if own := o.Spec.Own(); own != nil {
			h = h.Text("own").Message(own.Object)
		}
		if o.Overstayed {
			h = h.Text("overstayed")
		}
	}
	return h
}
