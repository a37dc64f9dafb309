package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/engine/meter"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func replicas(name string, n int, spec *v1.PodSpec) []*v1.Pod {
	pods := make([]*v1.Pod, n)
	for i := range pods {
		pods[i] = &v1.Pod{Name: fmt.Sprintf("%s-%05d", name, i), Spec: spec}
	}
	return pods
}

func needing(cpu string) *v1.PodSpec { return &v1.PodSpec{Requests: map[string]string{"cpu": cpu}} }

func nodeWith(name, cpu string) *v1.ApplyRequest {
	return &v1.ApplyRequest{Nodes: []*v1.Node{{Name: name, Capacity: map[string]string{"cpu": cpu}}}}
}

func mustPrepare(tb testing.TB, request proto.Message) *Op {
	tb.Helper()
	op, err := Prepare(request)
	if err != nil {
		tb.Fatal(err)
	}
	return op
}

func expectRefusal(t *testing.T, err error, want v1.ErrorReason) {
	t.Helper()
	if refusal := new(apierror.Error); !errors.As(err, &refusal) || refusal.Reason != want {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestSmallPodPassesThousandsThatWait(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, nodeWith("n1", "1"))
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("big", 2880, needing("2"))})
	if c.leaderState.HasWork(c.leader) {
		t.Fatal("pods that fit nowhere are still being retried")
	}
	small := must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("small", 1, needing("1"))})
	if got := small.GetPods()[0].GetStatus(); got.GetNode() != "n1" {
		t.Fatalf("the small pod was answered with %v", got)
	}
}

func TestBacklogSpansEntriesAndGoesFirst(t *testing.T) {
	c := newCluster(t)
	const waiting = 2*meter.Chunk + 10
	for pods := range slices.Chunk(replicas("old", waiting, needing("1")), MaxObjects) {
		must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: pods})
	}
	b := c.begin()
	if _, err := b.Run(mustPrepare(t, nodeWith("n1", fmt.Sprint(waiting+1)))); err != nil {
		t.Fatal(err)
	}
	c.commit(b.Finish())

	c.failOver()
	b = c.begin()
	urgent := needing("1")
	urgent.Priority = 1
	response, err := b.Run(mustPrepare(t, &v1.PlaceRequest{Pods: replicas("urgent", 1, urgent)}))
	if err != nil || isPending(response.(*v1.PlaceResponse).GetPods()[0]) {
		t.Fatalf("a pod of higher priority was held up: %v, %v", response, err)
	}
	newcomers := mustPrepare(t, &v1.PlaceRequest{Pods: replicas("new", 1, needing("1"))})
	if _, err := b.Run(newcomers); !errors.Is(err, ErrBacklog) {
		t.Fatalf("a newcomer did not wait for the backlog: %v", err)
	}
	c.commit(b.Finish())

	b = c.begin()
	if _, err := b.Run(newcomers); err != nil {
		t.Fatal(err)
	}
	c.commit(b.Finish())
	pending := must[*v1.ListPodsResponse](c, &v1.ListPodsRequest{Pending: true}).GetPods()
	if len(pending) != 1 || pending[0].GetName() != "new-00000" {
		t.Fatalf("the newcomer alone should wait, not %v", pending)
	}
}

func TestPagesMissNothingAndKeepTheFirstRevision(t *testing.T) {
	c := newCluster(t)
	kept := replicas("kept", 50, &v1.PodSpec{Labels: map[string]string{"app": "kept"}})
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: append(replicas("a", 30, nil), kept...)})
	// Sizes on both sides of where listing changes from the index to a walk.
	for _, size := range []int32{1, 7, 30, 50, 51} {
		var names []string
		request, first := &v1.ListPodsRequest{Selector: "app=kept", PageSize: size}, c.leader.Revision()
		for more := true; more; more = request.GetPageToken() != "" {
			page := must[*v1.ListPodsResponse](c, request)
			if page.GetRevision() != first || len(page.GetPods()) > int(size) {
				t.Fatalf("a page has %d pods at revision %d; want at most %d at %d", len(page.GetPods()), page.GetRevision(), size, first)
			}
			for _, p := range page.GetPods() {
				names = append(names, p.GetName())
			}
			request.PageToken = page.GetNextPageToken()
			must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas(fmt.Sprint("a", c.leader.Revision()), 1, nil)})
		}
		if !slices.EqualFunc(names, kept, func(name string, p *v1.Pod) bool { return name == p.GetName() }) {
			t.Fatalf("pages of %d gave %v", size, names)
		}
	}
}

func TestPagesOfLargePodsFitGRPCsDefaultLimit(t *testing.T) {
	c := newCluster(t)
	large := &v1.PodSpec{Annotations: map[string]string{"unit": strings.Repeat("x", 200_000)}}
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: replicas("p", 30, large)})
	page := must[*v1.ListPodsResponse](c, &v1.ListPodsRequest{})
	if proto.Size(page) > 4<<20 || page.GetNextPageToken() == "" {
		t.Fatalf("the page has %d bytes and the token %q", proto.Size(page), page.GetNextPageToken())
	}
}

