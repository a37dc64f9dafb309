package compose

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/schema"
	"go.yaml.in/yaml/v3"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
)

// retiredKeys were in the formats of classic Swarm's time, and are not in the schema.
var retiredKeys = []string{"net", "dockerfile", "log_driver", "log_opt", "volume_driver"}

// homes says where the fields that bear on placement belong. "" is the service itself.
var homes = map[string]string{
	"image": "", "deploy": "", "environment": "", "labels": "", "ports": "", "volumes": "",
	"mode": "deploy", "replicas": "deploy", "placement": "deploy", "resources": "deploy",
	"constraints": "deploy.placement", "preferences": "deploy.placement", "max_replicas_per_node": "deploy.placement",
	"spread": "deploy.placement.preferences", "reservations": "deploy.resources", "limits": "deploy.resources",
	"cpus": "deploy.resources.reservations", "memory": "deploy.resources.reservations", "generic_resources": "deploy.resources.reservations",
}

// conforms checks a service against the Compose schema, and reports what is wrong.
// The library gives one fault a call, so each field is checked by itself.
func conforms(s source) bool {
	validate := func(fields ...document.Field) error {
		service := plain(&document.Node{Kind: document.Map, Fields: fields})
		return schema.Validate(map[string]any{"services": map[string]any{"s": service}})
	}
	fields := slices.DeleteFunc(slices.Clone(s.node.Fields), func(f document.Field) bool {
		return slices.Contains(retiredKeys, f.Key) || f.Key == "platform" && f.Value.Kind == document.Null
	})
	for i := range fields {
		fields[i].Value = withoutRepeats(fields[i].Value)
	}
	if validate(fields...) == nil {
		return true
	}
	for _, field := range fields {
		if err := validate(field); err != nil {
			explain(s, field, err.Error())
		}
	}
	return false
}

// withoutRepeats drops the text that a list has twice. It does no harm, and the
// library would report it as a list where a map is wanted.
func withoutRepeats(n *document.Node) *document.Node {
	out, seen := *n, map[string]bool{}
	out.Items = slices.DeleteFunc(slices.Clone(n.Items), func(item *document.Node) bool {
		repeated := item.Kind == document.Scalar && seen[item.Text]
		seen[item.Text] = true
		return repeated
	})
	return &out
}

var additionalProperty = regexp.MustCompile(`^additional properties '(.*?)'`)

// explain rewords the library's "services.s.PATH FAULT" about a field, at its line.
func explain(s source, field document.Field, message string) {
	rest := strings.TrimPrefix(message, "services.s."+field.Key)
	if rest == " false schema" {
		unknownField(s.scope, "", field)
		return
	}
	n, line, path := field.Value, field.Line, document.Path(field.Key)
	for strings.HasPrefix(rest, ".") {
		step := func(name string) bool {
			after, ok := strings.CutPrefix(rest, "."+name)
			if ok = ok && (strings.HasPrefix(after, ".") || strings.HasPrefix(after, " ")); ok {
				rest = after
			}
			return ok
		}
		index := -1
		if i := slices.IndexFunc(n.Fields, func(f document.Field) bool { return step(f.Key) }); i >= 0 {
			n, line, path = n.Fields[i].Value, n.Fields[i].Line, path.Field(n.Fields[i].Key)
		} else if slices.ContainsFunc(n.Items, func(*document.Node) bool { index++; return step(strconv.Itoa(index)) }) {
			n, line, path = n.Items[index], n.Items[index].Line, path.Index(index)
		} else {
			break
		}
	}
	rest = strings.TrimSpace(rest)
	if want, ok := strings.CutPrefix(rest, "must be a "); ok {
		s.scope.Mismatch(n, path, typeNames.Replace(want))
		return
	}
	if parts := additionalProperty.FindStringSubmatch(rest); parts != nil {
		if unknown, ok := n.Field(parts[1]); ok {
			unknownField(s.scope, path, unknown)
			return
		}
	}
	s.child(n, line).valueAt(path).errorf("%.300s", rest)
}

// typeNames turns the names of JSON Schema into those of the other messages.
var typeNames = strings.NewReplacer(
	"mapping", "a map", "array", "a list", "string", "text", "integer", "a whole number",
	"number", "a number", "boolean", "true or false", "null", "nothing",
)

func unknownField(s document.Scope, path document.Path, field document.Field) {
	var siblings []string
	for key, home := range homes {
		if document.Path(home) == path {
			siblings = append(siblings, key)
		}
	}
	hint := suggest.DidYouMean(field.Key, siblings)
	if home, ok := homes[field.Key]; ok && home == "" {
		hint = "; it belongs directly under the service"
	} else if ok {
		hint = "; it belongs under " + home
	}
	s.Errorf(field.Line, "%sunknown field %.80q%s", path.Prefix(), field.Key, hint)
}

// A literal is a number or boolean as it was written. The schema sees text, which
// it allows wherever a variable could stand, and YAML gets it back without quotes.
type literal string

func (l literal) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(l)}, nil
}

var looksLiteral = regexp.MustCompile(`^(true|True|TRUE|false|False|FALSE|-?\d+(\.\d+)?)$`)

// plain returns a tree in the untyped form that compose-go works on.
func plain(n *document.Node) any {
	switch n.Kind {
	case document.Scalar:
		return n.Text
	case document.List:
		items := make([]any, 0, len(n.Items))
		for _, item := range n.Items {
			if item.Tag != resetTag {
				items = append(items, plain(item))
			}
		}
		return items
	case document.Map:
		fields := make(map[string]any, len(n.Fields))
		for _, f := range n.Fields {
			if f.Value.Tag != resetTag {
				fields[f.Key] = plainField(f)
			}
		}
		return fields
	default:
		return nil
	}
}

func plainField(f document.Field) any {
	text := f.Value.Text
	if f.Value.Kind != document.Scalar || f.Value.Quoted || !looksLiteral.MatchString(text) {
		return plain(f.Value)
	}
	// These are the few fields for which the schema does not allow text.
	switch number, err := strconv.Atoi(text); f.Key {
	case "required", "use_api_socket", "initial_sync":
		if lower := strings.ToLower(text); lower == "true" || lower == "false" {
			return lower == "true"
		}
	case "priority", "gw_priority":
		if err == nil && strconv.Itoa(number) == text {
			return number
		}
	}
	return literal(text)
}
