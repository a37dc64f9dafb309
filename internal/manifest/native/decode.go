package native

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A decoder fills one object by reflection, and notes the line of each field.
type decoder struct{ document.Origin }

func (d decoder) message(n *document.Node, path document.Path, m protoreflect.Message) {
	descriptor := m.Descriptor()
	if n.Kind != document.Map {
		names := fieldNames(descriptor)
		d.Mismatch(n, path, "a map with fields such as "+strings.Join(names[:min(len(names), 2)], " and "))
		return
	}
	seen := map[protoreflect.FieldNumber]string{}
	for _, f := range n.Fields {
		field := fieldNamed(descriptor, f.Key)
		switch {
		case path == "" && f.Key == "kind":
			if f.Value.Text != string(descriptor.Name()) {
				d.Mismatch(f.Value, "kind", string(descriptor.Name()))
			}
		case field == nil:
			d.Errorf(f.Line, "%sunknown field %.80q%s", path.Prefix(), f.Key, hint(descriptor, n, f))
		case seen[field.Number()] != "":
			d.Errorf(f.Line, "%s%q and %q are the same field; remove one", path.Prefix(), seen[field.Number()], f.Key)
		case field.Name() == "status":
			d.checkStatus(f.Value, descriptor, field.Message())
		case f.Value.Kind == document.Null:
			if advice := adviceForNull(n, field); advice != "" {
				d.Errorf(f.Line, "%s: the value is missing; %s", path.Field(field.JSONName()), advice)
			}
		default:
			seen[field.Number()] = f.Key
			path := path.Field(field.JSONName())
			d.Mark(path, f.Line)
			d.field(f.Value, path, m, field)
		}
	}
}

// checkStatus finds the fields that were indented into a status, and would be ignored.
// Any other unknown field there may come from a newer server.
func (d decoder) checkStatus(n *document.Node, object, status protoreflect.MessageDescriptor) {
	spec := object.Fields().ByName("spec")
	for _, f := range n.Fields {
		switch name := cmp.Or(kubernetesNames[f.Key], f.Key); {
		case fieldNamed(status, f.Key) != nil:
		case fieldNamed(object, name) != nil:
			d.Errorf(f.Line, "status: unknown field %q; %s belongs at the top level of a %s", f.Key, name, object.Name())
		case spec != nil && fieldNamed(spec.Message(), name) != nil:
			d.Errorf(f.Line, "status: unknown field %q; %s belongs under spec", f.Key, name)
		}
	}
}

// adviceForNull is empty unless leaving the field of n unset would change what a
// rule or a group means, where an empty value is more likely a slip.
func adviceForNull(n *document.Node, field protoreflect.FieldDescriptor) string {
	switch {
	case field.Name() == "each" && n.Get("replicas") == nil:
		return "write each: {} for one pod on every node"
	case field.Name() == "per":
		return "give a node label, as in per: zone, or remove the field to mean each node"
	case field.Name() == "quota":
		return "write quota: {} to remove the quota, or leave the field out to keep it"
	case field.ContainingMessage().Name() == "Namespace" && field.Kind() == protoreflect.Int32Kind:
		return "give a number, or write unset: [" + field.JSONName() + "] to remove it"
	case isSelector(field):
		return "give a selector, in quotes if it starts with !, or remove the field"
	case field.Kind() == protoreflect.Int32Kind && field.HasPresence():
		return "give a number, or remove the field"
	default:
		return ""
	}
}

func (d decoder) field(n *document.Node, path document.Path, m protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case field.IsMap():
		d.entries(n, path, m.Mutable(field).Map(), field)
	case field.IsList():
		items := n.Items
		switch {
		case n.Kind == document.Scalar && field.Name() == "command" && strings.ContainsFunc(n.Text, unicode.IsSpace):
			d.Errorf(n.Line, "%s: no shell splits this into words; %s", path, commandAdvice(n.Text))
			return
		case n.Kind == document.Scalar && field.Message() == nil:
			items = []*document.Node{n} // per: zone
		case !d.Expect(n, path, document.List, `a list, with "- " before each entry`):
			return
		}
		list := m.Mutable(field).List()
		for i, item := range items {
			d.Mark(path.Index(i), item.Line)
			list.Append(d.value(item, path.Index(i), field, list.NewElement()))
		}
		if field.Name() == "command" {
			d.adviseOnWords(items, path)
		}
	default:
		m.Set(field, d.value(n, path, field, m.NewField(field)))
	}
}

