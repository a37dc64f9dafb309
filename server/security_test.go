package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/apierror"
	"github.com/schedd-project/schedd/internal/certs"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

const denied = v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED

// A pki issues certificates into one directory.
type pki struct {
	t         testing.TB
	dir       string
	authority *certs.Authority
}

func newPKI(t testing.TB) pki {
	dir := t.TempDir()
	authority, err := certs.Init(dir, time.Now().Add(48*time.Hour))
	must(t, err)
	return pki{t, dir, authority}
}

func (p pki) issueFor(life time.Duration, role access.Role, name string, namespaces ...string) TLSFiles {
	p.t.Helper()
	order := certs.Order{
		Identity: access.Identity{Role: role, Name: name, Namespaces: namespaces}, Until: time.Now().Add(life), Dir: p.dir, Replace: true,
	}
	if role == access.Member {
		order.Hosts = []string{"127.0.0.1"}
	}
	files, err := p.authority.Issue(order)
	must(p.t, err)
	return TLSFiles{Cert: files.Cert, Key: files.Key, CA: files.CA}
}

func (p pki) issue(role access.Role, name string, namespaces ...string) TLSFiles {
	p.t.Helper()
	return p.issueFor(time.Hour, role, name, namespaces...)
}

// as returns a connection with a certificate, or in plain text if there is none.
func (m *member) as(files TLSFiles, options ...grpc.DialOption) *grpc.ClientConn {
	m.t.Helper()
	security := insecure.NewCredentials()
	if files.enabled() {
		source, err := certs.Open(files.paths())
		must(m.t, err)
		security = source.Credentials(nil)
	}
	conn, err := grpc.NewClient("passthrough:///"+m.Addr(), append(options, grpc.WithTransportCredentials(security),
		grpc.WithNoProxy(), grpc.WithContextDialer(m.t.machine.Dial), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(256<<20)))...)
	must(m.t, err)
	m.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func placeIn(namespace, requestID string) *v1.PlaceRequest {
	request := placeRequest("p")
	request.Pods[0].Namespace, request.RequestId = namespace, requestID
	return request
}

// callEmpty makes any call with an empty request, and returns the error before the first answer.
func callEmpty(ctx context.Context, conn *grpc.ClientConn, method string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		return err
	}
	if err := stream.SendMsg(&emptypb.Empty{}); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return stream.RecvMsg(&emptypb.Empty{})
}

// servedMethods asks the member's reflection service.
func (m *member) servedMethods() (methods []string) {
	stream, err := reflectionv1.NewServerReflectionClient(m.conn).ServerReflectionInfo(m.t.Context())
	must(m.t, err)
	must(m.t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	response, err := stream.Recv()
	must(m.t, err)
	for _, service := range response.GetListServicesResponse().GetService() {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.Name))
		must(m.t, err)
		list := found.(protoreflect.ServiceDescriptor).Methods()
		for i := range list.Len() {
			methods = append(methods, fmt.Sprintf("/%s/%s", service.Name, list.Get(i).Name()))
		}
	}
	return methods
}

func TestEveryServedCallIsGated(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startAlone(t, Config{TLS: p.issue(access.Member, "a"), APIListen: anyPort})
		nodeFiles := p.issue(access.Node, "n1")
		plain, node := m.as(TLSFiles{}), m.as(nodeFiles)
		var open []string
		for _, method := range m.servedMethods() {
			if err := (access.Identity{Role: access.Member}).CheckCall(method); err != nil {
				t.Errorf("%s is served, but: %v", method, err)
			}
			eventually(t, method+" is refused in plain text", func() bool {
				return reasonOf(callEmpty(t.Context(), plain, method)) == v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED
			})
			if reasonOf(callEmpty(t.Context(), node, method)) != denied {
				open = append(open, method[strings.LastIndex(method, "/")+1:])
			}
			for _, stranger := range []TLSFiles{{}, {CA: nodeFiles.CA}} {
				m.overHTTP(stranger).post(method, "{}").expectError(http.StatusUnauthorized, "UNAUTHENTICATED", "")
			}
		}
		// An empty Apply or Heartbeat names no other node, and an empty GetPod is invalid.
		want := []string{"Apply", "Check", "GetPod", "Heartbeat", "List", "ServerReflectionInfo", "ServerReflectionInfo", "Status", "Watch", "WhoAmI"}
		if slices.Sort(open); !slices.Equal(open, want) {
			t.Errorf("a node may send an empty request to %v, want %v", open, want)
		}
	})
}

