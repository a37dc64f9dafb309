package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/suggest"
)

// maxViolations is how many faults of a request are looked for.
const maxViolations = 10

// textual are the messages that JSON spells as strings, with what each must be.
var textual = map[protoreflect.FullName]string{
	"google.protobuf.Duration":  `a string of seconds, such as "300s" or "0.5s"`,
	"google.protobuf.Timestamp": `a time in RFC 3339, such as "2030-01-02T15:04:05Z"`,
}

// survey goes through valid JSON beside the type of its message, and builds nothing. It counts
// the parts as admission defines them, and names the fields that are unknown, repeated or of the
// wrong shape. With values, which is slow, it also names repeated keys of maps, and values that do not decode.
//
// No request's type contains itself, so the depth is bounded.
func survey(text []byte, message protoreflect.MessageDescriptor, values bool) (parts int, err error) {
	s := &surveyor{in: json.NewDecoder(bytes.NewReader(text)), values: values}
	s.in.UseNumber()
	if first, _ := s.in.Token(); first != json.Delim('{') {
		return 0, apierror.New(invalid, "the body must be a JSON object; %s", listFields(message))
	}
	if s.fields(message); len(s.violations) > 0 {
		return 0, apierror.Fields(invalid, s.violations...)
	}
	return s.parts, nil
}

// A surveyor ignores the errors of its decoder, since the text is valid.
type surveyor struct {
	in         *json.Decoder
	values     bool
	path       []step
	raw        json.RawMessage
	parts      int
	violations []apierror.Violation
	stopped    bool
}

// A step leads to a field of a message, a key of a map, or else an index of a list.
type step struct {
	field, key *string
	index      int
}

func (s *surveyor) more() bool { return !s.stopped && s.in.More() }

func (s *surveyor) at(next step, visit func()) {
	s.path = append(s.path, next)
	visit()
	s.path = s.path[:len(s.path)-1]
}

func (s *surveyor) fail(format string, args ...any) {
	var path strings.Builder
	for _, step := range s.path {
		switch {
		case step.field != nil:
			path.WriteString("." + excerpt(*step.field))
		case step.key != nil:
			fmt.Fprintf(&path, "[%q]", excerpt(*step.key))
		default:
			fmt.Fprintf(&path, "[%d]", step.index)
		}
	}
	s.violations = append(s.violations, apierror.Violation{Field: strings.TrimPrefix(path.String(), "."), Description: fmt.Sprintf(format, args...)})
	s.stopped = s.stopped || len(s.violations) == maxViolations
}

func (s *surveyor) key() *string {
	token, _ := s.in.Token()
	key, _ := token.(string)
	return &key
}

// open reports whether an object or list begins. A field may be null instead, but an item may not.
func (s *surveyor) open(want json.Delim, nullable bool) bool {
	token, _ := s.in.Token()
	if token == want || token == nil && nullable {
		return token == want
	}
	_, s.stopped = token.(json.Delim) // the decoder is now within something else
	s.fail("must be %s", map[json.Delim]string{'{': "an object, in { }", '[': "a list, in [ ]"}[want])
	return false
}

func (s *surveyor) close() { _, _ = s.in.Token() }

// fields reads the rest of an object that has been opened.
func (s *surveyor) fields(message protoreflect.MessageDescriptor) {
	var seen big.Int // a bit for each field
	for s.more() {
		name := s.key()
		field := fieldNamed(message, *name)
		s.at(step{field: name}, func() {
			switch {
			case field == nil:
				s.fail("unknown field%s", cmp.Or(belongsUnder(message, *name), suggest.DidYouMean(*name, fieldNames(message)), "; "+listFields(message)))
				_ = s.in.Decode(&s.raw)
			case seen.Bit(field.Index()) == 1:
				s.fail("is given twice")
				_ = s.in.Decode(&s.raw)
			default:
				seen.SetBit(&seen, field.Index(), 1)
				s.field(field)
			}
		})
	}
	s.close()
}

