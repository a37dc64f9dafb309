package engine

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/retry"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// everyWrite returns requests to run in turn, with a text wherever one can go.
func everyWrite(text string) []proto.Message {
	notes := map[string]string{"note": text}
	spec := func(cpu string) *v1.PodSpec {
		return &v1.PodSpec{Annotations: notes, Requests: map[string]string{"cpu": cpu}}
	}
	node := func(name string) *v1.Node {
		return &v1.Node{Name: name, Annotations: notes, Capacity: map[string]string{"cpu": "100"}}
	}
	group := func(name string) []*v1.Group {
		return []*v1.Group{{Name: name, Replicas: proto.Int32(2), Spec: spec("1")}}
	}
	urgent := spec("1")
	urgent.Priority, urgent.Preempt, urgent.Conflicts = 1, true, []*v1.Conflict{{Pods: "app=low"}}
	low := &v1.Pod{Name: "low", Node: "n3", Spec: &v1.PodSpec{Labels: map[string]string{"app": "low"}}}
	return []proto.Message{
		&v1.ApplyRequest{
			Namespaces: []*v1.Namespace{{Name: "ci"}}, Nodes: []*v1.Node{node("n1"), node("n2"), node("n3")},
			Groups: group("web"), Pods: []*v1.Pod{{Name: "bare", Node: "n1", Spec: spec("1")}, low},
		},
		&v1.ApplyRequest{Groups: group("web")},
		&v1.ApplyRequest{Groups: group("db"), Pods: []*v1.Pod{{Name: "old-db", Group: "db", Node: "n1", Adopt: true}}},
		&v1.PlaceRequest{Pods: []*v1.Pod{{Name: "a", Group: "web", Node: "n1", Adopt: true}, {Name: "b", Group: "web", Node: "n2", Adopt: true}}},
		&v1.PlaceRequest{Pods: []*v1.Pod{{Name: "surplus", Group: "web"}}},
		&v1.PlaceRequest{Pods: []*v1.Pod{{Name: "a", Group: "web", Spec: spec("3")}}}, // the group has the say
		&v1.PlaceRequest{Pods: []*v1.Pod{{Name: "bare", Spec: spec("1")}, {Name: "waits", Spec: spec("1000")}}},
		&v1.PlaceRequest{NoQueue: true, Pods: []*v1.Pod{{Name: "refused", Spec: spec("1000")}}},
		&v1.PlaceRequest{Together: true, Pods: []*v1.Pod{{Name: "x", Spec: spec("1")}, {Name: "y", Spec: spec("1")}}},
		&v1.PlaceRequest{Replaces: &v1.PodRef{Name: "y"}, Pods: []*v1.Pod{{Name: "z", Spec: spec("2")}}},
		&v1.PlaceRequest{Pods: []*v1.Pod{{Name: "urgent", Node: "n3", Spec: urgent}}},
		&v1.PlaceRequest{Pods: []*v1.Pod{low}}, // evicted
		&v1.UpdatePodsRequest{Updates: []*v1.UpdatePodsRequest_Update{{Pod: &v1.PodRef{Name: "bare"}, Spec: spec("2")}}},
		&v1.ScaleRequest{Group: &v1.GroupRef{Name: "web"}, Replicas: proto.Int32(3)},
		&v1.MovePodsRequest{Force: true, Moves: []*v1.Move{
			{Name: "a", To: "n2", Uid: "other"}, {Name: "a", To: "n2", Reason: "planned"}, {Name: "a", To: "n2", Reason: "again"},
		}},
		&v1.UpdateNodesRequest{Selector: "*", SetLabels: map[string]string{"zone": "a"}},
		&v1.DrainRequest{Nodes: []string{"n2"}},
		&v1.SteerRolloutRequest{Group: &v1.GroupRef{Name: "web"}, Action: v1.SteerRolloutRequest_ACTION_PAUSE},
		&v1.PauseRequest{},
		&v1.ResumeRequest{},
		&v1.DenyCertificateRequest{CertificateId: certificateID("n1", time.Time{})},
		&v1.AllowCertificateRequest{CertificateId: certificateID("n1", time.Time{})},
		&v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "x"}}},
		&v1.DeleteRequest{Groups: []*v1.GroupRef{{Name: "web"}, {Name: "db"}}},
	}
}