func TestEveryRoleIsGatedAlikeOverHTTP(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startAlone(t, Config{TLS: p.issue(access.Member, "a"), APIListen: anyPort})
		methods := m.servedMethods()
		for _, files := range []TLSFiles{
			p.issue(access.Node, "n1"), p.issue(access.Writer, "w", "web"), p.issue(access.Reader, "r"), p.issue(access.Admin, "ops"), m.config.TLS,
		} {
			conn, client := m.as(files), m.overHTTP(files)
			for _, method := range methods {
				if !isPublic(method) {
					client.post(method, "{}").expectError(http.StatusNotFound, "NOT_SUPPORTED", "there is no call at")
					continue
				}
				want, _ := apierror.Decode(callEmpty(t.Context(), conn, method))
				answer := client.post(method, "{}")
				got := answer.next().Error
				answer.close()
				if got.Message != want.Message || got.Reason != "" && got.Reason != apierror.Info(want.Reason).Reason {
					t.Errorf("%s with %s: HTTP gives %+v, and gRPC %+v", method, files.Cert, got, want)
				}
			}
		}
	})
}

func isPublic(method string) bool {
	return strings.HasPrefix(method, scheduler) || strings.HasPrefix(method, cluster)
}

func TestRolesHoldThroughAFollower(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		c := newTrio(t, Config{})
		for _, m := range c.members {
			m.config.TLS = p.issue(access.Member, m.config.Name)
		}
		c.start()
		leader, followers := c.roles()
		m, ctx := followers[0], t.Context()
		ciFiles := p.issue(access.Writer, "ci", "builds")
		ci, web := v1.NewSchedulerServiceClient(m.as(ciFiles)), v1.NewSchedulerServiceClient(m.as(p.issue(access.Writer, "web", "web")))
		place := func(as v1.SchedulerServiceClient, request *v1.PlaceRequest) (response *v1.PlaceResponse) {
			m.retry(func() (err error) {
				response, err = as.Place(ctx, request)
				return err
			})
			return response
		}

		_, err := ci.Place(ctx, placeIn("web", ""))
		expectReason(t, err, denied)
		m.awaitLog(`msg="denied a call" caller="writer ci"`)

		// One's request id is nothing to another, and is the same on every member.
		first := place(ci, placeIn("builds", "1"))
		place(web, placeIn("web", "1"))
		if again := place(v1.NewSchedulerServiceClient(leader.as(ciFiles)), placeIn("builds", "1")); again.Revision != first.Revision {
			t.Errorf("the repeat is answered at revision %d, and the first at %d", again.Revision, first.Revision)
		}

		// The read before a resync is the member's own; a node could not make it.
		n1, n2 := v1.NewSchedulerServiceClient(m.as(p.issue(access.Node, "n1"))), v1.NewSchedulerServiceClient(m.as(p.issue(access.Node, "n2")))
		m.retry(func() error {
			watch, err := n1.Watch(ctx, &v1.WatchRequest{Node: "n1"})
			must(t, err)
			state, err := watch.Recv()
			if err == nil && len(state.Events) != 3 {
				t.Errorf("got %v, want the node and two pods", state)
			}
			return err
		})
		get := &v1.GetPodRequest{Namespace: "web", Name: "p", Stale: true}
		_, err = n1.GetPod(ctx, get)
		must(t, err)
		_, err = n2.GetPod(ctx, get)
		expectReason(t, err, denied)
		for _, stale := range []bool{true, false} {
			eventually(t, "a pod that does not exist looks like another node's", func() bool {
				_, missing := n2.GetPod(ctx, &v1.GetPodRequest{Namespace: "web", Name: "none", Stale: stale})
				if reasonOf(missing) == notFound {
					t.Fatalf("a node is told: %v", missing)
				}
				return missing.Error() == err.Error()
			})
		}

		// The leader is told who called, and judges too.
		get.Stale = false
		time.Sleep(telemetry.RepeatInterval) // it has just logged a denial from the same follower
		eventually(t, "the leader denies a forwarded call", func() bool {
			leader, followers := c.roles()
			name := rand.Text()
			_, err := v1.NewSchedulerServiceClient(followers[0].as(p.issue(access.Node, name))).GetPod(ctx, get)
			return reasonOf(err) == denied && strings.Contains(leader.logs.String(), `caller="node `+name)
		})
	})
}

