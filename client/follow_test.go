package client_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// changes returns a message with an event for each named pod.
func changes(revision uint64, pods ...string) *v1.WatchResponse {
	m := &v1.WatchResponse{Revision: revision}
	for _, name := range pods {
		m.Events = append(m.Events, &v1.Event{Object: &v1.Event_Pod{Pod: &v1.Pod{Name: name}}})
	}
	return m
}

func resync(revision uint64, pods ...string) *v1.WatchResponse {
	m := changes(revision, pods...)
	m.Resync = true
	return m
}

// collect describes each response, up to the revision last or an error.
func collect(watch iter.Seq2[*v1.WatchResponse, error], last uint64) (got []string, err error) {
	for m, err := range watch {
		if err != nil {
			return got, err
		}
		words := []string{fmt.Sprint(m.GetRevision())}
		if m.GetResync() {
			words = append(words, "resync")
		}
		for _, e := range m.GetEvents() {
			words = append(words, e.GetPod().GetName())
		}
		if got = append(got, strings.Join(words, " ")); m.GetRevision() == last {
			break
		}
	}
	return got, nil
}

func TestFollow(t *testing.T) {
	errReset := status.Error(codes.Internal, "stream terminated by RST_STREAM")
	for _, tc := range []struct {
		name    string
		after   uint64
		streams []script
		want    []string // up to revision 9
		resumes []uint64 // what each stream was asked for
	}{{
		name: "parts are joined", after: 1,
		streams: []script{streams(nil, changes(0, "a"), changes(2, "b"), changes(9, "c"))},
		want:    []string{"2 a b", "9 c"}, resumes: []uint64{1},
	}, {
		name: "a revision that is cut off comes once", after: 1,
		streams: []script{streams(errNoLeader, changes(2, "a"), changes(0, "b")), streams(nil, changes(0, "b"), changes(9, "c"))},
		want:    []string{"2 a", "9 b c"}, resumes: []uint64{1, 2},
	}, {
		name:    "a state that is cut off comes once",
		streams: []script{streams(errReset, resync(0, "a")), streams(nil, resync(0, "b"), changes(9, "c"))},
		want:    []string{"9 resync b c"}, resumes: []uint64{0, 0},
	}, {
		name: "a resync replaces a part", after: 1,
		streams: []script{streams(nil, changes(2, "a"), changes(0, "b"), resync(9, "c"))},
		want:    []string{"2 a", "9 resync c"}, resumes: []uint64{1},
	}, {
		name:    "an empty cluster has a state too",
		streams: []script{streams(nil, resync(0), changes(0), changes(9, "a"))},
		want:    []string{"0 resync", "9 a"}, resumes: []uint64{0},
	}, {
		name: "progress moves the watch on, and never back", after: 3,
		streams: []script{streams(errNoLeader, changes(2)), streams(errOverloaded, changes(7)), answers(nil), streams(nil, changes(9, "a"))},
		want:    []string{"9 a"}, resumes: []uint64{3, 3, 7, 7},
	}, {
		name: "a silent stream is left", after: 1,
		streams: []script{streams(nil, changes(2, "a")), streams(nil, changes(9, "b"))},
		want:    []string{"2 a", "9 b"}, resumes: []uint64{1, 2},
	}, {
		name: "another cluster's changes give way to its state", after: 1,
		streams: []script{
			from("old", streams(errNoLeader, changes(2, "a"))),
			from("new", streams(errNoLeader, changes(3, "b"))),
			from("new", streams(errNoLeader, resync(3, "b", "c"))),
			from("new", streams(nil, changes(9, "d"))),
		},
		want: []string{"2 a", "3 resync b c", "9 d"}, resumes: []uint64{1, 2, 0, 3},
	}, {
		name: "a member that names no cluster changes nothing", after: 1,
		streams: []script{
			from("old", streams(errNoLeader, changes(2, "a"))),
			streams(errNoLeader, changes(3, "b")),
			from("old", streams(errNoLeader, changes(4, "c"))),
			streams(errNoLeader, changes(5, "d")),
			from("new", streams(nil)),
			from("new", streams(nil, resync(9, "e"))),
		},
		want: []string{"2 a", "3 b", "4 c", "5 d", "9 resync e"}, resumes: []uint64{1, 2, 3, 4, 5, 0},
	}, {
		name:    "another cluster's state is taken at once",
		streams: []script{from("old", streams(errNoLeader, resync(0, "a"))), from("new", streams(nil, resync(9, "b")))},
		want:    []string{"9 resync b"}, resumes: []uint64{0, 0},
	}, {
		name: "a member takes back what it sent", after: 1,
		streams: []script{disowned(streams(errNoLeader, changes(2, "a"))), answers(errNoLeader), streams(nil, resync(9, "b"))},
		want:    []string{"2 a", "9 resync b"}, resumes: []uint64{1, 0, 0},
	}} {
		t.Run(tc.name, func(t *testing.T) {
			inFastTime(t, func(t *testing.T) {
				f, request := startFake(t, inTurn(tc.streams...)), &v1.WatchRequest{AfterRevision: tc.after, Node: "n1"}
				got, err := collect(connect(t, []string{f.address}).Follow(within(t, beforeKeepalive), request), 9)
				if err != nil || !slices.Equal(got, tc.want) {
					t.Errorf("got %q, %v; want %q", got, err, tc.want)
				}
				var resumes []uint64
				for _, m := range f.received() {
					if r := m.(*v1.WatchRequest); r.GetNode() == "n1" {
						resumes = append(resumes, r.GetAfterRevision())
					}
				}
				if !slices.Equal(resumes, tc.resumes) || request.GetAfterRevision() != tc.after {
					t.Errorf("streams began after %v, want %v; the caller's request is now %v", resumes, tc.resumes, request)
				}
			})
		})
	}
}

