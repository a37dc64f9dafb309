package admission

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

// These tests are a transport of their own, which speaks JSON and has no server.

const (
	denied     = v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED
	overloaded = v1.ErrorReason_ERROR_REASON_OVERLOADED
	allowed    = v1.ErrorReason_ERROR_REASON_UNSPECIFIED

	placeInBuilds = `{"requestId": "1", "pods": [{"namespace": "builds", "name": "p"}]}`
)

var (
	member = &access.Identity{Role: access.Member, Name: "b"}
	writer = &access.Identity{Role: access.Writer, Name: "ci", Namespaces: []string{"builds"}}
	reader = &access.Identity{Role: access.Reader, Name: "dashboard"}
)

type transport struct {
	*Controller
	t    *testing.T
	logs bytes.Buffer
}

func newTransport(t *testing.T, limits Limits) *transport {
	tr := &transport{t: t}
	log := slog.New(slog.NewTextHandler(&tr.logs, nil))
	tr.Controller = New(Options{
		Member: "a", Cluster: "ours", Denies: func(string) bool { return false }, Limits: limits,
		Log: log, Metrics: telemetry.NewMetrics(), Warnings: &telemetry.Warnings{Log: log},
	})
	t.Cleanup(func() {
		for r := range resources {
			if used := tr.pool.used[r].Load(); used != 0 {
				t.Errorf("%d %v are still counted", used, r)
			}
		}
	})
	return tr
}

func (tr *transport) from(peer *access.Identity) Origin {
	near, _ := net.Pipe()
	conn, err := tr.Connect(near, peer)
	if err != nil {
		tr.t.Fatal(err)
	}
	tr.t.Cleanup(func() { _ = conn.Close() })
	return Origin{Conn: conn}
}

// place makes a call, and runs handle if that is admitted.
func (tr *transport) place(from Origin, body string, handle func(context.Context, *v1.PlaceRequest)) error {
	method := tr.Method(v1.SchedulerService_ServiceDesc.ServiceName, "Place")
	_, err := method.Unary(tr.t.Context(), from, func(call *Call) (proto.Message, error) {
		request := &v1.PlaceRequest{}
		err := call.Receive(request, func() error {
			if err := call.Charge(len(body), strings.Count(body, "{")); err != nil {
				return err
			}
			return protojson.Unmarshal([]byte(body), request)
		})
		if err == nil {
			handle(call, request)
		}
		return &v1.PlaceResponse{}, err
	})
	return err
}

func (tr *transport) expect(want v1.ErrorReason, from Origin, body string) {
	tr.t.Helper()
	handled := false
	err := tr.place(from, body, func(context.Context, *v1.PlaceRequest) { handled = true })
	if failure, _ := apierror.Decode(err); failure.Reason != want || handled != (want == allowed) {
		tr.t.Errorf("got %v, want %v; that the handler ran is %t", err, want, handled)
	}
}

func TestCallsAreAuthorised(t *testing.T) {
	tr := newTransport(t, Limits{})
	tr.expect(allowed, tr.from(nil), placeInBuilds)
	tr.expect(allowed, tr.from(writer), placeInBuilds)
	tr.expect(denied, tr.from(writer), `{"pods": [{"namespace": "web", "name": "p"}]}`)
	tr.expect(denied, tr.from(reader), "it is not even read")
}

func TestOnlyMembersOfTheClusterCallForOthers(t *testing.T) {
	tr := newTransport(t, Limits{})
	via := func(peer *access.Identity, cluster string, caller *access.Identity) Origin {
		return Origin{Conn: tr.from(peer).Conn, Forwarded: []string{cluster}, Caller: []string{caller.URI().String()}}
	}
	tr.expect(allowed, via(member, "ours", writer), placeInBuilds)
	tr.expect(denied, via(member, "ours", reader), placeInBuilds)
	tr.expect(denied, via(reader, "ours", writer), placeInBuilds)
	tr.expect(v1.ErrorReason_ERROR_REASON_NO_LEADER, via(member, "theirs", writer), placeInBuilds)

	t.Log("the handler finds the caller, and a request id is scoped only by the first member")
	for forwarded, from := range map[bool]Origin{false: tr.from(writer), true: via(member, "ours", writer)} {
		err := tr.place(from, placeInBuilds, func(ctx context.Context, request *v1.PlaceRequest) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			call := CallOf(ctx)
			if call.Caller.Name != writer.Name || call.Forwarded() != forwarded || (request.RequestId == "1") != forwarded {
				t.Errorf("the call is for %v, with the id %q; that it was forwarded is %t", call.Caller, request.RequestId, call.Forwarded())
			}
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestCallsAreMetered(t *testing.T) {
	for _, r := range []Resource{OpenCalls, BufferedBytes} {
		limits := DefaultLimits
		limits[r] = shares // the first call uses up its caller's share
		tr := newTransport(t, limits)
		err := tr.place(tr.from(writer), placeInBuilds, func(context.Context, *v1.PlaceRequest) {
			tr.expect(overloaded, tr.from(writer), placeInBuilds)
			tr.expect(allowed, tr.from(member), placeInBuilds)
		})
		if err != nil {
			t.Error(err)
		}
		tr.expect(allowed, tr.from(writer), placeInBuilds)
	}
}

func TestPanicInAHandlerCostsOnlyItsCall(t *testing.T) {
	tr := newTransport(t, Limits{})
	unary := tr.place(tr.from(nil), placeInBuilds, func(context.Context, *v1.PlaceRequest) { panic("a bug") })
	stream := tr.Method(v1.SchedulerService_ServiceDesc.ServiceName, "Watch").Stream(t.Context(), tr.from(nil), false, func(*Call) error { panic("a bug") })
	for _, err := range []error{unary, stream} {
		if failure, _ := apierror.Decode(err); failure.Reason != v1.ErrorReason_ERROR_REASON_INTERNAL {
			t.Errorf("got %v", err)
		}
	}
	if !strings.Contains(tr.logs.String(), "a bug") {
		t.Error("the log does not have the cause")
	}
}