func withID[M proto.Message](request M, id any) M {
	m := request.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName("request_id"), protoreflect.ValueOfString(fmt.Sprint(id)))
	return request
}

// recordOf returns what is stored of the answer to a request.
func (c *cluster) recordOf(id any) []byte {
	return c.leader.Requests.Get(fmt.Sprint(id)).Object.GetResponse()
}

func TestEveryWriteIsRetried(t *testing.T) {
	protoregistry.GlobalTypes.RangeMessages(func(m protoreflect.MessageType) bool {
		d := m.Descriptor()
		if d.ParentFile().Package() == "schedd.v1" && d.Fields().ByName("request_id") != nil &&
			!slices.ContainsFunc(everyWrite(""), func(r proto.Message) bool { return r.ProtoReflect().Descriptor() == d }) {
			t.Errorf("everyWrite lacks a %s", d.Name())
		}
		return true
	})
}

func TestARetryGetsTheFirstAnswerFromASmallRecord(t *testing.T) {
	for _, level := range []uint32{1, 2} {
		c := newCluster(t)
		for i, request := range everyWrite(strings.Repeat("x", 100<<10)) {
			switch request.(type) {
			case *v1.SteerRolloutRequest, *v1.DenyCertificateRequest, *v1.AllowCertificateRequest:
				if level == firstLevel {
					continue
				}
			}
			c.leader.SetFeatureLevel(level)
			first := must[proto.Message](c, withID(request, i))
			c.failOver()
			c.expectEqual(fmt.Sprintf("at level %d, the retry of write %d", level, i), must[proto.Message](c, request), first)
			if n := len(c.recordOf(i)); level > 1 && n > 500 {
				t.Errorf("write %d, a %T, is remembered in %d bytes", i, request, n)
			}
		}
	}
}

func TestARetryGetsTheFirstAnswerOnceAllHasChanged(t *testing.T) {
	c := newCluster(t)
	requests := everyWrite("x")
	c.leader.SetFeatureLevel(retry.OutlineLevel)
	var answers []proto.Message
	for i, request := range requests {
		answers = append(answers, must[proto.Message](c, withID(request, i)))
	}
	must[*v1.ReleaseResponse](c, &v1.ReleaseRequest{Selector: "*"})
	for i, request := range requests {
		if r, ok := answers[i].(withPods); ok {
			for _, p := range r.GetPods() {
				if p.GetStatus().GetNode() == "" && p.GetStatus().GetUid() != "" {
					p.Status.Reason, p.Status.Queue = "it had no node when this request first ran", nil
				}
			}
		}
		c.expectEqual(fmt.Sprintf("the retry of write %d", i), must[proto.Message](c, request), answers[i])
	}
}

func TestOneCopyOfASpecServesAllThatJoinAGroup(t *testing.T) {
	c := newCluster(t)
	spec := &v1.PodSpec{Annotations: map[string]string{"note": strings.Repeat("x", retry.MaxDetailBytes/2)}}
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{Nodes: []*v1.Node{{Name: "n1"}}, Groups: []*v1.Group{{Name: "web", Replicas: proto.Int32(10), Spec: spec}}})
	request := &v1.PlaceRequest{RequestId: "join"}
	for i := range 10 {
		request.Pods = append(request.Pods, &v1.Pod{Name: fmt.Sprint("old-", i), Group: "web", Node: "n1", Adopt: true})
	}
	first := must[*v1.PlaceResponse](c, request)
	must[*v1.DeleteResponse](c, &v1.DeleteRequest{Groups: []*v1.GroupRef{{Name: "web"}}})
	c.expectEqual("the retry", must[*v1.PlaceResponse](c, request), first)
}

