package native

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/manifest/document"
)

// needsQuotes matches the text that the YAML library would leave bare although
// YAML 1.1 readers take it for something else, and text of several lines, which
// it does not always write so that it reads back the same.
var needsQuotes = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|<<|=|[-+]?\d[\d_]*(:\d+)+(\.\d*)?)$|[\n\x{85}\x{2028}\x{2029}]`)

// WriteObject writes m as a YAML document that starts with its kind.
func WriteObject(w io.Writer, m proto.Message) error {
	if !slices.ContainsFunc(prototypes, func(p proto.Message) bool { return proto.MessageName(p) == proto.MessageName(m) }) {
		return fmt.Errorf("a manifest holds a %s, not a %s", kindList, Kind(m))
	}
	return write(w, m, text("kind"), text(Kind(m)))
}

// WriteMessage writes any message as a YAML document.
func WriteMessage(w io.Writer, m proto.Message) error { return write(w, m) }

// write goes through protobuf JSON so that the two outputs never differ.
func write(w io.Writer, m proto.Message, first ...*yaml.Node) error {
	data, err := protojson.Marshal(m)
	if err != nil {
		return err
	}
	tree, err := document.OfJSON(data)
	if err != nil {
		return err
	}
	root := toYAML(tree)
	root.Content = append(first, root.Content...)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return err
	}
	_, err = io.WriteString(w, escapeBidi(out.String()))
	return err
}

func toYAML(n *document.Node) *yaml.Node {
	switch {
	case n.Kind == document.Map:
		y := &yaml.Node{Kind: yaml.MappingNode}
		for _, f := range n.Fields {
			y.Content = append(y.Content, text(f.Key), toYAML(f.Value))
		}
		return y
	case n.Kind == document.List:
		y := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range n.Items {
			y.Content = append(y.Content, toYAML(item))
		}
		if len(n.Items) > 0 && len(n.Items) <= 4 && n.Items[0].Kind == document.Scalar {
			y.Style = yaml.FlowStyle // per: [zone, rack]
		}
		return y
	case n.Quoted && isPlainFile(n.Text):
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: n.Text, Style: yaml.LiteralStyle}
	case n.Quoted:
		return text(n.Text)
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	}
}

func text(value string) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if needsQuotes.MatchString(value) || strings.ContainsFunc(value, isBidi) {
		y.Style = yaml.DoubleQuotedStyle
	} else if strings.Contains(value, "{{") {
		y.Style = yaml.SingleQuotedStyle // or it would be read as a template that was not rendered
	}
	return y
}

// isPlainFile reports whether a value is whole lines that survive as a | block,
// as an imported definition usually is.
func isPlainFile(value string) bool {
	return strings.TrimSpace(value)+"\n" == value && value != "\n" &&
		!strings.ContainsFunc(value, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
}

func isBidi(r rune) bool { return r > unicode.MaxASCII && unicode.Is(unicode.Bidi_Control, r) }

// escapeBidi escapes the characters that reorder a terminal's text, which the
// library leaves raw. They are all inside double quotes.
func escapeBidi(encoded string) string {
	var out strings.Builder
	for _, r := range encoded {
		if isBidi(r) {
			fmt.Fprintf(&out, `\u%04X`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
