package engine

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// This file has the clusters of the `sharing` rows of integration/bench, in process.

const jobsPerNode = 4

// A teamQueue is what the jobs of 1,000 weighted namespaces wait for.
type teamQueue struct {
	name string
	// gpus is how many each node has. A job takes one, unless edit says otherwise.
	gpus int
	// quota gives each team as many GPUs as it starts with.
	quota bool
	edit  func(spec *v1.PodSpec, i int)
	// served says that a step ends a running job and submits another. Otherwise a small pod passes the queue.
	served bool
}

var teamQueues = []teamQueue{
	{name: "quota", gpus: 2 * jobsPerNode, quota: true, edit: func(*v1.PodSpec, int) {}},
	{name: "room", gpus: 2 * jobsPerNode, edit: func(spec *v1.PodSpec, i int) { spec.Requests["cpu"] = strconv.Itoa(57 + i%8) }},
	{name: "turn", gpus: jobsPerNode, served: true, edit: func(spec *v1.PodSpec, i int) {
		if i/tenants%10 == 9 {
			spec.Requests["gpu"] = strconv.Itoa(jobsPerNode)
		}
	}},
}

func teamName(i int) string { return fmt.Sprint("team-", i%tenants) }

func allTeams(edit func(n *v1.Namespace, i int)) *v1.ApplyRequest {
	r := &v1.ApplyRequest{}
	for i := range tenants {
		r.Namespaces = append(r.Namespaces, &v1.Namespace{Name: teamName(i)})
		edit(r.Namespaces[i], i)
	}
	return r
}

func withWeight(n *v1.Namespace, i int) { n.Weight = new(int32(1 + i%5)) }

// teamJob gives each team twenty sizes of job, each with its time limit.
func teamJob(i int) *v1.Pod {
	size := i / tenants % 20
	return &v1.Pod{Namespace: teamName(i), Name: fmt.Sprint("job-", i), Spec: &v1.PodSpec{
		Requests:  map[string]string{"cpu": "2", "gpu": "1", "memory": fmt.Sprint(1024+20*(i%tenants)+size, "Mi")},
		TimeLimit: durationpb.New(time.Duration(12+size) * time.Hour),
	}}
}

// setUp returns the n-th step, which is a Place and a Release. The nodes are a multiple of 250.
func (q teamQueue) setUp(r *rig, nodes, waiting int) (step func(n int)) {
	running := jobsPerNode * nodes
	inChunks(r, nodes, func(i int) *v1.Node {
		n := benchNode(i)
		n.Capacity["gpu"] = strconv.Itoa(q.gpus)
		return n
	}, applyNodes)
	r.commit(allTeams(func(n *v1.Namespace, i int) {
		if withWeight(n, i); q.quota {
			n.Quota = map[string]string{"gpu": strconv.Itoa(running / tenants)}
		}
	}))
	place(r, running, func(i int) *v1.Pod {
		p := teamJob(i)
		p.Node = benchNode(i / jobsPerNode).GetName()
		return p
	})
	place(r, waiting, func(i int) *v1.Pod {
		p := teamJob(running + i)
		q.edit(p.Spec, i)
		return p
	})
	if r.Pods.PendingCount() != waiting || (r.Holds.Len() > 0) != (waiting > 0 && !q.quota) {
		r.Fatalf("%d pods wait, and %d hold room", r.Pods.PendingCount(), r.Holds.Len())
	}
	release := func(namespace, name string) {
		r.commit(&v1.ReleaseRequest{Pods: []*v1.PodRef{{Namespace: namespace, Name: name}}})
	}
	return func(n int) {
		if !q.served {
			r.commit(&v1.PlaceRequest{Pods: []*v1.Pod{{Namespace: teamName(n / appSize), Name: "small", Spec: appSpec("mixed", n/appSize)}}})
			release(teamName(n/appSize), "small")
		} else if pods := r.Nodes.PodsOn(fmt.Sprintf("node-%06d", n*7919%nodes)); len(pods) > 0 {
			release(pods[0].Namespace, pods[0].Name)
			r.commit(&v1.PlaceRequest{Pods: []*v1.Pod{teamJob(running + waiting + n)}})
		}
	}
}