func TestFollowEndsWithAnError(t *testing.T) {
	follow := func(ctx context.Context, c *client.Client, r *v1.WatchRequest) error {
		_, err := collect(c.Follow(ctx, r), 9)
		return err
	}
	member := func(s script) *client.Client { return connect(t, []string{startFake(t, s).address}) }

	checkError(t, follow(patient(t), member(answers(errNoLeader, errDiffers)), nil), "refused", codes.AlreadyExists)
	checkError(t, follow(patient(t), member(streams(nil)), &v1.WatchRequest{Node: "\xff"}), "refused", codes.InvalidArgument)
	nowhere := connect(t, []string{"down:1"}, routes(nil), client.WithConnectTimeout(time.Millisecond))
	checkError(t, follow(patient(t), nowhere, nil), "unreachable", codes.Unavailable)

	if err := follow(within(t, 100*time.Millisecond), member(streams(nil)), nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}

	c := member(streams(nil, resync(1)))
	var last error
	for _, last = range c.Follow(patient(t), nil) {
		_ = c.Close()
	}
	checkError(t, last, "", codes.Canceled)
}

func TestFollowOutlastsTheConnectTimeout(t *testing.T) {
	inFastTime(t, func(t *testing.T) {
		const timeout = 2 * time.Second
		f := startFake(t, streams(nil, resync(1)))
		ctx, cancel := context.WithCancel(patient(t))
		defer cancel()
		var last error
		for _, last = range connect(t, []string{f.address}, client.WithConnectTimeout(timeout)).Follow(ctx, nil) {
			if last == nil {
				f.server.Stop()
				time.AfterFunc(2*timeout, cancel)
			}
		}
		if !errors.Is(last, context.Canceled) {
			t.Errorf("got %v, want the context's error", last)
		}
	})
}

// from makes a stream name its cluster.
func from(cluster string, s script) script {
	return func(ctx context.Context, n int) error {
		return cmp.Or(grpc.SendHeader(ctx, metadata.Pairs("schedd-cluster", cluster)), s(ctx, n))
	}
}

// disowned makes a stream end by taking back what it sent.
func disowned(s script) script {
	return func(ctx context.Context, n int) error {
		return cmp.Or(grpc.SetTrailer(ctx, metadata.Pairs("schedd-resync", "true")), s(ctx, n))
	}
}

func TestFollowWithProgressNeverGoesBack(t *testing.T) {
	f := startFake(t, streams(nil, resync(3, "a"), changes(5), changes(4), changes(9, "b")))
	got, err := collect(connect(t, []string{f.address}).FollowWithProgress(patient(t), nil), 9)
	if want := []string{"3 resync a", "5", "5", "9 b"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAStrandedWatchResumesOnAMemberThatItIsToldOf(t *testing.T) {
	gone, joined := startFake(t, streams(nil, resync(3, "a"))), startFake(t, streams(nil, changes(9, "b")))
	gone.joins("ours")
	joined.joins("ours")
	c := connect(t, []string{gone.address})
	next, stop := iter.Pull2(c.Follow(patient(t), nil))
	defer stop()
	if _, err, _ := next(); err != nil {
		t.Fatal(err)
	}
	gone.server.Stop()
	members := []*v1.Member{{Address: joined.address}}

	c.LearnMembers(&v1.StatusResponse{ClusterId: "theirs", Members: members})
	resumed := make(chan *v1.WatchResponse, 1)
	go func() {
		m, _, _ := next()
		resumed <- m
	}()
	select {
	case m := <-resumed:
		t.Fatalf("got %v through the status of another cluster", m)
	case <-time.After(300 * time.Millisecond): // by now it waits for the member that has gone
	}
	c.LearnMembers(&v1.StatusResponse{ClusterId: "ours", Members: members})
	if m := <-resumed; m.GetRevision() != 9 {
		t.Errorf("got %v, want revision 9", m)
	}
}
