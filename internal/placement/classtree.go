package placement

import (
	"github.com/schedd-project/schedd/internal/digest"
	"github.com/schedd-project/schedd/internal/placement/model"
)

// The classes of a section form a search tree in the order of their turns. Each subtree
// knows the least that any of its classes asks for, so the first class that fits some room
// is found without a look at the thousands before it that are too large.
//
// It is a treap: a class is above those of lower rank, and since ranks are hashes, the
// tree is as well balanced as a random one. A nil *class is the empty tree.

// A treeNode is a class's place in the tree.
type treeNode struct {
	left, right *class
	rank        digest.Hash
	// need is the class's own, and least the lowest in each respect of its subtree.
	need, least footprint
}

// A footprint is the room without which a class fits nowhere.
type footprint struct {
	requests []model.Resource // of each pod
	pods     int              // more than 1 only for a gang
	applicant
}

// lower makes the footprint, whose requests are its own, no more than another in any respect.
func (f *footprint) lower(other *footprint) {
	f.requests, f.pods, f.applicant = model.MinRequests(f.requests, other.requests), min(f.pods, other.pods), f.orBetter(other.applicant)
}

func (f *footprint) copyFrom(other *footprint) {
	f.requests, f.pods, f.applicant = append(f.requests[:0], other.requests...), other.pods, other.applicant
}

// with returns the tree with one more class.
func (root *class) with(c *class) *class {
	c.left, c.right, c.rank = nil, nil, digest.Hash(0).Number(c.queueKey.ID)
	before, after := root.splitAt(c.queueKey)
	return before.joined(c.summed()).joined(after)
}

// without returns the tree less one of its classes.
func (root *class) without(c *class) *class {
	switch {
	case root == c:
		return c.left.joined(c.right)
	case CompareWaiting(c.queueKey, root.queueKey) < 0:
		root.left = root.left.without(c)
	default:
		root.right = root.right.without(c)
	}
	return root.summed()
}

func (root *class) splitAt(key QueueKey) (before, after *class) {
	if root == nil {
		return nil, nil
	}
	if CompareWaiting(root.queueKey, key) < 0 {
		root.right, after = root.right.splitAt(key)
		return root.summed(), after
	}
	before, root.left = root.left.splitAt(key)
	return before, root.summed()
}

// joined returns one tree of two, where all of the second comes after the first.
func (root *class) joined(after *class) *class {
	switch {
	case root == nil:
		return after
	case after == nil:
		return root
	case root.rank > after.rank:
		root.right = root.right.joined(after)
		return root.summed()
	default:
		after.left = root.joined(after.left)
		return after.summed()
	}
}

// summed works least out again.
func (root *class) summed() *class {
	root.least.copyFrom(&root.need)
	for _, child := range [...]*class{root.left, root.right} {
		if child != nil {
			root.least.lower(&child.least)
		}
	}
	return root
}

// firstFrom returns the first class, from a key on, that is wanted and whose need is met.
func (root *class) firstFrom(key QueueKey, fits func(*footprint) bool, wanted func(*class) bool) *class {
	if root == nil || !fits(&root.least) {
		return nil
	}
	if CompareWaiting(root.queueKey, key) >= 0 {
		if c := root.left.firstFrom(key, fits, wanted); c != nil {
			return c
		}
		if wanted(root) && fits(&root.need) {
			return root
		}
	}
	return root.right.firstFrom(key, fits, wanted)
}

// first returns the first class of a tree, or nil.
func (root *class) first() *class {
	for root != nil && root.left != nil {
		root = root.left
	}
	return root
}

// each visits the classes in order.
func (root *class) each(visit func(*class)) {
	if root != nil {
		root.left.each(visit)
		visit(root)
		root.right.each(visit)
	}
}
