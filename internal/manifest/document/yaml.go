package document

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// With its aliases written out, a file may weigh this much. A node weighs its
// text plus nodeWeight.
const (
	baseBudget    = 8 << 20
	budgetPerByte = 64
	nodeWeight    = 8
)

const quoteIt = `put the value in quotes, as in nodes: "!gpu" or pods: "*"`

// A converter turns the library's nodes into ours. The library leaves alias
// bombs, cycles and duplicate keys to whoever walks its nodes.
type converter struct {
	anchors  map[*yaml.Node]anchor // those whose value is complete
	bareTags map[mark]bool
	weight   int
	budget   int
	flaws    []*flaw // of the present document
	compose  bool    // the present document is a Compose file, which has two tags of its own
}

type anchor struct {
	node   *Node
	weight int
}

type mark struct{ line, column int }

func parseYAML(text []byte) stream {
	return func(yield func(*Node, []*flaw) bool) {
		c := &converter{
			anchors:  map[*yaml.Node]anchor{},
			bareTags: findBareTags(text),
			budget:   baseBudget + budgetPerByte*len(text),
		}
		input := bytes.NewReader(text)
		decoder := yaml.NewDecoder(input)
		for lastStart := 1; c.weight <= c.budget; {
			var root yaml.Node
			if err := decoder.Decode(&root); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, []*flaw{explainSyntax(err, text, lastStart, len(text)-input.Len())})
				}
				return
			}
			lastStart, c.flaws, c.compose = root.Line, nil, hasServices(root.Content[0])
			if n := c.convert(root.Content[0], 0); !yield(n, c.flaws) {
				return
			}
		}
	}
}

// findBareTags finds each "!" that stands alone. The library drops that tag
// without a trace, which would turn the selector `! gpu` into its opposite.
func findBareTags(text []byte) map[mark]bool {
	marks := map[mark]bool{}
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

func (c *converter) convert(y *yaml.Node, depth int) *Node {
	if y.Kind == yaml.AliasNode {
		return c.resolve(y)
	}
	n := &Node{Line: y.Line}
	before := c.weight
	c.weight += nodeWeight + len(y.Value)
	if c.compose && (y.Tag == "!reset" || y.Tag == "!override") {
		n.Tag = y.Tag
	} else {
		c.checkTag(y)
	}
	switch {
	case depth > maxDepth:
		c.report(tooDeep(y.Line))
	case y.Kind == yaml.MappingNode:
		n.Kind, n.Inline = Map, y.Style&yaml.FlowStyle != 0
		n.Fields = c.fields(y, depth)
	case y.Kind == yaml.SequenceNode:
		n.Kind, n.Items = List, make([]*Node, len(y.Content))
		for i, item := range y.Content {
			// A dump is one long list, and need not be in memory in both forms.
			n.Items[i], y.Content[i] = c.convert(item, depth+1), nil
		}
	case y.Tag == "!!null":
		n.Text = y.Value
	default:
		n.Kind, n.Text, n.Quoted = Scalar, y.Value, y.Style != 0 && y.Tag == "!!str"
	}
	if y.Anchor != "" {
		c.anchors[y] = anchor{n, c.weight - before}
	}
	return n
}

func (c *converter) resolve(alias *yaml.Node) *Node {
	target, complete := c.anchors[alias.Alias]
	switch {
	case c.weight > c.budget: // already reported
	case !complete:
		c.report(flawf(alias.Line, "the alias *%s is inside the value it refers to", alias.Value))
	default:
		if c.weight += target.weight; c.weight <= c.budget {
			return target.node
		}
		c.report(flawf(alias.Line, "aliases expand this file to more than %d times its size", budgetPerByte))
	}
	return &Node{Line: alias.Line}
}

func (c *converter) checkTag(y *yaml.Node) {
	tag := y.Tag
	if y.Kind == yaml.ScalarNode && c.bareTags[mark{y.Line, y.Column}] {
		tag = "!"
	}
	switch tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge", "!!map", "!!seq":
	default:
		c.report(flawf(y.Line, "YAML reads %.80q as a tag, not as text; %s", tag, quoteIt))
	}
}

func (c *converter) fields(y *yaml.Node, depth int) []Field {
	fields := make([]Field, 0, len(y.Content)/2)
	var merged []*Node
	seen := keyLines{}
	for i := 0; i < len(y.Content) && len(c.flaws) < maxErrors; i += 2 {
		rawKey := y.Content[i]
		key, value := c.convert(rawKey, depth+1), c.convert(y.Content[i+1], depth+1)
		switch {
		case key.Kind == Map && key.Inline:
			c.report(flawf(rawKey.Line, "%s", unrendered))
		case key.Kind == Map || key.Kind == List:
			c.report(flawf(rawKey.Line, "a key must be text, not %s", key))
		case !key.Quoted && strings.HasPrefix(key.Text, noBreakSpace):
			c.report(flawf(rawKey.Line, "%s", oddSpace))
		case rawKey.Tag == "!!merge" && value.Kind == List:
			merged = append(merged, value.Items...)
		case rawKey.Tag == "!!merge":
			merged = append(merged, value)
		default:
			if duplicate := seen.add(key.Text, rawKey.Line); duplicate != nil {
				c.report(duplicate)
			}
			fields = append(fields, Field{key.Text, rawKey.Line, value})
		}
	}
	// A map's own keys win over merged ones, and earlier merges over later ones.
	for _, source := range merged {
		if source.Kind != Map && len(c.flaws) == 0 {
			c.report(flawf(y.Line, "<< merges maps, not %s", source))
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