func TestReportsKeepToTheirNodeAndNamespaces(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		c := newTrio(t, Config{})
		for _, m := range c.members {
			m.config.TLS = p.issue(access.Member, m.config.Name)
		}
		c.start()
		_, followers := c.roles()
		m, ctx := followers[0], t.Context()
		as := func(role access.Role, name string, namespaces ...string) v1.SchedulerServiceClient {
			return v1.NewSchedulerServiceClient(m.as(p.issue(role, name, namespaces...)))
		}
		n1, n2, web, ci, reader := as(access.Node, "n1"), as(access.Node, "n2"), as(access.Writer, "web", "web"), as(access.Writer, "ci", "builds"), as(access.Reader, "r")
		m.retry(func() error {
			_, err := web.Apply(ctx, &v1.ApplyRequest{Groups: []*v1.Group{{Namespace: "web", Name: "g", Replicas: new(int32(1))}}})
			return err
		})
		report := func(node string, state v1.Task_State) *v1.ReportRequest {
			return &v1.ReportRequest{Node: node, Reports: []*v1.Report{{Namespace: "web", Name: "g-0", State: state}}}
		}
		answer := func(as v1.SchedulerServiceClient, request *v1.ReportRequest) *v1.Answer {
			var response *v1.ReportResponse
			m.retry(func() (err error) {
				response, err = as.Report(ctx, request)
				return err
			})
			return response.Answers[0]
		}
		expectStates := func(as v1.SchedulerServiceClient, node string, want ...v1.Task_State) {
			t.Helper()
			var list *v1.ListTasksResponse
			m.retry(func() (err error) {
				list, err = as.ListTasks(ctx, &v1.ListTasksRequest{Namespace: "web", Node: node})
				return err
			})
			if !slices.EqualFunc(list.Tasks, want, func(task *v1.Task, state v1.Task_State) bool { return task.State == state }) {
				t.Errorf("the tasks are %v, want %v", list.Tasks, want)
			}
		}

		answer(n1, report("n1", v1.Task_STATE_STARTING))
		expectStates(n1, "n1", v1.Task_STATE_STARTING)
		answer(web, report("", v1.Task_STATE_READY))
		expectStates(web, "", v1.Task_STATE_READY)

		for _, other := range []v1.SchedulerServiceClient{n2, ci, reader} {
			for _, node := range []string{"", "n1"} {
				_, err := other.Report(ctx, report(node, v1.Task_STATE_FAILED))
				expectReason(t, err, denied)
				if other != reader {
					_, err = other.ListTasks(ctx, &v1.ListTasksRequest{Namespace: "web", Node: node})
					expectReason(t, err, denied)
				}
			}
		}
		// In its own name, a node finds no pod that is elsewhere.
		for _, state := range []v1.Task_State{v1.Task_STATE_UNREADY, v1.Task_STATE_STOPPED, v1.Task_STATE_FAILED} {
			if got := answer(n2, report("n2", state)); got.Action != v1.Answer_ACTION_STOP || got.Uid != "" || strings.Contains(got.Reason, "n1") {
				t.Errorf("another node's report of %v got %v", state, got)
			}
		}
		expectStates(n2, "n2")
		expectStates(reader, "", v1.Task_STATE_READY)

		pause := &v1.SteerRolloutRequest{Group: &v1.GroupRef{Namespace: "web", Name: "g"}, Action: v1.SteerRolloutRequest_ACTION_PAUSE}
		for _, other := range []v1.SchedulerServiceClient{n1, ci, reader} {
			_, err := other.SteerRollout(ctx, pause)
			expectReason(t, err, denied)
		}
		m.retry(func() error {
			steered, err := web.SteerRollout(ctx, pause)
			if err == nil && !steered.Status.Paused {
				t.Errorf("the group has %v after a pause", steered.Status)
			}
			return err
		})
	})
}

func TestOnlyMembersVouchAndSpeakRaft(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startAlone(t, Config{TLS: p.issue(access.Member, "a")})
		adminFiles := p.issue(access.Admin, "ops")
		admin := v1.NewSchedulerServiceClient(m.as(adminFiles))
		with := func(header, value string) context.Context {
			return metadata.AppendToOutgoingContext(t.Context(), header, value)
		}

		for _, ctx := range []context.Context{with(admission.CallerHeader, "schedd://member/a"), with(admission.ForwardedHeader, m.dir.Roster.Cluster.String())} {
			_, err := admin.Place(ctx, placeRequest("p"))
			expectReason(t, err, denied)
		}
		for _, caller := range []string{"schedd://reader/r", "schedd://future/r"} {
			_, err := m.Place(with(admission.CallerHeader, caller), placeRequest("p"))
			expectReason(t, err, denied)
		}
		m.expectPods()

		source, err := certs.Open(adminFiles.paths())
		must(t, err)
		for want, sec := range map[string]*listener.TLS{"only members speak Raft": {Source: source}, "it is a member without TLS": nil} {
			raw, err := t.machine.Dial(t.Context(), m.Addr())
			must(t, err)
			conn, err := sec.OpenRaft(t.Context(), raw, m.Addr())
			if err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
			if _ = raw.Close(); err == nil {
				t.Error("the member greets a stranger")
			}
			m.awaitLog(want)
		}
	})
}

