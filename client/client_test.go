package client_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/schedd-project/schedd/client"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestNewChecksAddresses(t *testing.T) {
	connect(t, []string{"127.0.0.1:7070", "127.0.0.1:7070", "[::1]:1", "[fe80::1%eth0]:7070", "schedd_1.example.:65535"})

	for address, want := range map[string]string{
		"":                "want HOST:PORT",
		"db1":             "want HOST:PORT",
		"::1:7070":        "[::1]:7070",
		"http://db1:7070": "without a scheme",
		"a:7070,b:7070":   "give each member separately",
		":7070":           "write 127.0.0.1:7070",
		"db1:":            "not a number from 1 to 65535",
		"db1:0":           "not a number from 1 to 65535",
		"db1:65536":       "not a number from 1 to 65535",
		"db1:http":        "not a number from 1 to 65535",
		"db 1:7070":       "not a host name",
		"a=db1:7070":      "not a host name",
	} {
		_, err := client.New([]string{"127.0.0.1:7070", address})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), fmt.Sprintf("%q", address)) {
			t.Errorf("New(%q) = %v, want an error that quotes it and says %q", address, err, want)
		}
	}
	if _, err := client.New(nil); err == nil {
		t.Error("New accepts no addresses")
	}
}

func TestRequestIDs(t *testing.T) {
	f := startFake(t, answers(errUnknown, errNoLeader, nil))
	c := connect(t, []string{f.address})
	req := &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "web"}}, NoQueue: true, Replaces: &v1.PodRef{Name: "old"}}
	req.ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 0x01}) // field 127, from a newer API
	original := proto.CloneOf(req)
	for _, r := range []*v1.PlaceRequest{req, req, {RequestId: "mine"}} {
		if _, err := c.Place(patient(t), r); err != nil {
			t.Fatal(err)
		}
	}
	if !proto.Equal(req, original) {
		t.Errorf("the caller's request became %v", req)
	}

	var ids []string
	for _, got := range f.received() {
		ids = append(ids, got.(*v1.PlaceRequest).GetRequestId())
	}
	if len(ids) != 5 || ids[0] == "" || ids[1] != ids[0] || ids[2] != ids[0] || ids[3] == "" || ids[3] == ids[0] || ids[4] != "mine" {
		t.Fatalf("got ids %q, want one for three attempts, another for the next call, and then the caller's", ids)
	}
	original.RequestId = ids[0]
	if got := f.received()[0]; !proto.Equal(got, original) {
		t.Errorf("the member got %v, want %v", got, original)
	}
}

// A new call that changes the state must have a request id, or be added here.
func TestEveryCallIsSafeToRepeat(t *testing.T) {
	// A removal names the member's id, a report its task, and neither a restore nor a part of output is repeated.
	harmless := regexp.MustCompile(`^(Get.*|List.*|Explain|Audit|Rebalance|Simulate|Diff|Watch|Status|WhoAmI|Renew|Heartbeat|Report|History|` +
		`RemoveMember|TransferLeadership|SaveSnapshot|RestoreSnapshot|Logs|OfferLogs|SendLogs)$`)
	for _, file := range []protoreflect.FileDescriptor{v1.File_schedd_v1_scheduler_proto, v1.File_schedd_v1_cluster_proto} {
		methods := file.Services().Get(0).Methods()
		for i := range methods.Len() {
			m := methods.Get(i)
			if m.Input().Fields().ByName("request_id") == nil && !harmless.MatchString(string(m.Name())) {
				t.Errorf("%s has no request id, so a retry would run it twice", m.Name())
			}
		}
	}
}

func TestClose(t *testing.T) {
	arrived := make(chan struct{})
	f := startFake(t, func(ctx context.Context, _ int) error {
		close(arrived)
		<-ctx.Done()
		return nil
	})
	sending, connecting := connect(t, []string{f.address}), connect(t, []string{"down:1"}, routes(nil))
	ctx, sent, unsent := patient(t), make(chan error, 1), make(chan error, 1)
	go func() { unsent <- place(ctx, connecting) }()
	go func() { sent <- place(ctx, sending) }()
	select {
	case <-arrived:
	case err := <-sent:
		t.Fatal(err)
	}

	for _, c := range []*client.Client{sending, connecting, sending} {
		if err := c.Close(); err != nil {
			t.Fatal(err)
		}
	}
	checkError(t, <-sent, "unknown", codes.Canceled)
	checkError(t, <-unsent, "", codes.Canceled)
	checkError(t, place(ctx, sending), "", codes.Canceled)
	if ctx.Err() != nil {
		t.Error("the calls outlived Close until their deadline")
	}
}

func TestFailedPageFailsTheWholeList(t *testing.T) {
	c := connect(t, []string{startFake(t, answers(nil, errInternal)).address})
	all, err := c.AllPods(patient(t), nil)
	checkError(t, err, "refused", codes.Internal)
	if all != nil {
		t.Errorf("got a partial list: %v", all)
	}
}