func (d decoder) entries(n *document.Node, path document.Path, entries protoreflect.Map, field protoreflect.FieldDescriptor) {
	expected := "a map such as {key: value}"
	if field.Name() == "ports" {
		expected = "a map of names to numbers, such as {http: 80}"
	}
	if !d.Expect(n, path, document.Map, expected) {
		return
	}
	for _, f := range n.Fields {
		path, key := path.Key(f.Key), protoreflect.ValueOfString(f.Key).MapKey()
		d.Mark(path, f.Line)
		switch value := f.Value; {
		case value.Kind == document.Null && value.Text != "":
			d.Errorf(f.Line, "%s: %s means no value; put it in quotes if it is text", path, value.Text)
		case value.Kind == document.Null:
			d.Errorf(f.Line, `%s: the value is missing; write key: value, with a space after the colon, or key: "" for an empty one`, path)
		case value.IsTemplate() && field.Name() == "annotations":
			entries.Set(key, protoreflect.ValueOfString(value.Text))
		case value.IsTemplate() && field.Name() == "labels" && value.Quoted:
			// A label may hold any text, and what schedctl prints must be read back.
			d.Warnf(f.Line, "%s: %s", path, document.KeptTemplate)
			entries.Set(key, protoreflect.ValueOfString(value.Text))
		default:
			entries.Set(key, d.value(value, path, field.MapValue(), entries.NewValue()))
		}
	}
}

// value decodes one value of a field. It fills blank, or returns it after an error.
func (d decoder) value(n *document.Node, path document.Path, field protoreflect.FieldDescriptor, blank protoreflect.Value) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.StringKind:
		if isSelector(field) && !d.Expect(n, path, document.Scalar, `a selector as one line of text, such as "app=web,zone in (a,b)"`) {
			return blank
		}
		if n.Kind == document.Scalar && n.IsTemplate() && isForProgram(field) {
			// Programs have templates of their own, as in podman inspect --format '{{.Id}}'.
			if !n.Quoted {
				d.Warnf(n.Line, "%s: %s", path, document.KeptTemplate)
			}
			return protoreflect.ValueOfString(n.Text)
		}
		return protoreflect.ValueOfString(d.Text(n, path))
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(d.Bool(n, path))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(d.Int32(n, path))
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(d.enum(n, path, field.Enum()))
	case protoreflect.MessageKind:
		if _, ok := blank.Message().Interface().(*durationpb.Duration); ok {
			return protoreflect.ValueOfMessage(d.duration(n, path).ProtoReflect())
		}
		if taint, ok := blank.Message().Interface().(*v1.Taint); ok && n.Kind == document.Scalar {
			d.taint(n, path, taint)
		} else {
			d.message(n, path, blank.Message())
		}
	default:
		d.Errorf(n.Line, "%s: a field of type %s cannot be set in a manifest", path, field.Kind())
	}
	return blank
}

// taint decodes the form that kubectl and schedctl take on the command line.
func (d decoder) taint(n *document.Node, path document.Path, taint *v1.Taint) {
	colon := strings.LastIndex(n.Text, ":")
	if colon < 0 || colon == len(n.Text)-1 || n.IsTemplate() {
		d.Mismatch(n, path, "KEY=VALUE:EFFECT, as in gpu=yes:NoSchedule, or a map of key, value and effect")
		return
	}
	taint.Key, taint.Value, _ = strings.Cut(n.Text[:colon], "=")
	effect := *n
	effect.Text = n.Text[colon+1:]
	taint.Effect = v1.Taint_Effect(d.enum(&effect, path, taint.GetEffect().Descriptor()))
}

func isSelector(field protoreflect.FieldDescriptor) bool {
	return slices.Contains([]protoreflect.Name{"nodes", "pods", "peers", "victims"}, field.Name())
}

// isForProgram reports whether a field is a word of a command, or the value of a variable.
func isForProgram(field protoreflect.FieldDescriptor) bool {
	return field.Name() == "command" || field.Parent().Name() == "EnvEntry"
}