func TestAnEntryWritesEachSpecOnceAndEachPodOnce(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, nodeWith("n1", "9"))
	follows := &v1.PodSpec{Affinities: []*v1.Affinity{{Pods: ".name~lead*"}}}
	b := c.begin()
	for _, pods := range [][]*v1.Pod{
		append(replicas("follow", 3, follows), replicas("lead", 1, needing("1"))...),
		replicas("more", 2, needing("1")),
	} {
		if _, err := b.Run(mustPrepare(t, &v1.PlaceRequest{Pods: pods})); err != nil {
			t.Fatal(err)
		}
	}
	entry := b.Finish()
	pods := 0
	for _, fact := range entry.GetTransactions()[0].GetFacts() {
		pods += 1 + len(fact.GetReplicaNames())
	}
	if len(entry.GetSpecs()) != 2 || len(entry.GetTransactions()) != 2 || pods != 4 {
		t.Fatalf("the entry is %v", entry)
	}
}

func TestOldRequestsAreForgotten(t *testing.T) {
	c := newCluster(t)
	tx := c.leader.Begin()
	for i := range 5 {
		tx.Remember(&storagev1.Request{RequestId: fmt.Sprint(i)}, 3, 1<<20)
		tx.Seal()
	}
	c.commit(tx.Rollback())
	c.failOver()
	for i, want := range []bool{false, false, true, true, true} {
		if got := c.follower.Requests.Get(fmt.Sprint(i)) != nil; got != want {
			t.Errorf("request %d remembered: %t, want %t", i, got, want)
		}
	}
}

func TestFingerprintsNeverChange(t *testing.T) {
	op := mustPrepare(t, &v1.PlaceRequest{RequestId: "r", NoQueue: true, Pods: replicas("p", 2, &v1.PodSpec{
		Labels: map[string]string{"a": "1", "b": "2"}, Priority: -3,
		Tolerations: []*v1.Toleration{{Operator: v1.Toleration_Exists}},
	})})
	if want := uint64(0x8877e662975c7a6); op.write.Fingerprint != want {
		t.Fatalf("the fingerprint is %#x, and stored requests have %#x", op.write.Fingerprint, want)
	}
}

func TestFieldsOfNewerVersionsAreRefused(t *testing.T) {
	conflict := &v1.Conflict{Pods: "app=a"}
	conflict.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	_, err := Prepare(&v1.PlaceRequest{Pods: replicas("p", 1, &v1.PodSpec{Conflicts: []*v1.Conflict{conflict}})})
	expectRefusal(t, err, v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED)
}

// The server passes every unary call to the engine, so a missing case would still compile.
func TestEveryCallIsPrepared(t *testing.T) {
	for _, method := range v1.SchedulerService_ServiceDesc.Methods {
		if method.MethodName == "History" || method.MethodName == "SendLogs" { // which are not about the state
			continue
		}
		request, err := protoregistry.GlobalTypes.FindMessageByName("schedd.v1." + protoreflect.FullName(method.MethodName) + "Request")
		if err != nil {
			t.Fatal(err)
		}
		_, err = Prepare(request.New().Interface())
		if e, ok := errors.AsType[*apierror.Error](err); ok && e.Reason == v1.ErrorReason_ERROR_REASON_NOT_SUPPORTED {
			t.Errorf("add %s to Prepare in write, query or plan: %v", method.MethodName, err)
		}
	}
}

func TestOversizedRequestsAreRefused(t *testing.T) {
	_, err := Prepare(&v1.PlaceRequest{Pods: replicas("p", MaxObjects+1, nil)})
	expectRefusal(t, err, v1.ErrorReason_ERROR_REASON_TOO_LARGE)
	_, err = newCluster(t).try(&v1.ExplainRequest{Pods: replicas("p", MaxExplainPods+1, nil)})
	expectRefusal(t, err, v1.ErrorReason_ERROR_REASON_TOO_LARGE)
}

func TestWaitingPodOutlastsTheCaches(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, nodeWith("n1", "1"))
	must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: []*v1.Pod{
		{Name: "in-the-way", Spec: &v1.PodSpec{Labels: map[string]string{"app": "a"}}},
		{Name: "waiter", Spec: &v1.PodSpec{Conflicts: []*v1.Conflict{{Pods: "app=a"}}}},
	}})
	c.leader.Trim()
	c.leader.Trim()
	must[*v1.ReleaseResponse](c, &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "in-the-way"}}})
	if c.leader.Pod("default", "waiter").Node == "" {
		t.Fatal("the release did not reach the waiting pod")
	}
}

func TestRefusesSmallRequestThatRewritesTooMuch(t *testing.T) {
	c := newCluster(t)
	notes := map[string]string{"notes": strings.Repeat("x", 60<<10)}
	for i := 0; i*len(notes["notes"]) < meter.MaxChangedBytes; {
		r := &v1.ApplyRequest{}
		for ; len(r.GetNodes()) < 100; i++ {
			r.Nodes = append(r.Nodes, &v1.Node{Name: fmt.Sprint("n", i), Annotations: notes})
		}
		must[*v1.ApplyResponse](c, r)
	}
	before := c.leader.Revision()
	_, err := c.try(&v1.UpdateNodesRequest{Selector: "*", Cordoned: proto.Bool(true)})
	if expectRefusal(t, err, v1.ErrorReason_ERROR_REASON_TOO_LARGE); c.leader.Revision() != before {
		t.Fatal("the refused request changed something")
	}
}
