package main

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A schema is the part of JSON Schema that the API needs.
type schema struct {
	Ref         string   `json:"$ref,omitempty"`
	Type        string   `json:"type,omitempty"`
	Format      string   `json:"format,omitempty"`
	Encoding    string   `json:"contentEncoding,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	Description string   `json:"description,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Items       *schema  `json:"items,omitempty"`
	Properties  schemas  `json:"properties,omitzero"`
	Values      *schema  `json:"additionalProperties,omitempty"`
	Required    []string `json:"required,omitempty"`
	Least       int      `json:"minProperties,omitempty"`
	Most        int      `json:"maxProperties,omitempty"`
}

type schemas map[string]*schema

func ref(name string) *schema { return &schema{Ref: "#/components/schemas/" + name} }

// nameOf keeps the package, so that no message can take the name of a schema that only HTTP has.
func nameOf(d protoreflect.Descriptor) string {
	return strings.TrimPrefix(string(d.FullName()), "schedd.")
}

// message adds a message with all that it uses, and returns a reference to it.
func (all schemas) message(m *protogen.Message) *schema {
	switch m.Desc.FullName() {
	case "google.protobuf.Duration":
		return &schema{Type: "string", Pattern: `^-?[0-9]+(\.[0-9]{1,9})?s$`}
	case "google.protobuf.Timestamp":
		return &schema{Type: "string", Format: "date-time"}
	}
	name := nameOf(m.Desc)
	if all[name] == nil {
		all[name] = &schema{Type: "object", Description: prose(m.Comments), Properties: schemas{}}
		for _, field := range m.Fields {
			all[name].Properties[field.Desc.JSONName()] = all.field(field)
		}
	}
	return ref(name)
}

func (all schemas) field(f *protogen.Field) (s *schema) {
	switch {
	case f.Desc.IsMap():
		s = &schema{Type: "object", Values: all.value(f.Message.Fields[1])}
	case f.Desc.IsList():
		s = &schema{Type: "array", Items: all.value(f)}
	default:
		s = all.value(f)
	}
	if s.Description = prose(f.Comments); f.Oneof != nil && !f.Oneof.Desc.IsSynthetic() {
		var names []string
		for _, choice := range f.Oneof.Fields {
			names = append(names, "`"+choice.Desc.JSONName()+"`")
		}
		s.Description += " At most one of " + strings.Join(names, ", ") + " is set."
	}
	return s
}

func (all schemas) value(f *protogen.Field) *schema {
	switch kind := f.Desc.Kind(); kind {
	case protoreflect.MessageKind:
		return all.message(f.Message)
	case protoreflect.EnumKind:
		return all.enum(f.Enum)
	case protoreflect.StringKind:
		return &schema{Type: "string"}
	case protoreflect.BytesKind:
		return &schema{Type: "string", Encoding: "base64"}
	case protoreflect.BoolKind:
		return &schema{Type: "boolean"}
	case protoreflect.DoubleKind:
		return &schema{Type: "number", Format: "double"}
	case protoreflect.Int32Kind, protoreflect.Uint32Kind:
		return &schema{Type: "integer", Format: kind.String()}
	case protoreflect.Int64Kind, protoreflect.Uint64Kind:
		return &schema{Type: "string", Format: kind.String()}
	default:
		panic(fmt.Sprintf("%s: say here how JSON spells a %v", f.Desc.FullName(), kind))
	}
}

func (all schemas) enum(e *protogen.Enum) *schema {
	s := &schema{Type: "string", Description: prose(e.Comments) + "\n"}
	for _, value := range e.Values {
		s.Enum = append(s.Enum, string(value.Desc.Name()))
		s.Description += fmt.Sprintf("\n- `%s`: %s", value.Desc.Name(), prose(value.Comments))
	}
	all[nameOf(e.Desc)] = s
	return ref(nameOf(e.Desc))
}

// line adds the schema of each line of a method's stream.
func (all schemas) line(method *protogen.Method) *schema {
	name := method.GoName + "Line"
	all[name] = &schema{Type: "object", Least: 1, Most: 1, Properties: schemas{
		"result": all.message(method.Output),
		"end":    {Type: "object", Description: "The stream is complete.", Properties: schemas{}},
		"error":  ref("Error"),
	}}
	return ref(name)
}

// addFailure adds what server/internal/httperror sends. The reason is no enum, as later versions may add some.
func (all schemas) addFailure(reasons *protogen.Enum) {
	var names []string
	for _, value := range reasons.Values[1:] {
		names = append(names, strings.TrimPrefix(string(value.Desc.Name()), "ERROR_REASON_"))
	}
	all["Failure"] = &schema{Type: "object", Required: []string{"error"}, Properties: schemas{"error": ref("Error")}}
	all["Error"] = &schema{Type: "object", Required: []string{"reason", "message"}, Properties: schemas{
		"reason": {Type: "string", Description: "What programs branch on: " + strings.Join(names, ", ") +
			". A failure with none of these has the name of its gRPC code, such as DEADLINE_EXCEEDED."},
		"message": {Type: "string", Description: "For people."},
		"fields":  {Type: "array", Description: "The fields of the request that are at fault.", Items: ref("FieldViolation")},
		"resync":  {Type: "boolean", Description: "What this watch has sent may be wrong. Watch again from revision 0."},
	}}
	all["FieldViolation"] = &schema{Type: "object", Required: []string{"field", "description"}, Properties: schemas{
		"field":       {Type: "string", Description: "A path such as `pods[2].spec.limits[0].max`."},
		"description": {Type: "string", Description: "What is wrong with it."},
	}}
}
