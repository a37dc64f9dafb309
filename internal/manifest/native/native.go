// Package native reads and writes schedd's own manifests: API messages in YAML or
// JSON, plus `kind`. It also reads what schedctl prints, which lists the objects
// under their kind instead.
//
// It checks the shape of a manifest. Whether the values make sense is for the
// server to say.
package native

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/manifest/document"
	"github.com/schedd-project/schedd/internal/suggest"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

const kindList = "Node, Pod, Group, Profile or Namespace"

// prototypes has a message of each kind.
var prototypes = []proto.Message{&v1.Node{}, &v1.Pod{}, &v1.Group{}, &v1.Profile{}, &v1.Namespace{}}

// responseExtras are the fields of a response that hold no objects.
var responseExtras = []string{"revision", "nextPageToken", "warnings", "changes", "groupPods", "evictions", "removed", "displaced", "search"}

// requestFlags are the fields of a request, as convert prints it, that say how to
// send it, with the flag that sets each.
var requestFlags = map[string]string{"requestId": "--request-id", "dryRun": "--dry-run", "force": "--force", "set": "--set"}

// Kind returns the kind that a manifest gives for m.
func Kind(m proto.Message) string { return string(m.ProtoReflect().Descriptor().Name()) }

// Decode returns the objects of a document, which must be a map and may come from
// document.ParseLarge. Problems are reported to s.
func Decode(s document.Scope, n *document.Node, o Options) []document.Object {
	kind := n.Get("kind")
	if kind == nil {
		if isResponse(n) {
			return o.decodeResponse(s, n)
		}
		reportNoKind(s, n)
		return nil
	}
	var kinds []string
	for _, prototype := range prototypes {
		if Kind(prototype) == kind.Text {
			return o.appendObject(nil, s, n, prototype)
		}
		kinds = append(kinds, Kind(prototype))
	}
	s.Errorf(kind.Line, "unknown kind %s%s; expected %s, or a Kubernetes object with its apiVersion",
		kind, suggest.DidYouMean(kind.Text, kinds), kindList)
	return nil
}

func reportNoKind(s document.Scope, n *document.Node) {
	switch {
	case n.Get("op") != nil && n.Get("path") != nil:
		s.Errorf(n.Line, "this is a step of a JSON patch, not an object; %s", document.MergeFirst)
		return
	case len(n.Fields) == 1 && n.Get("spec") != nil:
		s.Errorf(n.Line, "this has a spec but no kind or name; add them, or if it is a patch, %s", document.MergeFirst)
		return
	}
	for _, f := range n.Fields {
		if hint := suggest.DidYouMean(f.Key, append(responseKeys(), "kind")); hint != "" && !isKnown(f.Key) {
			s.Errorf(f.Line, "unknown field %q%s", f.Key, hint)
			return
		}
	}
	s.Errorf(n.Line, "this object has no kind; add one of %s, as in kind: Pod", kindList)
}

// isKnown reports whether key is spelled right for the top of some document.
func isKnown(key string) bool {
	return key == "kind" || slices.Contains(responseKeys(), key) ||
		slices.ContainsFunc(prototypes, func(m proto.Message) bool { return fieldNamed(m.ProtoReflect().Descriptor(), key) != nil })
}

func (o Options) appendObject(objects []document.Object, s document.Scope, n *document.Node, prototype proto.Message) []document.Object {
	n, ok := s.Whole(n)
	if !ok {
		return objects
	}
	packed := document.Pack(n)
	origin := document.LazyOrigin(s.About(strings.ToLower(Kind(prototype)), n.TextOf("name")), n.Line, func(origin document.Origin) {
		o.decodeObject(origin, packed.Unpack(), prototype)
	})
	return append(objects, o.decodeObject(origin, n, prototype))
}

func (o Options) decodeObject(origin document.Origin, n *document.Node, prototype proto.Message) document.Object {
	m, d := prototype.ProtoReflect().New(), decoder{origin}
	d.message(n, "", m)
	if name := n.Get("name"); n.Kind == document.Map && (name == nil || name.Kind == document.Scalar && name.Text == "") {
		d.Errorf(n.Line, "name is missing")
	}
	object := document.Object{Message: m.Interface(), Origin: d.Origin}
	if namespace, ok := object.Message.(*v1.Namespace); ok {
		unsetEmptyQuota(namespace, n)
	}
	if o.KeepStatus {
		keepStatus(object, n.Get("status"))
	} else {
		keepRevision(object, n.Get("status"))
		keepOperators(object, n.Get("status"))
	}
	return object
}

// unsetEmptyQuota makes `quota: {}` remove the quota. A message cannot tell that from an
// omitted one, which is kept. JSON output spells out every empty field, and so means nothing by it.
func unsetEmptyQuota(namespace *v1.Namespace, n *document.Node) {
	spelledOut := n.Get("unset") != nil && len(namespace.Unset) == 0
	if n.Get("quota") != nil && !spelledOut && len(namespace.Quota) == 0 && !slices.Contains(namespace.Unset, "quota") {
		namespace.Unset = append(namespace.Unset, "quota")
	}
}

// responseField returns the kind of object that a response holds under key, and
// whether it holds a list of them.
func responseField(key string) (prototype proto.Message, list bool) {
	singular, list := strings.CutSuffix(key, "s")
	for _, prototype := range prototypes {
		if strings.ToLower(Kind(prototype)) == singular {
			return prototype, list
		}
	}
	return nil, false
}

func responseKeys() []string {
	keys := slices.Clone(responseExtras)
	for _, prototype := range prototypes {
		keys = append(keys, strings.ToLower(Kind(prototype))+"s")
	}
	return keys
}

// isResponse tells a response from an object that lacks its kind, which may also
// have a field called node, nodes or namespace.
func isResponse(n *document.Node) bool {
	return n.Get("name") == nil && slices.ContainsFunc(n.Fields, func(f document.Field) bool {
		prototype, _ := responseField(f.Key)
		return f.Key == "revision" || prototype != nil && f.Value.Kind != document.Scalar
	})
}

func (o Options) decodeResponse(s document.Scope, n *document.Node) []document.Object {
	var objects []document.Object
	for _, f := range n.Fields {
		switch prototype, list := responseField(f.Key); {
		case slices.Contains(responseExtras, f.Key):
		case requestFlags[f.Key] != "":
			if v := f.Value; len(v.Fields) > 0 || v.Kind != document.Null && v.Text != "" && v.Text != "false" {
				s.Errorf(f.Line, "%s is not read from a file; remove it, and give %s", f.Key, requestFlags[f.Key])
			}
		case prototype == nil:
			s.Errorf(f.Line, "unknown field %.80q%s", f.Key, suggest.DidYouMean(f.Key, responseKeys()))
		case f.Value.Kind == document.Null:
		case !list:
			objects = o.appendObject(objects, s, f.Value, prototype)
		case s.Expect(f.Value, document.Path(f.Key), document.List, "a list"):
			for item := range s.Items(f.Value) {
				objects = o.appendObject(objects, s, item, prototype)
			}
		}
	}
	return objects
}

// fieldNamed accepts both spellings, as protobuf JSON does: maxSkew and max_skew.
func fieldNamed(m protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if field := m.Fields().ByJSONName(name); field != nil {
		return field
	}
	return m.Fields().ByName(protoreflect.Name(name))
}
