package document

import (
	"encoding/binary"
	"math"
	"slices"
)

// A Packed is a value in a form that takes about as much memory as its text, where its
// tree takes ten times as much.
//
// Each value starts with a byte of flags and its line, which is counted from that of the
// list or map that it is in. A scalar goes on with its text. A list or map goes on with the
// number of its entries, their size, and the entries. That of a map is a key, its line and a value.
// What an alias refers to stays a tree, and is written as a flag and an index into shared.
type Packed struct {
	outer  int // the line that the top value's is counted from
	data   string
	shared []*Node
}

// The flags, above two bits for the Kind.
const (
	kindBits = 0b11
	quoted   = 1 << 2
	inline   = 1 << 3
	isShared = 1 << 4
	tagShift = 5 // of an index into tags
)

var tags = []string{"", "!reset", "!override"}

// Pack returns n in little memory. It costs nothing for a value that came from JSON or a long list without aliases.
func Pack(n *Node) Packed {
	if n.packed != "" {
		header := unpacker{data: n.packed[1:]}
		return Packed{outer: n.Line - header.line(), data: n.packed}
	}
	var p packer
	shared := p.node(n, 0, nil)
	return Packed{data: string(p), shared: shared}
}

// Unpack returns the tree again.
func (p Packed) Unpack() *Node {
	u := unpacker{data: p.data, shared: p.shared, left: math.MaxInt, longList: math.MaxInt}
	return u.value(p.outer)
}

// A packer is the data of the values that were written to it.
type packer []byte

func (p *packer) start(flags byte, line int) {
	*p = binary.AppendVarint(append(*p, flags), int64(line))
}

func appendText[Text string | []byte](p *packer, text Text) {
	*p = append(binary.AppendUvarint(*p, uint64(len(text))), text...)
}

func appendKey[Text string | []byte](p *packer, key Text, line int) {
	appendText(p, key)
	*p = binary.AppendVarint(*p, int64(line))
}

// open leaves room for what close writes, and returns where the entries start.
func (p *packer) open() int {
	*p = binary.LittleEndian.AppendUint64(*p, 0)
	return len(*p)
}

func (p *packer) close(start, entries int) {
	binary.LittleEndian.PutUint32((*p)[start-8:], uint32(entries))
	binary.LittleEndian.PutUint32((*p)[start-4:], uint32(len(*p)-start))
}

// node writes a whole tree, which is in a list or map on the line outer. It appends
// the values that it only refers to to shared, and returns that.
func (p *packer) node(n *Node, outer int, shared []*Node) []*Node {
	if n.shared {
		*p = binary.LittleEndian.AppendUint32(append(*p, isShared), uint32(len(shared)))
		return append(shared, n)
	}
	flags := byte(n.Kind) | byte(slices.Index(tags, n.Tag))<<tagShift
	if n.Quoted {
		flags |= quoted
	}
	if n.Inline {
		flags |= inline
	}
	if p.start(flags, n.Line-outer); n.Kind == Null || n.Kind == Scalar {
		appendText(p, n.Text)
		return shared
	}
	start := p.open()
	for _, item := range n.Items {
		shared = p.node(item, n.Line, shared)
	}
	for _, f := range n.Fields {
		appendKey(p, f.Key, f.Line-n.Line)
		shared = p.node(f.Value, n.Line, shared)
	}
	p.close(start, len(n.Items)+len(n.Fields))
	return shared
}

// An unpacker makes trees of data. Their text is not copied.
type unpacker struct {
	data   string
	shared []*Node
	// left is how many more values it may make. Below 0, it has left some out.
	left int
	// longList is the size above which a top list, or one in a top map, stays packed.
	longList int
}

// value reads a top value, whose line is counted from outer.
func (u *unpacker) value(outer int) *Node {
	n := new(Node)
	u.fill(n, outer, 0)
	return n
}

func (u *unpacker) fill(n *Node, outer, depth int) {
	all := u.data
	flags := u.take(1)[0]
	if flags == isShared {
		*n = *u.shared[u.uint32()]
		return
	}
	n.Kind, n.Quoted, n.Inline, n.Tag = Kind(flags&kindBits), flags&quoted != 0, flags&inline != 0, tags[flags>>tagShift]
	if n.Line = outer + u.line(); n.Kind == Null || n.Kind == Scalar {
		n.Text = u.text()
		return
	}
	entries, size := u.uint32(), u.uint32()
	if n.Kind == List && depth <= 1 && size > u.longList {
		n.long = &Packed{n.Line, u.take(size), u.shared}
		return
	}
	if u.left -= entries; u.left < 0 {
		u.take(size)
		return
	}
	values := make([]Node, entries)
	if n.Kind == List {
		n.Items = make([]*Node, entries)
	} else {
		n.Fields = make([]Field, entries)
	}
	for i := range values {
		if n.Kind == List {
			n.Items[i] = &values[i]
		} else {
			n.Fields[i] = Field{u.text(), n.Line + u.line(), &values[i]}
		}
		u.fill(&values[i], n.Line, depth+1)
	}
	if u.shared == nil { // or else the data is not complete by itself
		n.packed = all[:len(all)-len(u.data)]
	}
}

func (u *unpacker) take(size int) (taken string) {
	taken, u.data = u.data[:size], u.data[size:]
	return taken
}

func (u *unpacker) text() string {
	size, read := binary.Uvarint(u.number())
	u.take(read)
	return u.take(int(size))
}

func (u *unpacker) line() int {
	line, read := binary.Varint(u.number())
	u.take(read)
	return int(line)
}

// number returns enough of the data to hold one.
func (u *unpacker) number() []byte { return []byte(u.data[:min(len(u.data), binary.MaxVarintLen32)]) }

func (u *unpacker) uint32() int { return int(binary.LittleEndian.Uint32([]byte(u.take(4)))) }
