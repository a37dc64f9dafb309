package postings

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
)

// maxFew is the most ids that a posting keeps in a slice. A bitmap costs about
// 200 bytes before it holds anything.
const maxFew = 64

// A posting is the non-empty set of ids that carry one label. Most values, such
// as names, have a single id, and that case allocates nothing.
type posting struct {
	only uint32 // if more is nil
	more *idSet
}

// An idSet holds two or more ids, in one of two forms.
type idSet struct {
	few  []uint32 // ascending
	many *roaring.Bitmap
	size int // kept here because a bitmap counts by visiting its containers
}

func (p posting) len() int {
	if p.more == nil {
		return 1
	}
	return p.more.size
}

// bitmap returns the ids if they are kept in a bitmap, and otherwise nil.
func (p posting) bitmap() *roaring.Bitmap {
	if p.more == nil {
		return nil
	}
	return p.more.many
}

// appendFew appends the ids of a posting that has no bitmap.
func (p posting) appendFew(ids []uint32) []uint32 {
	if p.more == nil {
		return append(ids, p.only)
	}
	return append(ids, p.more.few...)
}

// with returns p plus id, which it must not hold.
func (p posting) with(id uint32) posting {
	s := p.more
	if s == nil {
		return posting{more: &idSet{few: []uint32{min(p.only, id), max(p.only, id)}, size: 2}}
	}
	if len(s.few) == maxFew {
		s.few, s.many = nil, roaring.BitmapOf(s.few...)
	}
	s.size++
	if s.many != nil {
		s.many.Add(id)
	} else {
		at, _ := slices.BinarySearch(s.few, id)
		s.few = slices.Insert(s.few, at, id)
	}
	return p
}

// without returns p minus id, which it must hold along with at least one other.
func (p posting) without(id uint32) posting {
	s := p.more
	s.size--
	if s.many != nil {
		s.many.Remove(id)
		// Well below maxFew, so that one id coming and going does not convert
		// the set each time.
		if s.size == maxFew/2 {
			s.few, s.many = s.many.ToArray(), nil
		}
		return p
	}
	at, _ := slices.BinarySearch(s.few, id)
	if s.few = slices.Delete(s.few, at, at+1); s.size == 1 {
		return posting{only: s.few[0]}
	}
	return p
}
