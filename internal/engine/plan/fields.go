package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// settings is what a diff shows of one object.
type settings struct {
	object   proto.Message
	applySet string
	// podNodes is a sticky group's memory of where its pods' data is.
	podNodes map[string]string
}

// A leaf is a field that is compared as a whole.
type leaf struct{ path, value string }

// differingFields compares two versions of an object. before may be nil.
func differingFields(before, after *settings) (fields []*v1.FieldDiff) {
	was, is := before.leaves(), after.leaves()
	remains := make(map[string]string, len(is))
	for _, l := range is {
		remains[l.path] = l.value
	}
	// Both are in one order, so the fields that only one has are merged in where they belong.
	for len(was)+len(is) > 0 {
		var kept bool
		if len(was) > 0 {
			_, kept = remains[was[0].path]
		}
		switch {
		case len(was) > 0 && !kept:
			fields, was = append(fields, &v1.FieldDiff{Field: was[0].path, Before: &was[0].value}), was[1:]
		case len(was) == 0 || was[0].path != is[0].path:
			fields, is = append(fields, &v1.FieldDiff{Field: is[0].path, After: &is[0].value}), is[1:]
		default:
			if was[0].value != is[0].value {
				fields = append(fields, &v1.FieldDiff{Field: is[0].path, Before: &was[0].value, After: &is[0].value})
			}
			was, is = was[1:], is[1:]
		}
	}
	return fields
}

func (s *settings) leaves() (all []leaf) {
	if s == nil {
		return nil
	}
	all = slices.DeleteFunc(appendFields(nil, "", s.object.ProtoReflect()), func(l leaf) bool {
		return l.path == "namespace" || l.path == "name" || l.path == "spec" // an empty one, which means the same as none
	})
	for _, pod := range slices.Sorted(maps.Keys(s.podNodes)) {
		all = append(all, leaf{fmt.Sprintf("pods[%q].own.nodes", pod), s.podNodes[pod]})
	}
	if s.applySet != "" {
		all = append(all, leaf{"status.applySet", s.applySet})
	}
	return all
}

func appendFields(all []leaf, prefix string, m protoreflect.Message) []leaf {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		f := fields.Get(i)
		if !m.Has(f) {
			continue
		}
		switch path, value := prefix+f.JSONName(), m.Get(f); {
		case f.IsMap():
			var keys []protoreflect.MapKey
			for key := range value.Map().Range {
				keys = append(keys, key)
			}
			slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return cmp.Compare(a.String(), b.String()) })
			for _, key := range keys {
				all = appendValue(all, fmt.Sprintf("%s[%q]", path, key.String()), f.MapValue(), value.Map().Get(key))
			}
		case f.IsList() && f.Message() != nil:
			for j := range value.List().Len() {
				all = appendValue(all, fmt.Sprintf("%s[%d]", path, j), f, value.List().Get(j))
			}
		case f.IsList():
			words := make([]string, value.List().Len())
			for j := range words {
				words[j] = strconv.Quote(value.List().Get(j).String())
			}
			all = append(all, leaf{path, "[" + strings.Join(words, ", ") + "]"})
		default:
			all = appendValue(all, path, f, value)
		}
	}
	return all
}

func appendValue(all []leaf, path string, f protoreflect.FieldDescriptor, value protoreflect.Value) []leaf {
	switch {
	case f.Enum() != nil:
		return append(all, leaf{path, string(f.Enum().Values().ByNumber(value.Enum()).Name())})
	case f.Message() == nil:
		return append(all, leaf{path, value.String()})
	}
	if d, ok := value.Message().Interface().(*durationpb.Duration); ok {
		return append(all, leaf{path, d.AsDuration().String()})
	}
	if more := appendFields(all, path+".", value.Message()); len(more) > len(all) {
		return more
	}
	return append(all, leaf{path, "{}"}) // which is not the same as none, as in each: {}
}
