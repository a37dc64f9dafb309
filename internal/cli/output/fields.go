package output

import (
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A fieldEncoder encodes many messages of one type as the JSON and YAML libraries do, byte for byte.
//
// The libraries take far longer over a pod than fetching it does, and a pod is mostly like the one
// before it. So a field with the same value as last time gets the same text, and only a new value
// goes to the library. What is new in every pod, such as its name and uid, is written directly if
// it is so simple that there is no doubt about its spelling.
type fieldEncoder struct {
	format Format
	// indent is that of the line on which the message starts in JSON, and that of its fields in YAML.
	indent string
	fields []field
}

// A field's texts start with a line break, and end without one.
type field struct {
	descriptor protoreflect.FieldDescriptor
	// key is the text up to the colon, and unset the whole text when there is no value.
	key, unset string
	// inner is set for a message that differs from pod to pod, but only in part.
	inner *fieldEncoder

	last     protoreflect.Value
	lastText []byte
}

func newFieldEncoder(format Format, empty protoreflect.Message, indent string) *fieldEncoder {
	e := &fieldEncoder{format: format, indent: indent}
	for i, descriptors := 0, empty.Descriptor().Fields(); i < descriptors.Len(); i++ {
		d := descriptors.Get(i)
		f := field{descriptor: d, key: "\n" + indent + d.JSONName() + ":"}
		if format == JSON {
			f.key = "\n" + indent + `  "` + d.JSONName() + `":`
			f.unset, _ = e.byLibrary(empty, d) // only a value can be invalid
		}
		if d.Message() != nil && !d.IsList() && !d.IsMap() {
			switch m := empty.Get(d).Message(); m.Interface().(type) {
			case *v1.PodStatus, *v1.QueueStatus:
				f.inner = newFieldEncoder(format, m, indent+"  ")
			}
		}
		e.fields = append(e.fields, f)
	}
	return e
}

// appendMessage appends the fields of m, in braces if it is JSON.
func (e *fieldEncoder) appendMessage(to []byte, m protoreflect.Message) ([]byte, error) {
	if e.format == JSON {
		to = append(to, '{')
	}
	start := len(to)
	for i := range e.fields {
		f := &e.fields[i]
		set := m.Has(f.descriptor)
		if e.format == JSON && len(to) > start && (set || f.unset != "") {
			to = append(to, ',')
		}
		if !set {
			to = append(to, f.unset...)
			continue
		}
		if err := e.update(f, m); err != nil {
			return nil, err
		}
		to = append(to, f.lastText...)
	}
	if e.format == JSON {
		to = append(append(append(to, '\n'), e.indent...), '}')
	}
	return to, nil
}

// update makes the field's last text that of its value in m.
func (e *fieldEncoder) update(f *field, m protoreflect.Message) (err error) {
	value := m.Get(f.descriptor)
	if f.inner != nil {
		if f.lastText = append(f.lastText[:0], f.key...); e.format == JSON {
			f.lastText = append(f.lastText, ' ')
		}
		f.lastText, err = f.inner.appendMessage(f.lastText, value.Message())
		if len(f.lastText) == len(f.key) { // only in YAML, since JSON spells out empty fields
			f.lastText = append(f.lastText, " {}"...)
		}
		return err
	}
	if f.repeats(value) {
		return nil
	}
	f.last, f.lastText = value, f.lastText[:0]
	if word, quote := e.simple(f.descriptor, value); word != "" {
		for _, part := range [...]string{f.key, " ", quote, word, quote} {
			f.lastText = append(f.lastText, part...)
		}
		return nil
	}
	alone := m.New()
	alone.Set(f.descriptor, value)
	text, err := e.byLibrary(alone, f.descriptor)
	f.lastText = append(f.lastText, text...)
	return err
}

func (f *field) repeats(value protoreflect.Value) bool {
	if last, ok := f.last.Interface().(protoreflect.Message); ok {
		return proto.Equal(last.Interface(), value.Message().Interface()) // at once, for a spec that pods share
	}
	return value.Equal(f.last)
}

// simple spells a value that needs no escapes, and returns the quote to put around it, if any. For other values it returns no word.
func (e *fieldEncoder) simple(d protoreflect.FieldDescriptor, value protoreflect.Value) (word, quote string) {
	switch {
	case d.IsList() || d.IsMap():
	case d.Kind() == protoreflect.Int32Kind:
		return strconv.FormatInt(value.Int(), 10), ""
	case d.Kind() == protoreflect.Uint64Kind:
		return strconv.FormatUint(value.Uint(), 10), `"`
	case d.Kind() == protoreflect.MessageKind:
		if t, ok := value.Message().Interface().(*timestamppb.Timestamp); ok && t.IsValid() && t.Nanos == 0 {
			return t.AsTime().Format(time.RFC3339), `"`
		}
	case d.Kind() == protoreflect.StringKind:
		switch text := value.String(); {
		case isNumber(text), isName(text) && e.format == JSON:
			return text, `"`
		case isName(text):
			return text, ""
		}
	}
	return "", ""
}

func isNumber(text string) bool {
	return len(text) <= len("18446744073709551615") && text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isDigit(r) })
}

// isName reports whether text is like web-0, which YAML cannot take for a number or for a word such as null.
func isName(text string) bool {
	odd := func(r rune) bool { return !isLetter(r) && !isDigit(r) && r != '-' && r != '.' && r != '_' }
	mayBeKeyword := len(text) <= len("false") && !strings.ContainsFunc(text, func(r rune) bool { return !isLetter(r) })
	return !mayBeKeyword && isLetter(rune(text[0])) && !strings.ContainsFunc(text, odd)
}

func isDigit(r rune) bool  { return '0' <= r && r <= '9' }
func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

// byLibrary returns the text of a field, from a message in which no other is set.
func (e *fieldEncoder) byLibrary(m protoreflect.Message, d protoreflect.FieldDescriptor) (string, error) {
	if e.format == YAML {
		text, err := asYAML(m.Interface())
		return indentLines("\n"+strings.TrimSuffix(text, "\n"), e.indent), err
	}
	const beforeKey = "\n  \""
	text, err := indentedJSON(m.Interface())
	key := beforeKey + d.JSONName() + `":`
	_, value, shown := strings.Cut(strings.TrimSuffix(text, "\n}"), key)
	if !shown {
		return "", err
	}
	value, _, _ = strings.Cut(value, ","+beforeKey)
	return indentLines(key+value, e.indent), nil
}
