package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// Go gives each walk of a map another order, so a result that depends on one differs
// between two plays in one process.
func TestAGamePlaysTheSameTwice(t *testing.T) {
	longTest(t)
	for seed := range *worlds {
		first, second := playGame(t, seed), playGame(t, seed)
		for i := range min(len(first), len(second)) {
			if !proto.Equal(first[i], second[i]) {
				t.Fatalf("seed %d: the plays part at step %d (-first +second):\n%s", seed, i, diff(first[i], second[i]))
			}
		}
		if len(first) != len(second) {
			t.Fatalf("seed %d: one play has %d steps, and the other %d", seed, len(first), len(second))
		}
	}
}

// playGame returns every answer and every log entry of a random game.
func playGame(t *testing.T, seed int) (steps []proto.Message) {
	g := newGame(t, seed, 4+seed%9, 40)
	g.setHolds(true)
	g.copies = true
	logged := len(g.log)
	for range 200 {
		request := g.requestInTime()
		switch g.IntN(20) {
		case 0:
			request = &v1.RebalanceRequest{Force: true}
		case 1:
			request = &v1.SimulateRequest{Fail: "zone=a", Force: g.chance(50)}
		case 2:
			request = &v1.AuditRequest{}
		case 3:
			request = &v1.ListGroupsRequest{}
		case 4:
			g.failOver()
		case 5, 6, 7:
			g.leader.Trim()
		case 8:
			g.wait(2 * time.Second)
		}
		response, err := g.try(request)
		if err != nil {
			response = &v1.Warning{Message: err.Error()}
		}
		steps = append(steps, response)
		for _, entry := range g.log[logged:] {
			steps = append(steps, withoutAnswers(entry))
		}
		logged = len(g.log)
	}
	return steps
}

// withoutAnswers leaves out the remembered answers, whose encoding protobuf may vary.
func withoutAnswers(entry *storagev1.Entry) *storagev1.Entry {
	entry = proto.CloneOf(entry)
	for _, t := range entry.GetTransactions() {
		for _, fact := range t.GetFacts() {
			if r := fact.GetPut().GetRequest(); r != nil {
				r.Response = nil
			}
		}
	}
	return entry
}

func TestAReleaseThatIsCutShortTakesTheFirstByName(t *testing.T) {
	c := newCluster(t)
	must[*v1.ApplyResponse](c, nodeWith("n", "1"))
	var names []string
	// Later names come first, each lot with a spec of its own.
	for lot := 29; lot >= 0; lot-- {
		pods := replicas(fmt.Sprintf("lot%02d", lot), 800, &v1.PodSpec{Labels: map[string]string{"app": "a", "lot": fmt.Sprint(lot)}})
		must[*v1.PlaceResponse](c, &v1.PlaceRequest{Pods: pods})
		for _, p := range pods {
			names = append(names, p.GetName())
		}
	}
	slices.Sort(names)
	for part := range slices.Chunk(names, MaxObjects) {
		r := must[*v1.ReleaseResponse](c, &v1.ReleaseRequest{Selector: "app=a"})
		same := slices.EqualFunc(r.GetReleased(), part, func(ref *v1.PodRef, name string) bool { return ref.GetName() == name })
		if !same || r.GetMore() != (len(part) == MaxObjects) {
			t.Fatalf("it released %d from %s, with more %t; want %d from %s", len(r.GetReleased()), r.GetReleased()[0].GetName(), r.GetMore(), len(part), part[0])
		}
	}
}