func TestAWatchEndsWithItsCertificate(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startAlone(t, Config{TLS: p.issue(access.Member, "a")})
		var watch grpc.ServerStreamingClient[v1.WatchResponse]
		var err error
		eventually(t, "a watch starts in time", func() bool {
			reader := v1.NewSchedulerServiceClient(m.as(p.issueFor(4*time.Second, access.Reader, "brief")))
			if watch, err = reader.Watch(t.Context(), &v1.WatchRequest{}); err == nil {
				_, err = watch.Recv()
			}
			return err == nil
		})
		m.awaitLog("the certificate of reader brief expired at")
		for err == nil {
			_, err = watch.Recv()
		}
		if status.Code(err) != codes.Unavailable {
			t.Errorf("the watch ended with %v", err)
		}
	})
}

func (m *member) awaitAlarms(want ...v1.Alarm_Kind) {
	m.t.Helper()
	eventually(m.t, "the alarms are as wanted", func() bool {
		return slices.EqualFunc(m.status(false).Alarms, want, func(a *v1.Alarm, kind v1.Alarm_Kind) bool { return a.Kind == kind })
	})
}

func TestAMemberTakesUpNewFiles(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		// With the minutes that it is dated back, this is the last fifth of its life.
		files := p.issueFor(70*time.Second, access.Member, "a")
		m := startAlone(t, Config{TLS: files})
		m.awaitAlarms(v1.Alarm_KIND_CERTIFICATE_EXPIRING)

		must(t, os.Truncate(files.Key, 50))
		m.awaitAlarms(v1.Alarm_KIND_CERTIFICATE_EXPIRING, v1.Alarm_KIND_CERTIFICATE_UNUSABLE)
		_, err := v1.NewSchedulerServiceClient(m.as(p.issue(access.Admin, "ops"))).ListNodes(t.Context(), &v1.ListNodesRequest{Stale: true})
		must(t, err)

		p.issue(access.Member, "a")
		m.awaitAlarms()
		m.awaitLog(`msg="alarm cleared" kind=certificate_expiring`)
	})
}

func TestAMemberNeedsItsOwnCertificate(t *testing.T) {
	simulate(t, func(t *world) {
		m := newMember(t, Config{Name: "a", Listen: "127.0.0.1:0", TLS: newPKI(t).issue(access.Member, "b")})
		m.expectRefusal(m.config, "is that of member b, and this is member a")
	})
}

func TestExposure(t *testing.T) {
	const away = "192.0.2.1:7070"
	tls := TLSFiles{Cert: "a.crt"}
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{Listen: away}, "--tls-cert"},
		{Config{Listen: away, TLS: tls}, ""},
		{Config{Listen: away, TLS: TLSFiles{CA: "ca.crt"}}, "need --tls-cert"},
		{Config{APIListen: "127.0.0.1:7080"}, ""},
		{Config{APIListen: "7080"}, "--api-listen \"7080\": want HOST:PORT"},
		{Config{APIListen: ":7080"}, "not a loopback address"},
		{Config{APIListen: away}, "--tls-cert"},
		{Config{APIListen: away, TLS: tls}, ""},
		{Config{APIListen: away, Insecure: true}, ""},
		{Config{APIListen: DefaultListen}, "the address of --listen"},
		{Config{APIListen: "127.0.0.1:9090", HTTPListen: "127.0.0.1:9090"}, "the address of --http-listen"},
		{Config{HTTPListen: "127.0.0.1:9090"}, ""},
		{Config{HTTPListen: DefaultListen}, "a port of its own"},
		{Config{HTTPListen: "9090"}, "want HOST:PORT"},
		{Config{HTTPListen: ":9090"}, "not a loopback address"},
		{Config{HTTPListen: away, TLS: tls}, "add --http-tls"},
		{Config{HTTPListen: away, TLS: tls, HTTPTLS: true}, ""},
		{Config{HTTPListen: away, Insecure: true}, ""},
		{Config{HTTPListen: away, HTTPTLS: true}, "--http-tls needs"},
	} {
		c.config.DataDir = "unused"
		if err := c.config.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.config, err, c.want)
		}
	}
}
