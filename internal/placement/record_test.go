package placement

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/internal/placement/model"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// These tests find the fields by reflection, so that a new one is covered unasked. Package
// engine has the counterpart for what the API shows.

// asStored returns the records that an entry puts, as the state file has them.
func asStored(entry *storagev1.Entry) (records []*storagev1.Record) {
	for _, fact := range entry.GetTransactions()[0].GetFacts() {
		r := proto.CloneOf(fact.GetPut())
		if p := r.GetPod(); p != nil || r.GetTask() != nil {
			if p == nil {
				p = r.GetTask().GetPod()
			}
			p.Spec, p.SpecIndex = entry.GetSpecs()[p.GetSpecIndex()], 0
		}
		records = append(records, r)
	}
	return records
}

// newReferents returns a cluster with a node and a group named x, for fields to refer to.
func newReferents(t *testing.T) *cluster {
	c := newCluster(t, "x")
	c.tx.PutGroup(*must(CompileGroup(&v1.Group{Name: "x"}, compileSpec(""))))
	return c
}

// setField gives a field of a Go struct another value than it has by default.
func setField(t *testing.T, field reflect.Value) {
	switch old := field.Interface().(type) {
	case *model.Spec:
		field.Set(reflect.ValueOf(compileSpec("priority: 1")))
	case proto.Message:
		m := old.ProtoReflect().New()
		proto.Merge(m.Interface(), old)
		fields := m.Descriptor().Fields()
		setSomehow(m, fields.Get(fields.Len()-1))
		field.Set(reflect.ValueOf(m.Interface()))
	case []*storagev1.Port:
		field.Set(reflect.ValueOf([]*storagev1.Port{{Name: "x", Number: 1}}))
	case []*v1.PodRef:
		field.Set(reflect.ValueOf([]*v1.PodRef{{Name: "x"}}))
	case []*storagev1.Version:
		field.Set(reflect.ValueOf([]*storagev1.Version{{Version: 1}}))
	case string:
		field.SetString("x")
	case bool:
		field.SetBool(!old)
	case int32, int64, uint32, uint64, v1.Task_State:
		field.Set(reflect.ValueOf(1).Convert(field.Type()))
	case map[string]string:
		field.Set(reflect.ValueOf(map[string]string{"k": "x"}))
	default:
		t.Fatalf("teach setField to set a %T", old)
	}
}

func TestNoFieldOfAnObjectIsDropped(t *testing.T) {
	expectFieldsKept(t, func() *Pod { return &Pod{PodRecord: PodRecord{Name: "p", Spec: compileSpec("")}} },
		func(tx *Tx, p *Pod) { tx.PutPod(*p) }, func(s *State, p *Pod) *Pod { return s.Pod(p.Namespace, p.Name) })
	expectFieldsKept(t, func() *Group { return must(CompileGroup(&v1.Group{Name: "g"}, compileSpec(""))) },
		func(tx *Tx, g *Group) { tx.PutGroup(*g) }, func(s *State, g *Group) *Group { return s.Group(g.Namespace, g.Name) },
		"Namespace", "Name", "Overrides", "MaxUnavailable", "MaxSurge")
	// No task could be loaded without its node, nor pass Check without its pod unless it is outgoing.
	expectFieldsKept(t, func() *Task {
		return &Task{TaskRecord: TaskRecord{Name: "p", Node: "x", Spec: compileSpec(""), State: v1.Task_STATE_FAILED, Outgoing: true, Stop: true}}
	},
		func(tx *Tx, t *Task) { tx.PutTask(*t) }, func(s *State, t *Task) *Task { return s.Tasks.version(t) }, "Node", "Outgoing")
	expectFieldsKept(t, func() *Node { return must(CompileNode(&v1.Node{Name: "n"})) },
		func(tx *Tx, n *Node) { tx.PutNode(*n) }, func(s *State, n *Node) *Node { return s.Node(n.Name()) })
}

