package document

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"
)

// With its aliases written out, a file may weigh this much. A node weighs its
// text plus nodeWeight.
const (
	baseBudget    = 8 << 20
	budgetPerByte = 64
	maxBudget     = 2 * maxFileBytes
	nodeWeight    = 8
)

const quoteIt = `put the value in quotes, as in nodes: "!gpu" or pods: "*"`

// A converter turns the library's nodes into ours. The library leaves alias
// bombs, cycles and duplicate keys to whoever walks its nodes.
type converter struct {
	named     map[string]*anchor // the last of each name in the file so far
	weight    int
	budget    int
	values    int // so far, without those of aliases
	anchored  int // how many of them named or a packed list holds
	overspent bool

	// Of the present part:
	anchors  map[*yaml.Node]*anchor
	bareTags map[mark]bool
	shift    int // is added to its lines to give the file's

	// Of the present document:
	flaws   []*flaw
	long    bool // it takes several parts
	compose bool // it is a Compose file, which has two tags of its own
	// composeTags are flaws unless it is, which its last part may be the first to show.
	composeTags []*flaw
}

type anchor struct {
	node           *Node // nil until its value is complete
	weight, values int
	used           bool // by an alias, so that a packed list may hold it after it is replaced
}

type mark struct{ line, column int }

func parseYAML(text []byte, partSize int) stream {
	return func(yield func(*Node, []*flaw) bool) {
		c := &converter{named: map[string]*anchor{}, budget: min(baseBudget+budgetPerByte*len(text), maxBudget)}
		var open *openDocument
		for p := range parts(text, partSize, func(name string) bool { return c.named[name] != nil }) {
			c.begin(p)
			for i, root := range p.roots {
				goesOn := p.goesOn && i == len(p.roots)-1
				if open == nil {
					c.flaws, c.long, c.compose, c.composeTags = nil, goesOn, false, nil
				}
				c.compose = c.compose || hasServices(root)
				var n *Node
				if !c.long {
					n = c.convert(root, 0)
				} else if open = c.extend(open, root, goesOn); !goesOn {
					n, open = c.finish(open), nil
				}
				if n != nil && !c.compose {
					c.flaws = append(c.flaws, c.composeTags...)
				}
				spent := c.overspent || len(c.flaws) >= maxErrors
				if (n != nil || spent) && !yield(n, c.flaws) || spent {
					return
				}
			}
			if p.failure != nil {
				yield(nil, []*flaw{p.failure()})
			}
		}
	}
}

// begin readies c for the nodes of a part.
func (c *converter) begin(p part) {
	c.anchors, c.bareTags, c.shift = map[*yaml.Node]*anchor{}, findBareTags(p.text), p.shift
	for _, standIn := range p.standIns {
		c.anchors[standIn] = c.named[standIn.Anchor]
	}
}

// An openDocument is one that takes several parts.
type openDocument struct {
	root   *Node
	fields fieldSet
	list   *Node // the root or its last field so far, to which the next part adds
	items  strings.Builder
	shared []*Node // of items
}

// extend adds the root of a part to d, which is nil for its first part.
func (c *converter) extend(d *openDocument, y *yaml.Node, goesOn bool) *openDocument {
	if d == nil && y.Kind == yaml.SequenceNode {
		d = &openDocument{root: &Node{Kind: List, Line: c.line(y)}}
		d.list = d.root
	}
	if y.Kind == yaml.SequenceNode {
		d.pack(c.convert(y, 0).Items)
		return d
	}
	entries := y.Content
	if d == nil {
		d = &openDocument{root: &Node{Kind: Map, Line: c.line(y)}, fields: fieldSet{seen: keyLines{}}}
	} else {
		d.pack(c.convert(entries[1], 1).Items)
		entries = entries[2:]
	}
	c.addFields(&d.fields, entries, 0)
	if goesOn && len(entries) > 0 {
		d.list, d.items, d.shared = &Node{}, strings.Builder{}, nil
		if len(c.flaws) == 0 { // or else the field may be missing, and nobody will read it
			d.list = d.fields.own[len(d.fields.own)-1].Value
		}
		d.pack(d.list.Items)
	}
	return d
}

// pack appends items to the open list.
func (d *openDocument) pack(items []*Node) {
	var p packer
	for _, item := range items {
		d.shared = p.node(item, d.list.Line, d.shared)
	}
	d.items.Write(p)
	d.list.Items, d.list.long = nil, &Packed{d.list.Line, d.items.String(), d.shared}
}

func (c *converter) finish(d *openDocument) *Node {
	if d.root.Kind == Map {
		d.root.Fields = c.merge(d.fields, d.root.Line)
	}
	return d.root
}

// findBareTags finds each "!" that stands alone. The library drops that tag
// without a trace, which would turn the selector `! gpu` into its opposite.
func findBareTags(text []byte) map[mark]bool {
	marks := map[mark]bool{}
	if !bytes.ContainsRune(text, '!') {
		return marks
	}
	at := mark{line: 1}
	for i, r := range string(text) {
		at.column++
		switch r {
		case '\n', '\u0085', '\u2028', '\u2029':
			at = mark{line: at.line + 1}
		case '!':
			if i+1 == len(text) || text[i+1] <= ' ' {
				marks[at] = true
			}
		}
	}
	return marks
}

func hasServices(root *yaml.Node) bool {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if root.Content[i].Value == "services" {
			return true
		}
	}
	return false
}

func (c *converter) report(f *flaw) { c.flaws = append(c.flaws, f) }

func (c *converter) line(y *yaml.Node) int { return y.Line + c.shift }

