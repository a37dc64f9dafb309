package placement

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

// oneOfEachKind is in loading order.
const oneOfEachKind = `
	facts { put { id: 1 revision: 1 namespace { name: "team" labels { key: "tier" value: "gold" } } } }
	facts { put { id: 2 revision: 2 profile { name: "packed" strategy: PACK } } }
	facts { put { id: 3 revision: 3 node { name: "x" capacity { key: "cpu" value: "4" } } } }
	facts { put { id: 4 revision: 4 group { group { name: "x" replicas: 2 } deleting: true } } }
	facts { put { id: 5 revision: 5 pod {
		name: "p" node: "x" pin: "x" adopted: true group: "x" domain: "zone=a" basis: 2 set: 9
		replaces { id: 1 name: "old" } eviction { revision: 4 }
	} } }
	facts { put { id: 6 revision: 6 request { request_id: "r" fingerprint: 7 response: "answer" } } }
	facts { put { id: 7 revision: 7 control { paused: true } } }`

func recordsOfEachKind(t *testing.T) (records []*storagev1.Record) {
	var all storagev1.Transaction
	if err := prototext.Unmarshal([]byte(oneOfEachKind), &all); err != nil {
		t.Fatal(err)
	}
	for _, fact := range all.GetFacts() {
		records = append(records, fact.GetPut())
	}
	return records
}

func loaded(t *testing.T, records ...*storagev1.Record) *State {
	t.Helper()
	s := New()
	if err := s.Load(records...); err != nil {
		t.Fatal(err)
	}
	s.SetPosition(7, 7)
	return s
}

// If it changes, members of two versions take each other for diverged.
func TestTheDigestOfAStateNeverChanges(t *testing.T) {
	s := loaded(t, recordsOfEachKind(t)...)
	if got, want := s.Digest(), uint64(0xf0ff944dfe1d65b5); got != want {
		t.Errorf("got %#x, want %#x", got, want)
	}
	if !s.Freeze().Intact() {
		t.Error("hashed afresh, it is another")
	}
}

// The other kinds are hashed as whole messages, and these three field by field.
func TestEveryStoredFieldChangesTheDigest(t *testing.T) {
	base := recordsOfEachKind(t)[:4] // what a pod may refer to
	digestWith := func(r *storagev1.Record) uint64 { return loaded(t, append(base, r)...).Digest() }
	for _, record := range []*storagev1.Record{
		{Object: &storagev1.Record_Pod{Pod: &storagev1.Pod{}}},
		{Object: &storagev1.Record_Group{Group: &storagev1.Group{}}},
		{Object: &storagev1.Record_Request{Request: &storagev1.Request{}}},
	} {
		kind := record.ProtoReflect().WhichOneof(record.ProtoReflect().Descriptor().Oneofs().ByName("object"))
		seen := map[uint64]protoreflect.Name{digestWith(record): "nothing"}
		note := func(name protoreflect.Name, change func(*storagev1.Record)) {
			changed := proto.CloneOf(record)
			change(changed)
			got := digestWith(changed)
			if other, taken := seen[got]; taken {
				t.Errorf("a %s has one digest with %s set and with %s", kind.Name(), name, other)
			}
			seen[got] = name
		}
		note("id", func(r *storagev1.Record) { r.Id = 99 })
		note("revision", func(r *storagev1.Record) { r.Revision = 99 })
		for i, fields := 0, kind.Message().Fields(); i < fields.Len(); i++ {
			if field := fields.Get(i); field.Name() != "spec_index" { // which is only in the log
				note(field.Name(), func(r *storagev1.Record) { setSomehow(r.ProtoReflect().Mutable(kind).Message(), field) })
			}
		}
	}
}

func TestTheDigestDependsOnTheRecordsAndNotOnTheWayThere(t *testing.T) {
	records := recordsOfEachKind(t)
	s := loaded(t, records...)
	node := proto.CloneOf(records[2])
	node.GetNode().Cordoned = new(true)
	before := s.Digest()
	if _, err := s.Apply(&storagev1.Entry{Transactions: []*storagev1.Transaction{{Revision: 7, LastId: 7, Facts: []*storagev1.Fact{
		{Change: &storagev1.Fact_Put{Put: node}},
		{Change: &storagev1.Fact_Remove{Remove: &storagev1.Removal{Kind: storagev1.Kind_KIND_POD, Id: 5, Name: "p"}}},
	}}}}); err != nil {
		t.Fatal(err)
	}
	want := loaded(t, records[0], records[1], node, records[3], records[5], records[6]).Digest()
	if got := s.Digest(); got != want || got == before {
		t.Errorf("it went from %#x to %#x, and loaded afresh is %#x", before, got, want)
	}
}