// expectFieldsKept sets each exported field in turn, apart from the stamp and those that
// compiling derives, and looks for it wherever the object goes.
func expectFieldsKept[T any](t *testing.T, plain func() *T, put func(*Tx, *T), get func(*State, *T) *T, derived ...string) {
	commit := func(t *testing.T, object *T) (*State, *storagev1.Entry) {
		c := newReferents(t)
		put(c.tx, object)
		return c.State, c.commit()
	}
	unchanged, _ := commit(t, plain())
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if !field.IsExported() || field.Anonymous || slices.Contains(append(derived, "ID", "Revision", "ApplySet"), field.Name) {
			continue
		}
		t.Run(fmt.Sprint(reflect.TypeFor[T]().Name(), ".", field.Name), func(t *testing.T) {
			object := plain()
			valueIn := func(object *T) reflect.Value { return reflect.ValueOf(object).Elem().FieldByIndex(field.Index) }
			setField(t, valueIn(object))
			applied, entry := commit(t, object)
			for way, s := range map[string]*State{
				"facts and Apply": applied, "Load": loaded(t, asStored(entry)...), "Freeze and Thaw": applied.Freeze().Thaw(),
			} {
				if got := get(s, object); got == nil {
					t.Errorf("after %s the object is gone", way)
				} else if diff := cmp.Diff(valueIn(object).Interface(), valueIn(got).Interface(), protocmp.Transform(), cmp.Comparer((*model.Spec).Identical)); diff != "" {
					t.Errorf("%s changed it; see record.go (-want +got):\n%s", way, diff)
				}
			}
			if applied.Digest() == unchanged.Digest() {
				t.Error("it is not in the digest; see record.go")
			}
		})
	}
}

func TestNoFieldOfARecordIsDropped(t *testing.T) {
	pod := &storagev1.Record{Object: &storagev1.Record_Pod{Pod: &storagev1.Pod{}}}
	group := &storagev1.Record{Object: &storagev1.Record_Group{Group: &storagev1.Group{Group: &v1.Group{}}}}
	node := &storagev1.Record{Object: &storagev1.Record_Node{Node: &v1.Node{}}}
	for _, plain := range []*storagev1.Record{pod, group, node} {
		kind := plain.ProtoReflect().WhichOneof(plain.ProtoReflect().Descriptor().Oneofs().ByName("object"))
		for i, fields := 0, kind.Message().Fields(); i < fields.Len(); i++ {
			field := fields.Get(i)
			if field.Name() == "spec_index" { // which is only in the log
				continue
			}
			t.Run(string(field.FullName()), func(t *testing.T) {
				want := proto.CloneOf(plain)
				setSomehow(want.ProtoReflect().Mutable(kind).Message(), field)
				if diff := cmp.Diff(want, storedAgain(t, want), protocmp.Transform()); diff != "" {
					t.Errorf("loaded and stored again, it differs; see record.go (-want +got):\n%s", diff)
				}
			})
		}
	}
}

// storedAgain loads a record, and returns the one that a transaction makes of the object.
func storedAgain(t *testing.T, r *storagev1.Record) *storagev1.Record {
	s := New()
	if p := r.GetPod(); p != nil {
		s = newReferents(t).State
	}
	change := must(s.decodeRecord(r, func(p *storagev1.Pod) (*model.Spec, error) { return s.indexer.templates.decodeSpec(p.GetSpec()) }))
	var entry entryBuilder
	entry.add(&storagev1.Transaction{}, []Change{change}, false)
	return asStored(entry.finish(0))[0]
}

// setSomehow gives a field of a message a value that the state accepts.
func setSomehow(m protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch kind := field.Kind(); {
	case field.IsMap():
		m.Mutable(field).Map().Set(protoreflect.ValueOfString("k").MapKey(), protoreflect.ValueOfString("1"))
	case field.IsList():
		list := m.Mutable(field).List()
		list.Append(list.NewElement())
	case kind == protoreflect.MessageKind:
		inner := m.Mutable(field).Message()
		setSomehow(inner, inner.Descriptor().Fields().Get(0))
	case kind == protoreflect.StringKind:
		m.Set(field, protoreflect.ValueOfString("x"))
	case kind == protoreflect.BytesKind:
		m.Set(field, protoreflect.ValueOfBytes([]byte(compileSpec("priority: 1").Encoded())))
	case kind == protoreflect.BoolKind:
		m.Set(field, protoreflect.ValueOfBool(true))
	case kind == protoreflect.EnumKind:
		m.Set(field, protoreflect.ValueOfEnum(1))
	default: // a number of some width
		m.Set(field, protoreflect.ValueOf(reflect.ValueOf(1).Convert(reflect.TypeOf(field.Default().Interface())).Interface()))
	}
}