func (c *converter) convert(y *yaml.Node, depth int) *Node {
	if y.Kind == yaml.AliasNode {
		return c.resolve(y)
	}
	n := &Node{Line: c.line(y)}
	before := anchor{weight: c.weight, values: c.values}
	if c.values++; y.Anchor != "" {
		if replaced := c.named[y.Anchor]; replaced != nil && (!c.long || !replaced.used) {
			c.anchored -= replaced.values
		}
		c.anchors[y] = &anchor{}
		c.named[y.Anchor] = c.anchors[y]
	}
	c.weight += nodeWeight + len(y.Value)
	if y.Tag == "!reset" || y.Tag == "!override" {
		if n.Tag = y.Tag; len(c.composeTags) < maxErrors {
			c.composeTags = append(c.composeTags, unknownTag(n.Line, y.Tag))
		}
	} else {
		c.checkTag(y)
	}
	switch {
	case depth > maxDepth:
		c.report(tooDeep(c.line(y)))
	case y.Kind == yaml.MappingNode:
		n.Kind, n.Inline = Map, y.Style&yaml.FlowStyle != 0
		fields := fieldSet{own: make([]Field, 0, len(y.Content)/2), seen: keyLines{}}
		c.addFields(&fields, y.Content, depth)
		n.Fields = c.merge(fields, n.Line)
	case y.Kind == yaml.SequenceNode:
		n.Kind, n.Items = List, make([]*Node, len(y.Content))
		for i, item := range y.Content {
			// A list that is one part need not be in memory in both forms.
			n.Items[i], y.Content[i] = c.convert(item, depth+1), nil
		}
	case y.Tag == "!!null":
		n.Text = y.Value
	default:
		n.Kind, n.Text, n.Quoted = Scalar, y.Value, y.Style != 0 && y.Tag == "!!str"
	}
	if y.Anchor != "" {
		c.complete(y, anchor{node: n, weight: c.weight - before.weight, values: c.values - before.values})
	}
	return n
}

func (c *converter) complete(y *yaml.Node, a anchor) {
	*c.anchors[y] = a
	if c.anchored += a.values; c.anchored > maxAnchoredValues && !c.overspent {
		c.overspent = true
		c.report(flawf(c.line(y), "here the file has more than %d values under anchors; split it into several files", maxAnchoredValues))
	}
}

func (c *converter) resolve(alias *yaml.Node) *Node {
	switch target := c.anchors[alias.Alias]; {
	case c.overspent: // already reported
	case target == nil || target.node == nil:
		c.report(flawf(c.line(alias), "the alias *%s is inside the value it refers to", alias.Value))
	case c.weight+target.weight <= c.budget:
		c.weight, target.used = c.weight+target.weight, true
		share(target.node)
		return target.node
	case c.budget == maxBudget:
		c.overspent = true
		c.report(flawf(c.line(alias), "aliases expand this file to more than %d MiB; split it into several files", maxBudget>>20))
	default:
		c.overspent = true
		c.report(flawf(c.line(alias), "aliases expand this file to more than %d times its size", budgetPerByte))
	}
	return &Node{Line: c.line(alias)}
}

// share keeps n from being packed once for each alias. A merge takes the values inside it one by one.
func share(n *Node) {
	if n.shared {
		return
	}
	n.shared = true
	for _, item := range n.Items {
		share(item)
	}
	for _, f := range n.Fields {
		share(f.Value)
	}
}

func (c *converter) checkTag(y *yaml.Node) {
	tag := y.Tag
	if y.Kind == yaml.ScalarNode && c.bareTags[mark{y.Line, y.Column}] {
		tag = "!"
	}
	switch tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge", "!!map", "!!seq":
	default:
		c.report(unknownTag(c.line(y), tag))
	}
}

func unknownTag(line int, tag string) *flaw {
	return flawf(line, "YAML reads %.80q as a tag, not as text; %s", tag, quoteIt)
}

// A fieldSet is the entries of a map so far.
type fieldSet struct {
	own    []Field
	merged []*Node
	seen   keyLines
}

// addFields converts entries, which are keys and values in turn.
func (c *converter) addFields(to *fieldSet, entries []*yaml.Node, depth int) {
	for i := 0; i < len(entries) && len(c.flaws) < maxErrors; i += 2 {
		rawKey := entries[i]
		key, value := c.convert(rawKey, depth+1), c.convert(entries[i+1], depth+1)
		switch {
		case key.Kind == Map && key.Inline:
			c.report(flawf(c.line(rawKey), "%s", unrendered))
		case key.Kind == Map || key.Kind == List:
			c.report(flawf(c.line(rawKey), "a key must be text, not %s", key))
		case !key.Quoted && strings.HasPrefix(key.Text, noBreakSpace):
			c.report(flawf(c.line(rawKey), "%s", oddSpace))
		case rawKey.Tag == "!!merge" && value.Kind == List:
			to.merged = append(to.merged, value.Items...)
		case rawKey.Tag == "!!merge":
			to.merged = append(to.merged, value)
		default:
			if duplicate := to.seen.add(key.Text, c.line(rawKey)); duplicate != nil {
				c.report(duplicate)
			}
			to.own = append(to.own, Field{key.Text, c.line(rawKey), value})
		}
	}
}

// merge returns all the fields. A map's own keys win over merged ones, and earlier merges over later ones.
func (c *converter) merge(set fieldSet, line int) []Field {
	fields, seen := set.own, set.seen
	for _, source := range set.merged {
		if source.Kind != Map && len(c.flaws) == 0 {
			c.report(flawf(line, "<< merges maps, not %s", source))
		}
		for _, f := range source.Fields {
			if _, ok := seen[f.Key]; !ok {
				seen[f.Key] = f.Line
				fields = append(fields, f)
			}
		}
	}
	return fields
}
