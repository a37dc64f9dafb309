package podwire

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func sample() *v1.PlaceRequest {
	spec := &v1.PodSpec{Labels: map[string]string{"app": "web", "tier": "front"}, Conflicts: []*v1.Conflict{{Pods: "app=web"}}}
	return &v1.PlaceRequest{RequestId: "id", NoQueue: true, Pods: []*v1.Pod{
		{Namespace: "ns", Name: "a", Spec: spec, Node: "n", Adopt: true, Status: &v1.PodStatus{Uid: "1"}, Group: "g", Own: &v1.Own{Nodes: "a"}},
		{Name: "b", Spec: spec},
		{Name: "no-spec"},
		{Name: "empty-spec", Spec: &v1.PodSpec{}},
		{},
	}}
}

func encode(tb testing.TB, m proto.Message) []byte {
	wire, err := proto.Marshal(m)
	if err != nil {
		tb.Fatal(err)
	}
	return wire
}

func TestReplicasShareTheirSpec(t *testing.T) {
	request, got := sample(), &v1.PlaceRequest{}
	fields := request.Pods[0].ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if !request.Pods[0].ProtoReflect().Has(fields.Get(i)) {
			t.Errorf("set %s in the sample, and copy it in Pack", fields.Get(i).Name())
		}
	}
	if err := Unmarshal(proto.UnmarshalOptions{}, encode(t, Pack(request)), got); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(got, sample()) || !proto.Equal(request, sample()) {
		t.Errorf("sent %v and got %v, want both to be %v", request, got, sample())
	}
	if got.Pods[0].Spec != got.Pods[1].Spec {
		t.Error("the replicas' spec was decoded twice")
	}
}

func TestPackKeepsAnEncodingError(t *testing.T) {
	request := sample()
	request.Pods[0].Spec.Nodes = "\xff"
	if _, err := proto.Marshal(Pack(request)); err == nil {
		t.Error("invalid UTF-8 was encoded")
	}
}

func FuzzAgreesWithTheLibrary(f *testing.F) {
	whole := encode(f, sample())
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1 << (i % 8)
		f.Add(whole[:i+1])
		f.Add(flipped)
	}
	twoSpecs := slices.Concat(encode(f, sample().Pods[1]), encode(f, &v1.Pod{Spec: &v1.PodSpec{Nodes: "a=b"}}))
	f.Add(protowire.AppendBytes(protowire.AppendTag(whole, podsField(sample()).Number(), protowire.BytesType), twoSpecs))
	f.Fuzz(func(t *testing.T, wire []byte) {
		want, got, again := &v1.PlaceRequest{}, &v1.PlaceRequest{}, &v1.PlaceRequest{}
		wantErr, err := proto.Unmarshal(wire, want), Unmarshal(proto.UnmarshalOptions{}, wire, got)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v, %v", got, err, want, wantErr)
		}
		if err == nil {
			if err := proto.Unmarshal(encode(t, Pack(got)), again); err != nil || !proto.Equal(again, want) {
				t.Fatalf("packed, it became %v, %v; want %v", again, err, want)
			}
		}
	})
}