func (s *surveyor) field(field protoreflect.FieldDescriptor) {
	switch {
	case field.IsMap():
		if s.open('{', true) {
			s.entries(field.MapValue())
		}
	case field.IsList():
		if s.open('[', true) {
			for i := 0; s.more(); i++ {
				if field.Message() == nil {
					s.parts++
				}
				s.at(step{index: i}, func() { s.value(field, false) })
			}
			s.close()
		}
	default:
		s.value(field, true)
	}
}

// entries reads the rest of a map that has been opened.
func (s *surveyor) entries(value protoreflect.FieldDescriptor) {
	seen := map[string]bool{}
	for s.more() {
		s.parts++
		key := s.key()
		s.at(step{key: key}, func() {
			if seen[*key] {
				s.fail("is given twice")
				_ = s.in.Decode(&s.raw)
				return
			}
			if s.values { // only then has the caller been charged for the memory
				seen[*key] = true
			}
			s.value(value, false)
		})
	}
	s.close()
}

// value reads a field that is singular, or one item of a list or map.
func (s *surveyor) value(field protoreflect.FieldDescriptor, nullable bool) {
	if message := field.Message(); message != nil {
		if s.parts++; textual[message.FullName()] == "" {
			if s.open('{', nullable) {
				s.fields(message)
			}
			return
		}
	}
	_ = s.in.Decode(&s.raw)
	if s.values && (!decodes(field, s.raw) || !nullable && string(s.raw) == "null") {
		s.fail("must be %s, not %s", wanted(field, s.raw), excerpt(string(s.raw)))
	}
}

// decodes asks the library about one value, in a message that has nothing else.
func decodes(field protoreflect.FieldDescriptor, value json.RawMessage) bool {
	if field.Kind() == protoreflect.StringKind && value[0] == '"' && !bytes.Contains(value, []byte(`\u`)) {
		return true // most values are such, and asking takes microseconds
	}
	format := `{%q:%s}`
	if field.IsList() {
		format = `{%q:[%s]}`
	}
	return protojson.Unmarshal(fmt.Appendf(nil, format, field.JSONName(), value), dynamicpb.NewMessage(field.ContainingMessage())) == nil
}

func wanted(field protoreflect.FieldDescriptor, got json.RawMessage) string {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return textual[field.Message().FullName()]
	case protoreflect.EnumKind:
		var names []string
		for i := range field.Enum().Values().Len() {
			names = append(names, strconv.Quote(string(field.Enum().Values().Get(i).Name())))
		}
		return "one of " + strings.Join(names, ", ")
	case protoreflect.StringKind:
		if bytes.ContainsAny(got[:1], `{["n`) {
			return "a string of Unicode text"
		}
		return fmt.Sprintf("a string, as in %q", excerpt(string(got)))
	case protoreflect.BytesKind:
		return "a string in base64"
	case protoreflect.BoolKind:
		return "true or false"
	case protoreflect.DoubleKind, protoreflect.FloatKind:
		return "a number"
	default:
		return "a whole number that fits " + field.Kind().String()
	}
}

func fieldNamed(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	return cmp.Or(message.Fields().ByJSONName(name), message.Fields().ByTextName(name))
}

// belongsUnder is the hint for a field that was put one level too high, or "". A status is
// no place to send anybody, since it is the server's to fill in.
func belongsUnder(message protoreflect.MessageDescriptor, name string) string {
	var homes []string
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		child := field.Message()
		if child == nil || field.Cardinality() == protoreflect.Repeated || field.Name() == "status" || textual[child.FullName()] != "" {
			continue
		}
		if fieldNamed(child, name) != nil {
			homes = append(homes, field.JSONName())
		}
	}
	if len(homes) == 0 {
		return ""
	}
	return "; it belongs under " + strings.Join(homes, " or ")
}

func listFields(message protoreflect.MessageDescriptor) string {
	return fmt.Sprintf("%s has %s", message.Name(), cmp.Or(strings.Join(fieldNames(message), ", "), "no fields"))
}

func fieldNames(message protoreflect.MessageDescriptor) []string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = message.Fields().Get(i).JSONName()
	}
	return names
}
