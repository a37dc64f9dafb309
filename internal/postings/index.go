// Package postings indexes labels in both directions. An Index finds the
// objects that a selector matches, and a Reverse finds the selectors that match
// an object. Both give exactly the answer that testing every pair would.
//
// Neither is safe for concurrent use, even by readers alone.
package postings

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/tidwall/btree"

	"github.com/schedd-project/schedd/internal/selector"
)

// An Index maps each label to the ids that carry it. It is smallest when ids
// are dense.
type Index struct {
	columns map[string]*column // by key, built-in or not
	all     *roaring.Bitmap
	size    int
	// The labels of each id, so that a few candidates can be tested against a
	// pattern without visiting every value of its key.
	pages map[uint32]*page
}

// A column holds the postings of one key.
type column struct {
	postings map[string]posting // by value
	size     int                // ids in all postings
	// ordered holds the values once a prefix has been looked up. Most keys
	// never see that, and keeping order would slow every Add.
	ordered *btree.Set[string]
}

const pageSize = 32

// A page holds the labels of pageSize consecutive ids.
type page struct {
	labels [pageSize]selector.Labels
	used   int
}

// NewIndex returns an empty index.
func NewIndex() *Index {
	return &Index{columns: map[string]*column{}, all: roaring.New(), pages: map[uint32]*page{}}
}

// Add indexes id, which must not be in the index, under l.Own and the built-in
// keys. It ignores l.OfNamespace. The index keeps the map l.Own, which must not
// change until id is removed.
func (x *Index) Add(id uint32, l *selector.Labels) {
	x.all.Add(id)
	x.size++
	p := x.pages[id/pageSize]
	if p == nil {
		p = &page{}
		x.pages[id/pageSize] = p
	}
	p.labels[id%pageSize] = selector.Labels{Name: l.Name, Namespace: l.Namespace, Group: l.Group, Own: l.Own}
	p.used++

	for key, value := range pairs(l) {
		x.addLabel(id, key, value)
	}
}

// Remove undoes Add, given the same labels. It ignores an unknown id.
func (x *Index) Remove(id uint32, l *selector.Labels) {
	if !x.all.CheckedRemove(id) {
		return
	}
	x.size--
	for key, value := range pairs(l) {
		x.removeLabel(id, key, value)
	}

	p := x.pages[id/pageSize]
	p.labels[id%pageSize] = selector.Labels{}
	if p.used--; p.used == 0 {
		delete(x.pages, id/pageSize)
	}
}

// Replace is Remove and then Add, where either labels may be nil. If neither is, they must
// differ in just the given keys of Own.
func (x *Index) Replace(id uint32, before, after *selector.Labels, keys []string) {
	switch {
	case before == nil:
		x.Add(id, after)
	case after == nil:
		x.Remove(id, before)
	default:
		x.labels(id).Own = after.Own
		for _, key := range keys {
			if value, had := before.Own[key]; had {
				x.removeLabel(id, key, value)
			}
			if value, has := after.Own[key]; has {
				x.addLabel(id, key, value)
			}
		}
	}
}

func (x *Index) addLabel(id uint32, key, value string) {
	c := x.columns[key]
	if c == nil {
		c = &column{postings: map[string]posting{}}
		x.columns[key] = c
	}
	c.add(value, id)
}

func (x *Index) removeLabel(id uint32, key, value string) {
	c := x.columns[key]
	if c.remove(value, id); c.size == 0 {
		delete(x.columns, key)
	}
}

// Keys returns the label keys in use, sorted, without the built-in ones.
func (x *Index) Keys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(x.columns)), func(key string) bool {
		return key == selector.Name || key == selector.Namespace || key == selector.Group
	})
}

// HasKey reports whether any id has the key, which may be a built-in one.
func (x *Index) HasKey(key string) bool { return x.columns[key] != nil }

func (x *Index) labels(id uint32) *selector.Labels {
	return &x.pages[id/pageSize].labels[id%pageSize]
}

// pairs yields the keys and values of l, except those of its namespace.
func pairs(l *selector.Labels) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		if l.Name != "" && !yield(selector.Name, l.Name) ||
			l.Namespace != "" && !yield(selector.Namespace, l.Namespace) ||
			l.Group != "" && !yield(selector.Group, l.Group) {
			return
		}
		for key, value := range l.Own {
			if !yield(key, value) {
				return
			}
		}
	}
}

func (c *column) add(value string, id uint32) {
	c.size++
	p, ok := c.postings[value]
	if !ok {
		c.postings[value] = posting{only: id}
		if c.ordered != nil {
			c.ordered.Insert(value)
		}
	} else if grown := p.with(id); grown != p {
		c.postings[value] = grown
	}
}

func (c *column) remove(value string, id uint32) {
	c.size--
	p := c.postings[value]
	if p.len() == 1 {
		delete(c.postings, value)
		if c.ordered != nil {
			c.ordered.Delete(value)
		}
	} else if shrunk := p.without(id); shrunk != p {
		c.postings[value] = shrunk
	}
}

// withPrefix yields the values that start with prefix, and their postings.
func (c *column) withPrefix(prefix string) iter.Seq2[string, posting] {
	if prefix == "" {
		return maps.All(c.postings)
	}
	if c.ordered == nil {
		c.ordered = &btree.Set[string]{}
		for _, value := range slices.Sorted(maps.Keys(c.postings)) {
			c.ordered.Load(value)
		}
	}
	return func(yield func(string, posting) bool) {
		c.ordered.Ascend(prefix, func(value string) bool {
			return strings.HasPrefix(value, prefix) && yield(value, c.postings[value])
		})
	}
}
