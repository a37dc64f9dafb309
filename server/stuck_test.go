package server

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/schedd-project/schedd/internal/access"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/sequencer"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

const (
	stuckLine = `msg="the scheduler is stuck"`
	slowLine  = `msg="a call held the state for long"`
)

// A trap, once it is set, keeps whoever passes it waiting.
type trap struct {
	isSet  atomic.Bool
	opened chan struct{}
}

func newTrap() *trap { return &trap{opened: make(chan struct{})} }

func (p *trap) set(t testing.TB) (open func()) {
	p.isSet.Store(true)
	open = sync.OnceFunc(func() { close(p.opened) })
	t.Cleanup(open)
	return open
}

func (p *trap) pass() {
	if p.isSet.Load() {
		<-p.opened
	}
}

// forCall catches one kind of call, while that holds the state lock.
func (p *trap) forCall(call string) tuning {
	return tuning{holding: func(r sequencer.Request) {
		if r.Describe().Call == call {
			p.pass()
		}
	}}
}

func (m *member) logLines(parts ...string) []string {
	return slices.DeleteFunc(strings.Split(m.logs.String(), "\n"), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

// awaitLogLine returns the first line that has all the parts.
func (m *member) awaitLogLine(parts ...string) string {
	m.t.Helper()
	eventually(m.t, "a line has "+strings.Join(parts, " "), func() bool { return len(m.logLines(parts...)) > 0 })
	return m.logLines(parts...)[0]
}

func (m *member) awaitStalledDecision(doing string) {
	m.t.Helper()
	m.awaitPage("/healthz", http.StatusServiceUnavailable, doing)
	m.awaitPage("/readyz", http.StatusServiceUnavailable, doing)
	m.awaitHealth(healthv1.HealthCheckResponse_NOT_SERVING)
	m.awaitAlarms(v1.Alarm_KIND_DECISION_STALLED)
	m.awaitMetrics(`alarm{kind="decision_stalled"} 1`)
	m.awaitLogLine(`msg="alarm raised" kind=decision_stalled`, doing)
	m.awaitLogLine(stuckLine, doing, "batch_age=")
}

func (m *member) awaitEndOfStall() {
	m.t.Helper()
	m.awaitPage("/healthz", http.StatusOK, "ok")
	m.awaitPage("/readyz", http.StatusOK, "ok")
	m.awaitHealth(serving)
	m.awaitAlarms()
	m.awaitMetrics(`alarm{kind="decision_stalled"} 0`)
	m.awaitLogLine(`msg="alarm cleared" kind=decision_stalled`)
}

// localAddress returns where the member sees a connection come from.
func localAddress(t *world, conn *grpc.ClientConn) net.Addr {
	var p peer.Peer
	_, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{}, grpc.Peer(&p))
	must(t, err)
	return p.LocalAddr
}

func TestAStuckCallFailsTheChecksAndIsNamed(t *testing.T) {
	for _, route := range []string{"direct", "forwarded"} {
		t.Run(route, func(t *testing.T) {
			simulate(t, func(t *world) {
				p, trap := newPKI(t), newTrap()
				c := newTrio(t, Config{HTTPListen: "127.0.0.1:0", ElectionTimeout: time.Second})
				for _, m := range c.members {
					m.config.TLS, m.tuning = p.issue(access.Member, m.config.Name), trap.forCall("Place")
				}
				c.start()
				leader, followers := c.roles()
				entry, forwarded := leader, route == "forwarded"
				if forwarded {
					entry = followers[0]
				}
				conn := entry.as(p.issue(access.Admin, "ann"))
				named := `call=Place dry_run=true request_id=r1 summary="2 objects, first pod secret" caller="admin ann" from=` +
					localAddress(t, conn).String() + " "

				open, answered := trap.set(t), make(chan error, 1)
				go func() {
					_, err := v1.NewSchedulerServiceClient(conn).Place(t.Context(), &v1.PlaceRequest{
						RequestId: "r1", DryRun: true, Pods: append(placeRequest("secret").Pods, placeRequest("other").Pods...),
					})
					answered <- err
				}()
				leader.awaitStalledDecision("deciding a call of Place")
				if line := leader.awaitLogLine(stuckLine, named); strings.Contains(line, " via=") != forwarded {
					t.Errorf("the route is wrong in %s", line)
				}
				status := followers[1].status(false)
				for _, m := range status.Members {
					if !m.Reachable || (m.Problem != "") != (m.Name == leader.config.Name) {
						t.Errorf("a follower reports %v", m)
					}
				}
				if text := status.String(); !strings.Contains(text, "KIND_DECISION_STALLED") || strings.Contains(text, "secret") || strings.Contains(text, "admin ann") {
					t.Errorf("any role is shown %s", text)
				}

				open()
				must(t, <-answered)
				leader.awaitLogLine(slowLine, named, "held=")
				leader.awaitEndOfStall()
			})
		})
	}
}

func TestStuckBackgroundWorkBlamesNoCall(t *testing.T) {
	simulate(t, func(t *world) {
		m, trap := newMember(t, Config{Listen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0"}), newTrap()
		m.machine.Decide = trap.pass
		m.start()
		m.addNode()
		open := trap.set(t)
		wait := m.placeAll(t.Context(), "innocent")
		m.awaitStalledDecision("the scheduler's own background work")
		open()
		must(t, wait())
		m.awaitEndOfStall()
		if lines := m.logLines("innocent"); len(lines) > 0 {
			t.Error("the log has", lines)
		}
	})
}

func TestAReadThatKeepsABatchWaitingIsNamed(t *testing.T) {
	for call, read := range map[string]func(context.Context, *member) error{
		"ListPods": func(ctx context.Context, m *member) error {
			_, err := m.ListPods(ctx, &v1.ListPodsRequest{Stale: true, Selector: "app"})
			return err
		},
		"Watch": func(ctx context.Context, m *member) error {
			watch, err := m.Watch(ctx, &v1.WatchRequest{Selector: "app"})
			if err == nil {
				_, err = watch.Recv()
			}
			return err
		},
	} {
		t.Run(call, func(t *testing.T) {
			simulate(t, func(t *world) {
				trap := newTrap()
				m := startTuned(t, Config{HTTPListen: "127.0.0.1:0"}, trap.forCall(call))
				open, answered := trap.set(t), make(chan error, 1)
				go func() { answered <- read(t.Context(), m) }()
				named := "call=" + call + ` dry_run=false summary="selector app" from=`
				m.awaitLogLine(stuckLine, named)

				wait := m.placeAll(t.Context(), "behind")
				m.awaitStalledDecision("reading the state for a call of " + call)
				open()
				must(t, <-answered)
				must(t, wait())
				m.awaitLogLine(slowLine, named)
				m.awaitEndOfStall()
			})
		})
	}
}

func TestABatchThatWaitsForAnUnknownHolderStalls(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{HTTPListen: "127.0.0.1:0"})
		release := m.lockState()
		wait := m.placeAll(t.Context(), "behind")
		m.awaitStalledDecision("waiting for the state")
		release()
		must(t, wait())
		m.awaitEndOfStall()
	})
}