func TestARetryDefersTheSameMoves(t *testing.T) {
	c := newCluster(t)
	c.leader.SetFeatureLevel(retry.OutlineLevel)
	// The first move makes room for as many waiting pods as one batch may place.
	whole := &v1.PodSpec{Requests: map[string]string{"slots": fmt.Sprint(meter.Chunk)}}
	must[*v1.ApplyResponse](c, &v1.ApplyRequest{
		Nodes: []*v1.Node{{Name: "n1", Capacity: whole.GetRequests()}, {Name: "n2", Capacity: whole.GetRequests()}},
		Pods:  []*v1.Pod{{Name: "big", Spec: whole}},
	})
	waiting := replicas("w", meter.Chunk, &v1.PodSpec{Requests: map[string]string{"slots": "1"}})
	for _, p := range waiting {
		p.Node = "n1"
	}
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: waiting})
	request := &v1.MovePodsRequest{RequestId: "moves", Force: true, Moves: []*v1.Move{{Name: "big", To: "n2"}, {Name: "big", To: "n1"}}}
	first := must[*v1.MovePodsResponse](c, request)
	if len(first.GetDeferred()) == 0 {
		t.Fatal("no move was deferred")
	}
	c.expectEqual("the retry", must[*v1.MovePodsResponse](c, request), first)
	if first.Deferred = nil; len(c.recordOf("moves")) > proto.Size(first) {
		t.Error("the deferred moves are remembered")
	}
}

func TestUnchangedAppliesDoNotPushOutOtherRequests(t *testing.T) {
	c := newCluster(t)
	c.leader.SetFeatureLevel(retry.OutlineLevel)
	place := withID(&v1.PlaceRequest{Pods: replicas("p", 1, nil)}, "place")
	must[*v1.PlaceResponse](c, place)
	must[*v1.ReleaseResponse](c, &v1.ReleaseRequest{Selector: "*"})
	spec := &v1.PodSpec{Annotations: map[string]string{"note": strings.Repeat("x", 250<<10)}}
	apply := &v1.ApplyRequest{}
	for i := range 30 {
		apply.Groups = append(apply.Groups, &v1.Group{Name: fmt.Sprint("g", i), Replicas: proto.Int32(0), Spec: spec})
	}
	for i := range 10 {
		must[*v1.ApplyResponse](c, withID(apply, i))
	}
	if must[*v1.PlaceResponse](c, place); c.leader.Pods.PendingCount() > 0 {
		t.Error("a retry placed the released pod again")
	}
}

// Members of feature level 1 store and expect whole answers, but for the pods.
func TestRecordsOfFeatureLevelOne(t *testing.T) {
	c := newCluster(t)
	c.leader.SetFeatureLevel(1)
	for i, request := range everyWrite("x") {
		switch request.(type) {
		case *v1.SteerRolloutRequest, *v1.DenyCertificateRequest, *v1.AllowCertificateRequest: // which came later
			continue
		}
		first := must[proto.Message](c, withID(request, i))
		theirs, ours := proto.Clone(first), first.ProtoReflect().New().Interface()
		theirs.ProtoReflect().Clear(theirs.ProtoReflect().Descriptor().Fields().ByName("revision"))
		if err := proto.Unmarshal(c.recordOf(i), ours); err != nil {
			t.Fatal(err)
		}
		keepOnlyStatuses(theirs)
		keepOnlyStatuses(ours)
		c.expectEqual(fmt.Sprintf("what an old member reads of write %d", i), ours, theirs)

		record, err := proto.Marshal(theirs)
		if err != nil {
			t.Fatal(err)
		}
		id := fmt.Sprint("old-", i)
		tx := c.leader.Begin()
		tx.Remember(&storagev1.Request{RequestId: id, Fingerprint: mustPrepare(t, withID(request, id)).write.Fingerprint, Response: record},
			math.MaxInt, math.MaxInt)
		tx.Seal()
		c.commit(tx.Rollback())
		again := must[proto.Message](c, request)
		retry.SetRevision(first, c.leader.Revision())
		if r, ok := again.(withPods); ok {
			for j, p := range r.GetPods() {
				if want := first.(withPods).GetPods()[j]; p.GetName() != want.GetName() || p.GetGroup() != want.GetGroup() || p.GetSpec() == nil {
					t.Errorf("write %d: an old record gives the pod %v, want %v", i, p, want)
				}
			}
		}
		keepOnlyStatuses(again)
		keepOnlyStatuses(first)
		c.expectEqual(fmt.Sprintf("the retry of write %d from an old record", i), again, first)
	}
}

func keepOnlyStatuses(response proto.Message) {
	if r, ok := response.(withPods); ok {
		for i, p := range r.GetPods() {
			s := p.GetStatus()
			r.GetPods()[i] = &v1.Pod{Status: &v1.PodStatus{Node: s.GetNode(), Uid: s.GetUid(), Revision: s.GetRevision(), Existed: s.GetExisted()}}
		}
	}
}
