package podwire

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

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
	if err := new(Cache).Unmarshal(proto.UnmarshalOptions{}, encode(t, Pack(request)), got); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(got, sample()) || !proto.Equal(request, sample()) {
		t.Errorf("sent %v and got %v, want both to be %v", request, got, sample())
	}
	if got.Pods[0].Spec != got.Pods[1].Spec {
		t.Error("the replicas' spec was decoded twice")
	}
}

// fill gives each map and list an item, and makes each message.
func fill(m protoreflect.Message, text string) {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		switch f := fields.Get(i); {
		case f.IsMap():
			entries := m.Mutable(f).Map()
			entries.Set(protoreflect.ValueOfString(text).MapKey(), entries.NewValue())
		case f.IsList():
			list := m.Mutable(f).List()
			if list.Len() == 0 {
				list.Append(list.NewElement())
			}
			if f.Message() != nil {
				fill(list.Get(0).Message(), text)
			} else if f.Kind() == protoreflect.StringKind {
				list.Set(0, protoreflect.ValueOfString(text))
			}
		case f.Message() != nil:
			fill(m.Mutable(f).Message(), text)
		case f.Kind() == protoreflect.StringKind:
			m.Set(f, protoreflect.ValueOfString(text))
		}
	}
}

func TestAClientsReplicasShareNothing(t *testing.T) {
	spec := &v1.PodSpec{}
	fill(spec.ProtoReflect(), "sent")
	spec.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	wire := encode(t, Pack(&v1.PlaceResponse{Pods: []*v1.Pod{{Spec: spec}, {Spec: spec}, {Spec: spec}}}))
	for edited := range 3 {
		got := &v1.PlaceResponse{}
		if err := Unmarshal(wire, got); err != nil {
			t.Fatal(err)
		}
		fill(got.Pods[edited].Spec.ProtoReflect(), "edited")
		for i, pod := range got.Pods {
			if proto.Equal(pod.Spec, spec) == (i == edited) {
				t.Errorf("after an edit of pod %d, pod %d has %v", edited, i, pod.Spec)
			}
		}
	}
}

func TestACacheSharesSpecsBetweenCallsWithinItsBounds(t *testing.T) {
	var cache Cache
	receive := func(nodes string) *v1.PodSpec {
		got := &v1.PlaceRequest{}
		if err := cache.Unmarshal(proto.UnmarshalOptions{}, encode(t, &v1.PlaceRequest{Pods: []*v1.Pod{{Spec: &v1.PodSpec{Nodes: nodes}}}}), got); err != nil {
			t.Fatal(err)
		}
		return got.Pods[0].Spec
	}
	first := receive("a")
	if receive("a") != first || !cache.Has(first) || cache.Has(proto.CloneOf(first)) {
		t.Error("the cache does not go by the very message")
	}
	for i := range maxCachedSpecs {
		receive(strconv.Itoa(i))
	}
	large := receive(strings.Repeat("a", maxCachedBytes/2))
	if receive(strings.Repeat("b", maxCachedBytes/2)); cache.Has(first) || cache.Has(large) || cache.Has(receive(strings.Repeat("c", maxCachedBytes))) {
		t.Error("the cache has outgrown its bounds")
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
	cache := new(Cache)
	f.Fuzz(func(t *testing.T, wire []byte) {
		want, shared, copied := &v1.PlaceRequest{}, &v1.PlaceRequest{}, &v1.PlaceRequest{}
		wantErr := proto.Unmarshal(wire, want)
		for got, err := range map[*v1.PlaceRequest]error{shared: cache.Unmarshal(proto.UnmarshalOptions{}, wire, shared), copied: Unmarshal(wire, copied)} {
			if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
				t.Fatalf("got %v, %v; want %v, %v", got, err, want, wantErr)
			}
			if again := new(v1.PlaceRequest); err == nil {
				if err := proto.Unmarshal(encode(t, cache.Pack(got)), again); err != nil || !proto.Equal(again, want) {
					t.Fatalf("packed, it became %v, %v; want %v", again, err, want)
				}
			}
		}
	})
}
