package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/testing/testrun"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func TestMain(m *testing.M) {
	testrun.OneThreadIfRace()
	goleak.VerifyTestMain(m)
}

var (
	errNoLeader   = apierror.New(v1.ErrorReason_ERROR_REASON_NO_LEADER, "an election is under way")
	errOverloaded = apierror.New(v1.ErrorReason_ERROR_REASON_OVERLOADED, "the queue is full")
	errUnknown    = apierror.New(v1.ErrorReason_ERROR_REASON_OUTCOME_UNKNOWN, "the leader changed")
	errInternal   = apierror.New(v1.ErrorReason_ERROR_REASON_INTERNAL, "a fault")
	errDiffers    = apierror.New(v1.ErrorReason_ERROR_REASON_SPEC_DIFFERS, "another spec")
)

// A script answers a fake member's nth call, counting from 0. Nil is success.
type script func(ctx context.Context, n int) error

// answers is a script that gives each answer in turn, and the last for ever.
func answers(errs ...error) script {
	return func(_ context.Context, n int) error { return errs[min(n, len(errs)-1)] }
}

// forwardsTo is a script that succeeds and names a leader.
func forwardsTo(leader string) script {
	return func(ctx context.Context, _ int) error {
		return grpc.SetTrailer(ctx, metadata.Pairs("schedd-leader", leader))
	}
}

// A fake is a gRPC server that follows a script and records its requests.
type fake struct {
	v1.UnimplementedSchedulerServiceServer
	v1.UnimplementedClusterServiceServer
	address string
	server  *grpc.Server
	script  script

	mu       sync.Mutex
	requests []proto.Message
	members  []*v1.Member // what it says when a client asks for them
	cluster  string
}

func startFake(t *testing.T, s script, opts ...grpc.ServerOption) *fake {
	t.Helper()
	listener := listen(t)
	f := &fake{address: listener.Addr().String(), server: grpc.NewServer(opts...), script: s}
	v1.RegisterSchedulerServiceServer(f.server, f)
	v1.RegisterClusterServiceServer(f.server, f)
	go func() { _ = f.server.Serve(listener) }()
	t.Cleanup(f.server.Stop)
	return f
}

func (f *fake) serve(ctx context.Context, req proto.Message) error {
	f.mu.Lock()
	n := len(f.requests)
	f.requests = append(f.requests, req)
	f.mu.Unlock()
	return f.script(ctx, n)
}

func (f *fake) received() []proto.Message {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

func (f *fake) calls() int { return len(f.received()) }

func (f *fake) Place(ctx context.Context, req *v1.PlaceRequest) (*v1.PlaceResponse, error) {
	return &v1.PlaceResponse{Pods: req.GetPods()}, f.serve(ctx, req)
}

func (f *fake) Rebalance(ctx context.Context, req *v1.RebalanceRequest) (*v1.RebalanceResponse, error) {
	return &v1.RebalanceResponse{}, f.serve(ctx, req)
}

func (f *fake) GetPod(ctx context.Context, req *v1.GetPodRequest) (*v1.GetPodResponse, error) {
	return &v1.GetPodResponse{}, f.serve(ctx, req)
}

func (f *fake) ListPods(ctx context.Context, req *v1.ListPodsRequest) (*v1.ListPodsResponse, error) {
	return &v1.ListPodsResponse{NextPageToken: "more"}, f.serve(ctx, req)
}

func (f *fake) Status(ctx context.Context, req *v1.StatusRequest) (*v1.StatusResponse, error) {
	if req.GetLocal() {
		f.mu.Lock()
		defer f.mu.Unlock()
		return &v1.StatusResponse{Members: f.members, ClusterId: f.cluster}, nil
	}
	return &v1.StatusResponse{}, f.serve(ctx, req)
}

// lists makes the fake name these addresses as the cluster's members.
func (f *fake) lists(addresses ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, address := range addresses {
		f.members = append(f.members, &v1.Member{Address: address})
	}
}

// joins makes the fake name this cluster as its own.
func (f *fake) joins(cluster string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cluster = cluster
}

// streamKey finds a watch's stream in the context that its script gets.
type streamKey struct{}

func (f *fake) Watch(req *v1.WatchRequest, stream grpc.ServerStreamingServer[v1.WatchResponse]) error {
	return f.serve(context.WithValue(stream.Context(), streamKey{}, stream), req)
}

// streams is a script for a watch that sends the messages and ends with err. With
// nil it falls silent instead.
func streams(err error, messages ...*v1.WatchResponse) script {
	return func(ctx context.Context, _ int) error {
		for _, m := range messages {
			if err := ctx.Value(streamKey{}).(grpc.ServerStream).SendMsg(m); err != nil {
				return err
			}
		}
		if err == nil {
			<-ctx.Done()
		}
		return err
	}
}

// inTurn is a script that follows each script for one call, and the last for ever.
func inTurn(scripts ...script) script {
	return func(ctx context.Context, n int) error { return scripts[min(n, len(scripts)-1)](ctx, n) }
}

func (f *fake) Renew(ctx context.Context, req *v1.RenewRequest) (*v1.RenewResponse, error) {
	return &v1.RenewResponse{}, f.serve(ctx, req)
}

// routes is an option under which the client can reach only the given addresses,
// each standing for a real one. Any other is refused without touching a network.
func routes(to map[string]string) client.Option {
	return client.WithDialOptions(grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if to[address] == "" {
			return nil, errors.New("connection refused")
		}
		return dial(ctx, to[address])
	}))
}

