package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/engine/meter"
	"github.com/schedd-project/schedd/internal/engine/request"
	"github.com/schedd-project/schedd/internal/engine/view"
	"github.com/schedd-project/schedd/internal/placement"
	"github.com/schedd-project/schedd/internal/placement/explain"
	"github.com/schedd-project/schedd/internal/testing/naive"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// A cluster is the write path without Raft: a leader's state decides, and its
// entries reach it, a follower's state and a stand-in for the state file as bytes.
type cluster struct {
	testing.TB
	leader, follower *placement.State
	leaderState      *LeaderState
	now              time.Time
	preparer         Preparer
	// log has the entries so far.
	log []*storagev1.Entry
	// events is what watch, if it is set, has seen on the follower.
	watch  *Watch
	events []*v1.Event
	// observe, if it is set, is shown each revision that the follower applies.
	observe func(placement.Revision)
	// audience is whose pods the caller may read.
	audience explain.Audience
	// costliest is the most visits that the leader has made for one batch, with applying its entry.
	costliest, begunAt int
	noHolds            bool
}

// withPods has a name of its own here, where request is usually a variable.
type withPods = request.WithPods

type recordKey struct {
	kind int32 // the field number in Record, whose order is that of Kind
	id   uint64
}

func newCluster(tb testing.TB) *cluster {
	c := &cluster{TB: tb, leader: placement.New(), follower: placement.New()}
	c.now = time.Unix(1, 0)
	c.newLeaderState()
	return c
}

func (c *cluster) newLeaderState() {
	c.leaderState = NewLeaderState(c.leader, c.now)
	c.setHolds(!c.noHolds)
}

// setHolds says whether the leader makes holds. Tests that work out where each pod must go leave them out,
// since the reference does not say which room is held.
func (c *cluster) setHolds(on bool) {
	if c.noHolds, c.leaderState.memory.HoldThrottle = !on, (meter.Throttle{}); !on {
		c.leaderState.memory.HoldThrottle.OpensAt = c.now.AddDate(100, 0, 0)
	}
}

func (c *cluster) begin() *Batch {
	c.begunAt = c.leader.Work.Visits()
	return c.leaderState.Begin(c.leader, c.now)
}

// wait lets time pass, with a batch whenever the leader asks for one.
func (c *cluster) wait(d time.Duration) {
	end := c.now.Add(d)
	for tick, ok := c.leaderState.NextTick(); ok && !tick.After(end); tick, ok = c.leaderState.NextTick() {
		c.now = tick
		c.commit(c.begin().Finish())
		c.drain()
	}
	c.now = end
}

// try runs a request in a batch of its own, and then batches until none has work.
func (c *cluster) try(request proto.Message) (proto.Message, error) {
	op, err := c.preparer.Prepare(request)
	if err != nil {
		return nil, err
	}
	op = op.For(c.audience)
	response, err := InTurns(c.Context(), op, func(op *Op) (proto.Message, error) {
		b := c.begin()
		defer func() { c.commit(b.Finish()) }()
		return b.Run(op)
	})
	if c.drain(); err != nil {
		return nil, err
	}
	return op.Complete(c.Context(), response)
}

func (c *cluster) drain() {
	for batches := 0; c.leaderState.HasWork(c.leader); batches++ {
		if batches == 1000 {
			c.Fatal("the leader never runs out of work")
		}
		c.commit(c.begin().Finish())
	}
}

func must[R proto.Message](c *cluster, request proto.Message) R {
	c.Helper()
	response, err := c.try(request)
	if err != nil {
		c.Fatalf("%T: %v", request, err)
	}
	return response.(R)
}

func (c *cluster) commit(entry *storagev1.Entry) {
	c.Helper()
	defer func() { c.costliest = max(c.costliest, c.leader.Work.Visits()-c.begunAt) }()
	if entry == nil {
		return
	}
	if entry.GetBaseRevision() != c.leader.Revision() {
		c.Fatalf("the entry is based on revision %d, and the state is at %d", entry.GetBaseRevision(), c.leader.Revision())
	}
	c.log = append(c.log, entry)
	for _, s := range []*placement.State{c.leader, c.follower} {
		// Mostly the leader keeps what it has proposed. A reader that comes first makes it take the facts.
		applied := entry
		if s == c.follower || len(c.log)%4 == 0 {
			applied = proto.CloneOf(entry)
		}
		revisions, err := s.Apply(applied)
		if err != nil {
			c.Fatalf("apply: %v", err)
		}
		for _, r := range revisions {
			if c.observe != nil && s == c.follower {
				c.observe(r)
			}
			if c.watch != nil && s == c.follower {
				c.events = append(c.events, c.watch.Events(r)...)
			}
		}
	}
	if c.leader.Digest() != c.follower.Digest() {
		c.Fatalf("the leader differs from the follower after %v", entry)
	}
}

