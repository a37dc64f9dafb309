package document

import (
	"iter"
	"math"
	"slices"
)

// These limits admit a dump of a large cluster, and bound the memory that any file can take.
const (
	maxFileBytes   = 256 << 20
	maxFileObjects = 2_000_000
	maxFileValues  = 20_000_000
	// maxAnchoredValues bounds the trees that are kept to the end of a file, for its aliases.
	maxAnchoredValues = 2_000_000
	// maxObjectValues bounds a tree.
	maxObjectValues = 1_000_000
	// maxPartBytes bounds the YAML library's tree, which is about 70 times the size of its text.
	maxPartBytes = 8 << 20
)

// partBytes is about how much YAML is read at once, and the size from which a list is long.
const partBytes = 64 << 10

const tooManyValues = "this object has more than %d values; make several objects of it"

// ended reports whether there is no use in reading more of the file.
func (s Scope) ended() bool {
	return s.file.report.Full() || s.file.objects > maxFileObjects || s.file.values > maxFileValues
}

// Items yields the items of a list that came from ParseLarge. What is said there of a document holds for each.
func (s Scope) Items(list *Node) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, item := range list.Items {
			if s.ended() || !yield(item) {
				return
			}
		}
		if list.long == nil {
			return
		}
		for u := (unpacker{data: list.long.data, shared: list.long.shared, longList: partBytes}); u.data != "" && !s.ended(); {
			if item, problem := u.object(list.long.outer); problem != nil {
				s.Errorf(problem.line, "%s", problem.message)
			} else if !yield(item) {
				return
			}
		}
	}
}

// object is value for one that must be within the limit.
func (u *unpacker) object(outer int) (*Node, *flaw) {
	u.left = maxObjectValues
	n := u.value(outer)
	if u.left < 0 {
		return nil, flawf(n.Line, tooManyValues, maxObjectValues)
	}
	return n, nil
}

// Whole returns an object that came from ParseLarge or Items, with all its lists at hand.
// If it is past a limit, or takes its file past one, Whole reports an error instead.
func (s Scope) Whole(n *Node) (whole *Node, ok bool) {
	u := unpacker{left: maxObjectValues, longList: math.MaxInt}
	whole = u.withItems(n)
	if slices.ContainsFunc(n.Fields, func(f Field) bool { return f.Value.long != nil }) {
		whole = new(*n)
		whole.Fields = slices.Clone(n.Fields)
		for i, f := range n.Fields {
			whole.Fields[i].Value = u.withItems(f.Value)
		}
	}
	values := whole.count(maxObjectValues)
	if u.left < 0 || values > maxObjectValues {
		s.Errorf(n.Line, tooManyValues, maxObjectValues)
		return nil, false
	}
	if s.ended() {
		return nil, false
	}
	s.file.objects, s.file.values = s.file.objects+1, s.file.values+values
	if s.file.objects > maxFileObjects || s.file.values > maxFileValues {
		s.Errorf(n.Line, "here the file has more than %d objects or %d values; split it into several files", maxFileObjects, maxFileValues)
		return nil, false
	}
	return whole, true
}

// withItems returns n, or if that is a long list, a copy that has its items.
func (u *unpacker) withItems(n *Node) *Node {
	if n.long == nil {
		return n
	}
	list := &Node{Kind: List, Line: n.Line}
	for u.data, u.shared = n.long.data, n.long.shared; u.data != "" && u.left >= 0; u.left-- {
		list.Items = append(list.Items, u.value(n.long.outer))
	}
	return list
}

// count returns the number of values inside n, with aliases written out. It stops once that is more than most.
func (n *Node) count(most int) int {
	count := len(n.Items) + len(n.Fields)
	for i := 0; i < len(n.Items) && count <= most; i++ {
		count += n.Items[i].count(most - count)
	}
	for i := 0; i < len(n.Fields) && count <= most; i++ {
		count += n.Fields[i].Value.count(most - count)
	}
	return count
}