// BenchmarkSharing times a Place and a Release with a long queue and with none. The clock is the
// real one, since that paces the planning of holds.
func BenchmarkSharing(b *testing.B) {
	for _, q := range teamQueues {
		for _, waiting := range []int{0, 100_000} {
			b.Run(fmt.Sprintf("%s/waiting=%d", q.name, waiting), func(b *testing.B) {
				r := newRig(b, 0)
				r.clock = time.Now
				step := q.setUp(r, benchNodes, waiting)
				r.longest = 0
				visits := r.cost(func() {
					for n := 0; b.Loop(); n++ {
						step(n)
					}
				})
				b.ReportMetric(float64(visits)/float64(b.N), "visits/op")
				b.ReportMetric(float64(r.longest.Microseconds())/1000, "longest-ms")
			})
		}
	}
}

// ticking returns a clock that moves on whenever it is read.
func ticking(by time.Duration) func() time.Time {
	now := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
	return func() time.Time {
		now = now.Add(by)
		return now
	}
}

func TestPlaceAndReleaseCostTheSameHoweverManyJobsOfTeamsWait(t *testing.T) {
	longTest(t)
	for _, q := range teamQueues {
		t.Run(q.name, func(t *testing.T) {
			cost := func(waiting int) (visits int) {
				r := newRig(t, 0)
				r.clock = ticking(time.Millisecond)
				step := q.setUp(r, 500, waiting)
				r.withinBound("steps", func() {
					visits = r.cost(func() {
						for n := range 1000 {
							step(n)
						}
					})
				})
				return visits
			}
			if short, long := cost(3000), cost(20_000); long > 2*short {
				t.Errorf("the steps cost %d visits with 3,000 waiting, and %d with 20,000", short, long)
			}
		})
	}
}

// The batch's share for the queue is no reason for a pod to wait that takes nothing from the queue.
func TestANewcomerWithRoomIsPlacedThoughTheQueueUsesUpItsShare(t *testing.T) {
	r := newRig(t, 10)
	r.commit(allTeams(withWeight))
	hopeless := &v1.PlaceRequest{}
	for i := range 200 {
		hopeless.Pods = append(hopeless.Pods, &v1.Pod{Namespace: teamName(0), Name: fmt.Sprint("p", i), Spec: &v1.PodSpec{Nodes: fmt.Sprint("pool=", i)}})
	}
	r.commit(hopeless)
	op, err := Prepare(&v1.PlaceRequest{Pods: []*v1.Pod{{Namespace: teamName(1), Name: "small"}}})
	if err != nil {
		t.Fatal(err)
	}
	r.batch(func(b *Batch) {
		for p := range r.Pods.From("", "") {
			r.Queue.Wake(p)
		}
		b.loop.Meter.Queue = 1
		response, err := b.Run(op)
		if err != nil || response.(*v1.PlaceResponse).GetPods()[0].GetStatus().GetNode() == "" {
			t.Errorf("got %v, %v", response, err)
		}
	})
}

func TestAHoldThatIsMadeDuringARequestDoesNotKeepItsPodWaiting(t *testing.T) {
	r := newRig(t, 2000)
	place(r, 2000, func(i int) *v1.Pod { return &v1.Pod{Name: fmt.Sprint("p", i), Spec: cpuSpec(32)} })
	r.leaderState.memory.HoldThrottle.OpensAt = time.Now()
	r.commit(&v1.PlaceRequest{Pods: replicas("large", 8, cpuSpec(64))})
	op, err := Prepare(&v1.PlaceRequest{Pods: []*v1.Pod{{Name: "small", Spec: cpuSpec(1)}}})
	if err != nil {
		t.Fatal(err)
	}
	r.batch(func(b *Batch) {
		// Earlier requests have used up the share, and the throttle has just opened.
		b.loop.Meter.Queue, r.leaderState.memory.HoldThrottle.OpensAt = 0, time.Time{}
		response, err := b.Run(op)
		if err != nil || response.(*v1.PlaceResponse).GetPods()[0].GetStatus().GetNode() == "" || r.Holds.Len() == 0 {
			t.Errorf("got %v, %v, with %d holds", response, err, r.Holds.Len())
		}
	})
}