func (d decoder) enum(n *document.Node, path document.Path, enum protoreflect.EnumDescriptor) protoreflect.EnumNumber {
	values := enum.Values()
	if value := values.ByName(protoreflect.Name(n.Text)); value != nil {
		return value.Number()
	}
	if n.Kind == document.Scalar && n.Text == "" {
		return 0 // as in Kubernetes' effect: ""
	}
	var names []string
	for i := 1; i < values.Len(); i++ { // the first means unset
		names = append(names, string(values.Get(i).Name()))
	}
	d.Errorf(n.Line, "%s: expected one of %s, found %s%s", path, strings.Join(names, ", "), n, suggest.DidYouMean(n.Text, names))
	return 0
}

func (d decoder) duration(n *document.Node, path document.Path) *durationpb.Duration {
	duration, err := time.ParseDuration(n.Text)
	switch {
	case err == nil:
	case strings.HasSuffix(n.Text, "d") || strings.Contains(n.Text, "day"):
		d.Mismatch(n, path, "a duration in hours or less, such as 48h for two days")
	default:
		d.Mismatch(n, path, "a duration with its unit, such as 60s or 5m")
	}
	return durationpb.New(duration)
}

func fieldNames(m protoreflect.MessageDescriptor) []string {
	names := make([]string, m.Fields().Len())
	for i := range names {
		names[i] = m.Fields().Get(i).JSONName()
	}
	return names
}

// kubernetesNames maps what people type from habit to the field they need.
var kubernetesNames = map[string]string{
	"nodeSelector":              "nodes",
	"nodeName":                  "node",
	"resources":                 "requests",
	"affinity":                  "affinities",
	"antiAffinity":              "conflicts",
	"podAntiAffinity":           "conflicts",
	"topologySpreadConstraints": "spreads",
	"topologyKey":               "per",
	"labelSelector":             "pods",
	"selector":                  "pods",
	"schedulerName":             "profile",
	"allocatable":               "capacity",
	"unschedulable":             "cordoned",
	"args":                      "command",
	"workingDir":                "dir",
	"readinessProbe":            "ready",
	"livenessProbe":             "live",
	"restartPolicy":             "restart",
	"httpGet":                   "http",
	"tcpSocket":                 "tcp",
	"exec":                      "command",
	"periodSeconds":             "interval",
	"failureThreshold":          "failures",
	"activeDeadlineSeconds":     "timeLimit",
	"hard":                      "quota",
}

// hint says what was probably meant by f, an unknown field of the map n.
func hint(m protoreflect.MessageDescriptor, n *document.Node, f document.Field) string {
	if fix := runHints[f.Key]; fix != "" && m.Name() == "Run" {
		return "; " + fix
	}
	spec := m.Fields().ByName("spec")
	if spec != nil && fieldNamed(spec.Message(), f.Key) != nil {
		return "; it belongs under spec"
	}
	if run := m.Fields().ByName("run"); run != nil && fieldNamed(run.Message(), f.Key) != nil {
		return "; it belongs under run"
	}
	if m.Name() == "PodSpec" {
		for _, prototype := range prototypes {
			if owner := prototype.ProtoReflect().Descriptor(); fieldNamed(owner, "spec") != nil && fieldNamed(owner, f.Key) != nil {
				return fmt.Sprintf("; it belongs beside spec, at the top level of a %s", owner.Name())
			}
		}
	}
	if name := kubernetesNames[f.Key]; fieldNamed(m, name) != nil {
		return fmt.Sprintf(" (did you mean %q?)", name)
	}
	if guess := suggest.DidYouMean(f.Key, fieldNames(m)); guess != "" {
		return guess
	}
	if spec != nil {
		if name, ok := suggest.Closest(f.Key, fieldNames(spec.Message())); ok {
			return fmt.Sprintf(" (did you mean %q, under spec?)", name)
		}
	}
	if n.Inline && f.Value.Kind == document.Null {
		return "; inside { } a comma ends a value, so put a selector with commas in quotes"
	}
	return "; the fields here are " + strings.Join(fieldNames(m), ", ")
}