func TestSlowCallsAreLoggedSparinglyAndAsText(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{}, tuning{holding: func(r sequencer.Request) {
			if strings.HasPrefix(r.Describe().Summary, "pod slow") {
				time.Sleep(2 * time.Second)
			}
		}})
		m.place("quick", "slow-1", "slow-2")
		if lines := m.logLines(slowLine); len(lines) != 1 || !strings.Contains(lines[0], `summary="pod slow-1"`) || !strings.HasSuffix(lines[0], "held=2s") {
			t.Fatal("the warnings are", lines)
		}

		time.Sleep(telemetry.RepeatInterval)
		request, text := placeRequest("slow-3"), "\x1b[2J\n"+strings.Repeat("x", 2000)
		request.RequestId, request.DryRun = text, true
		_, err := m.Place(metadata.AppendToOutgoingContext(t.Context(),
			admission.ForwardedHeader, m.dir.Roster.Cluster.String(), admission.FromHeader, text), request)
		must(t, err)
		if line := m.awaitLogLine(slowLine, "slow-3", "held=2s"); len(line) > 1000 || strings.Contains(line, "\x1b") {
			t.Errorf("the line is %q", line)
		}
		if lines := m.logLines(stuckLine); len(lines) > 0 {
			t.Error("the log has", lines)
		}
	})
}