// abandon ends a batch that is never committed.
func (c *cluster) abandon(b *Batch) {
	b.Finish()
	c.leader.Withdraw()
}

// stateFile returns the records that the log leaves in a state file, in their order there.
func (c *cluster) stateFile() (records []*storagev1.Record) {
	type put struct {
		record *storagev1.Record
		specs  [][]byte
	}
	stored := map[recordKey]put{}
	for _, entry := range c.log {
		for _, t := range entry.GetTransactions() {
			for _, fact := range t.GetFacts() {
				if gone := fact.GetRemove(); gone != nil {
					delete(stored, recordKey{int32(gone.GetKind()), gone.GetId()})
					continue
				}
				for r := range placement.Puts(fact) {
					m := r.ProtoReflect()
					object := m.WhichOneof(m.Descriptor().Oneofs().ByName("object"))
					stored[recordKey{int32(object.Number()) - 2, r.GetId()}] = put{proto.CloneOf(r), entry.GetSpecs()}
				}
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(stored), func(a, b recordKey) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.id, b.id))
	}) {
		r := proto.CloneOf(stored[key].record)
		if p := cmp.Or(r.GetPod(), r.GetTask().GetPod()); p != nil {
			p.Spec, p.SpecIndex = stored[key].specs[p.GetSpecIndex()], 0
		}
		records = append(records, r)
	}
	return records
}

// failOver makes the follower lead, and restarts the old leader from its records.
func (c *cluster) failOver() {
	restarted := placement.New()
	if err := restarted.Load(c.stateFile()...); err != nil {
		c.Fatalf("load: %v", err)
	}
	restarted.SetPosition(c.leader.Revision(), c.leader.LastID())
	restarted.SetFeatureLevel(c.leader.FeatureLevel())
	c.follower.SetFeatureLevel(c.leader.FeatureLevel())
	c.follower.SetClock(c.leader.Clock())
	c.leader, c.follower = c.follower, restarted
	c.newLeaderState()
}

// worldOf returns a state's objects as the API shows them.
func worldOf(s *placement.State) *naive.World {
	w := naive.NewWorld()
	for n := range s.Nodes.From("") {
		w.Nodes = append(w.Nodes, view.Node(s, n))
	}
	for p := range s.Pods.From("", "") {
		w.Pods, w.Basis[view.UID(p)] = append(w.Pods, view.Pod(explain.Explainer{State: s}, p)), p.Basis
		w.Overstayed[view.UID(p)], w.Cohort[view.UID(p)] = p.Overstayed, p.Cohort
	}
	for g := range s.Groups("", "") {
		w.Groups = append(w.Groups, view.StoredGroup(g))
	}
	for p := range s.Profiles("") {
		w.Profiles = append(w.Profiles, p.Object)
	}
	for n := range s.Namespaces("") {
		w.Namespaces = append(w.Namespaces, n.Object)
	}
	return w
}

// dump is everything that callers can see of a state.
func dump(s *placement.State) *v1.ApplyRequest {
	w := worldOf(s)
	for _, p := range w.Pods {
		// Only the member that searched knows why a set waits.
		if strings.HasPrefix(p.GetStatus().GetReason(), "together") {
			p.Status.Reason = "together"
		}
	}
	return &v1.ApplyRequest{Nodes: w.Nodes, Pods: w.Pods, Groups: w.Groups, Profiles: w.Profiles, Namespaces: w.Namespaces}
}

func (c *cluster) check() {
	c.Helper()
	c.follower.SetClock(c.leader.Clock())
	for _, s := range []*placement.State{c.leader, c.follower} {
		if err := s.Check(); err != nil {
			c.Fatalf("the indexes differ from a rebuild:\n%v", err)
		}
	}
	if c.leader.Digest() != c.follower.Digest() {
		c.Fatal("the members' digests differ")
	}
	c.expectEqual("the follower's state", dump(c.follower), dump(c.leader))
}

func (c *cluster) expectEqual(what string, got, want proto.Message) {
	c.Helper()
	if !proto.Equal(got, want) {
		c.Fatalf("%s differs (-want +got):\n%s", what, diff(want, got))
	}
}