// A relay passes connections on to a server. While it is frozen it accepts
// connections and swallows their bytes, like a black hole.
type relay struct {
	address string
	frozen  atomic.Bool
}

func startRelay(t *testing.T, to string) *relay {
	t.Helper()
	listener := listen(t)
	r := &relay{address: listener.Addr().String()}
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			back, err := dial(t.Context(), to)
			if err != nil {
				_ = front.Close()
				continue
			}
			go r.pass(front, back)
			go r.pass(back, front)
		}
	}()
	return r
}

func (r *relay) pass(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && !r.frozen.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func connect(t *testing.T, servers []string, opts ...client.Option) *client.Client {
	t.Helper()
	if isFast(t) {
		opts = slices.Insert(opts, 0, client.WithDialOptions(grpc.WithContextDialer(dial)))
	}
	c, err := client.New(servers, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// within returns a context that ends after d.
func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// patient returns a context whose deadline only a failing test reaches.
func patient(t *testing.T) context.Context { return within(t, time.Minute) }

func place(ctx context.Context, c *client.Client) error {
	_, err := c.Place(ctx, &v1.PlaceRequest{Pods: []*v1.Pod{{Name: "web"}}})
	return err
}

func mustPlace(t *testing.T, c *client.Client) {
	t.Helper()
	if err := place(patient(t), c); err != nil {
		t.Fatal(err)
	}
}

// placeUntil places pods until the condition holds.
func placeUntil(t *testing.T, c *client.Client, condition func() bool) {
	t.Helper()
	for ctx := patient(t); !condition(); {
		if err := place(ctx, c); err != nil {
			t.Fatal(err)
		}
	}
}

// checkError checks an error's code and kind, and that it is of no other kind.
// The kinds are "refused", "unknown", "unreachable", and "" for none of them.
func checkError(t *testing.T, err error, kind string, code codes.Code) {
	t.Helper()
	var got string
	if _, ok := errors.AsType[*client.Error](err); ok {
		got += "refused"
	}
	if errors.Is(err, client.ErrOutcomeUnknown) {
		got += "unknown"
	}
	if errors.Is(err, client.ErrUnreachable) {
		got += "unreachable"
	}
	if got != kind || status.Code(err) != code {
		t.Fatalf("got an error of kind %q and code %v, want %q and %v: %v", got, status.Code(err), kind, code, err)
	}
	if id := client.RequestID(err); (id != "") != (kind == "unknown") {
		t.Errorf("RequestID = %q for an error of kind %q", id, kind)
	}
}
