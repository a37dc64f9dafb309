package output

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/manifest"
	"github.com/schedd-project/schedd/internal/shallow"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// awkwardTexts are on either side of every rule by which JSON or YAML spells a string.
var awkwardTexts = []string{
	"", "web-0", "a", "n1", "e1", "A_b.c", "longword", "y", "No", "null", "FALSE", "falser", "NaN", "~", ".inf", "<<", "=",
	"0", "7", "089", "18446744073709551615", "99999999999999999999", strings.Repeat("9", 400), "1e3", "0x1f", "1_000", "1.10", "1:30",
	"2026-01-02", "10.0.0.1", "9a", "-a", "a:", "a:b", "a: b", "a #b", "me@there", " a", "a ", "[a]", "{{a}}", `"a",`, "'", `\`, "<&>",
	"two\nlines", "whole\n\n  lines\n", "a\n \nb\n", "\n", "\t", "\x1b[2J", "\x7f", "\u0085", "\u202e", "\u2028", "é日本", ",\n  \"name\": 1\n}",
	strings.Repeat("many words ", 30),
}

// change sets or clears some fields of m, at any depth. It changes nothing that m shares with another message.
func change(r *rand.Rand, m protoreflect.Message, share float64) {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		switch f := fields.Get(i); {
		case r.Float64() > share:
		case r.IntN(4) == 0:
			m.Clear(f)
		case f.IsMap():
			value := m.NewField(f)
			for range r.IntN(3) {
				value.Map().Set(randomValue(r, f.MapKey(), value.Map().NewValue()).MapKey(), randomValue(r, f.MapValue(), value.Map().NewValue()))
			}
			m.Set(f, value)
		case f.IsList():
			value := m.NewField(f)
			for range r.IntN(3) {
				value.List().Append(randomValue(r, f, value.List().NewElement()))
			}
			m.Set(f, value)
		case f.Message() != nil:
			m.Set(f, randomValue(r, f, protoreflect.ValueOfMessage(shallow.Copy(m.Get(f).Message().Interface()).ProtoReflect())))
		default:
			m.Set(f, randomValue(r, f, m.NewField(f)))
		}
	}
}

// randomValue changes start if that is a message.
func randomValue(r *rand.Rand, f protoreflect.FieldDescriptor, start protoreflect.Value) protoreflect.Value {
	switch f.Kind() {
	case protoreflect.MessageKind:
		change(r, start.Message(), r.Float64()/2)
		return start
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(awkwardTexts[r.IntN(len(awkwardTexts))])
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(r.IntN(2) == 0)
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(r.IntN(4)))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(r.Int32N(3))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(r.Int64N(3) << 29)
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOfUint64(r.Uint64() >> r.IntN(65))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOfFloat64(r.Float64())
	}
	return start
}

// printedWhole is what the libraries make of a response.
func printedWhole(t *testing.T, format Format, response proto.Message) string {
	t.Helper()
	var text strings.Builder
	p := New(&text, nil)
	p.Format = format
	var err error
	if _, ofTasks := response.(*v1.ListTasksResponse); format == JSON || ofTasks {
		err = p.Print(response, nil)
	} else if objects := object.Listed(response); len(objects) > 0 {
		p.Linef("---")
		err = manifest.WriteYAML(p, object.Messages(objects)...)
	}
	if flushErr := p.Flush(); err != nil || flushErr != nil {
		t.Fatal(err, flushErr)
	}
	return text.String()
}

// checkList prints objects in pages of random sizes, some of them empty. Empty is a response without objects.
func checkList(t *testing.T, r *rand.Rand, empty proto.Message, objects []proto.Message) {
	t.Helper()
	with := func(objects []proto.Message) proto.Message {
		response := proto.Clone(empty)
		list := response.ProtoReflect().Mutable(object.ListField(response)).List()
		for _, o := range objects {
			list.Append(protoreflect.ValueOfMessage(o.ProtoReflect()))
		}
		return response
	}
	for _, format := range []Format{JSON, YAML} {
		var got strings.Builder
		p := New(&got, nil)
		p.Format = format
		list := p.NewList()
		for rest, first := objects, true; first || len(rest) > 0; first = false {
			n := min(r.IntN(20), len(rest))
			if err := list.Add(with(rest[:n])); err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		if err := list.Print(); err != nil || p.Flush() != nil {
			t.Fatal(err)
		}
		if want := printedWhole(t, format, with(objects)); got.String() != want {
			t.Errorf("%d objects of a %T as %s:\n%s", len(objects), empty, format, cmp.Diff(want, got.String()))
		}
	}
}

func TestPagesPrintAsTheWholeResponseWould(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for empty, n := range map[proto.Message]int{
		&v1.ListPodsResponse{Revision: 7}: 400, &v1.ListTasksResponse{Revision: 7}: 40, &v1.ListNodesResponse{Revision: 7}: 40,
		&v1.ListGroupsResponse{Revision: 7}: 40, &v1.ListProfilesResponse{Revision: 7}: 40, &v1.ListNamespacesResponse{Revision: 7}: 40,
	} {
		r := rand.New(rand.NewPCG(1, uint64(n)))
		// Each object is like the one before it, as replicas are.
		last := empty.ProtoReflect().NewField(object.ListField(empty)).List().NewElement().Message().Interface()
		var objects []proto.Message
		for range n {
			objects, last = append(objects, last), shallow.Copy(last)
			change(r, last.ProtoReflect(), 0.4)
		}
		for _, some := range [][]proto.Message{nil, objects[:1], objects} {
			checkList(t, r, empty, some)
		}
	}

	var pods []proto.Message
	for _, text := range awkwardTexts {
		pods = append(pods, &v1.Pod{Name: text, Status: &v1.PodStatus{Reason: text, Queue: &v1.QueueStatus{Position: -1, HeldNodes: []string{text}}}})
	}
	checkList(t, r, &v1.ListPodsResponse{}, pods)
}
