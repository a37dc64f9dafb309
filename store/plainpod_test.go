package store

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
)

func TestPlainPodsAgreeWithProtobuf(t *testing.T) {
	var (
		plain plainPods
		room  storedPod
	)
	for _, c := range []struct {
		pod   *storagev1.Pod
		plain bool
	}{
		{&storagev1.Pod{Namespace: "a", Name: "p", Spec: []byte("one"), Node: "n", Group: "g"}, true},
		{&storagev1.Pod{Namespace: "a", Name: "q", Spec: []byte("one"), Node: "m", Group: "g"}, true},
		{&storagev1.Pod{Namespace: "b", Name: "p", Spec: []byte("two"), Group: "h"}, true},
		{&storagev1.Pod{Name: "bare"}, true},
		{&storagev1.Pod{Name: "p", Node: "n", Generation: 3, Created: 1_800_000_000, Placed: 1_800_000_001}, true},
		{&storagev1.Pod{Name: "p", Generation: 2, Restarted: true}, false},
		{&storagev1.Pod{Name: "p", Move: &storagev1.Move{}}, false},
		{&storagev1.Pod{Name: "p", Pin: "n"}, false},
		{&storagev1.Pod{Name: "p", Basis: 3}, false},
		{&storagev1.Pod{Name: "p", Eviction: &storagev1.Eviction{Revision: 1}}, false},
	} {
		wire, err := proto.Marshal(&storagev1.Record{Id: 300, Revision: 7, Object: &storagev1.Record_Pod{Pod: c.pod}})
		must(t, err)
		if got := plain.decode(wire, room.emptied()); got != c.plain {
			t.Errorf("%v is plain: %t, want %t", c.pod, got, c.plain)
		}
		for end := range len(wire) + 1 {
			got, want := room.emptied(), &storagev1.Record{}
			if plain.decode(wire[:end], got) && (proto.Unmarshal(wire[:end], want) != nil || !proto.Equal(got, want)) {
				t.Errorf("%q gives %v, want %v", wire[:end], got, want)
			}
		}
	}
}

func TestAPlainPodWhoseTextIsNotUTF8IsRefused(t *testing.T) {
	pod := &storagev1.Pod{Namespace: "space", Name: "name", Spec: []byte("\xff"), Node: "node", Group: "group"}
	wire, err := proto.Marshal(&storagev1.Record{Object: &storagev1.Record_Pod{Pod: pod}})
	must(t, err)
	for text, want := range map[string]bool{"\xff": true, "space": false, "name": false, "node": false, "group": false} {
		spoilt := bytes.Replace(wire, []byte(text), bytes.Repeat([]byte{0xfe}, len(text)), 1)
		if got := new(plainPods).decode(spoilt, new(storedPod).emptied()); got != want {
			t.Errorf("with other bytes for %q, the pod is plain: %t", text, got)
		}
	}
}
