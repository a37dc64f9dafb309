package lease

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/internal/placement"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func at(seconds float64) time.Time {
	return time.Unix(1000, 0).Add(time.Duration(seconds * float64(time.Second)))
}

func expectNext(t *testing.T, ts timers, what string, want time.Time) {
	t.Helper()
	if got, _ := ts.Next(); !got.Equal(want) {
		t.Errorf("%s, the deadline is %v, want %v", what, got, want)
	}
}

func leasedNode(t *testing.T, id uint64, ttl time.Duration) *placement.Node {
	n, err := placement.CompileNode(&v1.Node{Name: fmt.Sprint("n", id), Ttl: durationpb.New(ttl)})
	if err != nil {
		t.Fatal(err)
	}
	n.ID = id
	return n
}

func TestALeaseRestartsOnARenewalANewTTLOrAStall(t *testing.T) {
	l, n := NewLeases(at(0)), leasedNode(t, 1, 10*time.Second)
	l.TrackNode(n, true, at(0))
	l.TrackNode(n, true, at(1))
	expectNext(t, l.timers, "after another edit", at(10))
	l.Renew(n.ID, at(1))
	expectNext(t, l.timers, "after a renewal", at(11))
	l.TrackNode(leasedNode(t, 1, 5*time.Second), true, at(2))
	expectNext(t, l.timers, "after a new ttl", at(7))
	l.Tick(at(2), false)
	expectNext(t, l.timers, "after a short gap", at(7))
	l.Tick(at(5), false)
	expectNext(t, l.timers, "after a stall", at(10))
	if early, due := l.Due(at(9.9), 5), l.Due(at(10), 5); len(early) != 0 || len(due) != 1 || !due[0].OfNode() {
		t.Errorf("due early: %v; on time: %v", early, due)
	}
	l.TrackNode(n, false, at(6))
	expectNext(t, l.timers, "after a removal", time.Time{})
}

func TestATolerationRunsOnWhileItsPodStays(t *testing.T) {
	ts, p := NewTolerations(), &placement.Pod{PodRecord: placement.PodRecord{Namespace: "default", Name: "p", Node: "n1"}}
	ts.Track(p, 60*time.Second, at(0))
	ts.Track(p, 10*time.Second, at(20))
	expectNext(t, ts.timers, "with a second, shorter taint", at(30))
	ts.Track(p, 60*time.Second, at(25))
	expectNext(t, ts.timers, "with that gone again", at(60))
	ts.Track(p, 10*time.Second, at(55))
	expectNext(t, ts.timers, "with it back near the end", at(60))
	p.Node = "n2"
	ts.Track(p, 10*time.Second, at(58))
	expectNext(t, ts.timers, "on another node", at(68))
}

func TestTheBrakeLastsUntilMostNodesHaveBeenBackForATTL(t *testing.T) {
	l := NewLeases(at(0))
	for id := range uint64(4) {
		l.TrackNode(leasedNode(t, id, 10*time.Second), true, at(0))
	}
	l.Renew(0, at(4))
	if l.Outage(4, at(4)) || !l.Outage(4, at(6)) {
		t.Fatal("the outage does not begin when three of four have used half their ttl")
	}
	if l.Recovered(0, 4, at(7)) {
		t.Fatal("it ended with no node back")
	}
	for second := 8.0; second <= 18; second++ {
		l.RenewAll(at(second))
		if got := l.Recovered(0, 4, at(second)); got != (second == 18) {
			t.Errorf("with all back since second 8, recovered is %t at %v", got, second)
		}
	}
}
