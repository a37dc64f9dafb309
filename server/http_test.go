package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/testing/surface"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

func (m *member) get(path string) (code int, body string) {
	m.t.Helper()
	scheme, transport := "http://", &http.Transport{DisableKeepAlives: true}
	transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return m.t.machine.Dial(ctx, address) }
	if m.config.HTTPTLS {
		bundle, err := os.ReadFile(m.config.TLS.CA)
		must(m.t, err)
		scheme, transport.TLSClientConfig = "https://", &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle)
	}
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Get(scheme + m.HTTPAddr() + path)
	must(m.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(m.t, err)
	return response.StatusCode, string(text)
}

func (m *member) awaitPage(path string, code int, text string) {
	m.t.Helper()
	eventually(m.t, path+" says "+text, func() bool {
		got, body := m.get(path)
		return got == code && strings.Contains(body, text)
	})
}

func (m *member) awaitMetrics(lines ...string) {
	m.t.Helper()
	for _, line := range lines {
		m.awaitPage("/metrics", http.StatusOK, "\nschedd_"+line+"\n")
	}
}

func TestMetrics(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{HTTPListen: "127.0.0.1:0", HTTPTLS: true, TLS: newPKI(t).issue(access.Member, "a")})
		m.place("p", "q")
		waiting := placeRequest("r")
		waiting.Pods[0].Spec.Nodes = "zone=none"
		_, err := m.Place(t.Context(), waiting)
		must(t, err)
		_, err = m.GetPod(t.Context(), &v1.GetPodRequest{Name: "none"})
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_NOT_FOUND)
		must(t, openWatch(t.Context(), m.conn))
		_, err = m.Apply(t.Context(), &v1.ApplyRequest{Namespaces: []*v1.Namespace{
			{Name: "default", Quota: map[string]string{"pods": "5", "memory": "1Ki"}, Weight: new(int32(2))}, {Name: "private"},
		}})
		must(t, err)
		m.awaitMetrics(`namespace_quota{namespace="default",resource="memory"} 1024`, `namespace_used{namespace="default",resource="memory"} 0`,
			`namespace_weight{namespace="default"} 2`, `namespace_used{namespace="default",resource="pods"} 2`, `namespace_pending_pods{namespace="default"} 1`, "holds 0")
		m.awaitMetrics("pods 3", "pending_pods 1", "nodes 1", "watchers 1", "is_leader 1", "leader_changes_total 1",
			`calls_total{code="OK",method="Place",service="SchedulerService"} 3`,
			`calls_total{code="NotFound",method="GetPod",service="SchedulerService"} 1`,
			`call_duration_seconds_count{method="Place",service="SchedulerService"} 3`)

		// A member that is stuck is the one to look at.
		release := m.lockState()
		wait := m.placeAll(t.Context(), "s")
		m.awaitMetrics("queued_calls 1")
		release()
		must(t, wait())

		_, page := m.get("/metrics")
		for _, histogram := range []string{"decision_duration_seconds", "commit_duration_seconds", "batch_calls"} {
			if strings.Contains(page, "schedd_"+histogram+"_count 0\n") {
				t.Errorf("%s has recorded nothing", histogram)
			}
		}
		if strings.Contains(page, "private") {
			t.Error("a namespace with no settings is named")
		}
		manual, err := os.ReadFile("../docs/monitoring.md")
		must(t, err)
		find := func(pattern, text string) (found []string) {
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
				found = append(found, match[1])
			}
			return slices.Compact(slices.Sorted(slices.Values(found)))
		}
		if served, listed := find(`# TYPE (schedd_\w+)`, page), find("`(schedd_\\w+)`", string(manual)); !slices.Equal(served, listed) {
			t.Errorf("the member serves\n%v\nand the manual lists\n%v", served, listed)
		}
		for _, kind := range find(`schedd_alarm\{kind="(\w+)"`, page) {
			if !strings.Contains(string(manual), "| `"+kind+"` |") {
				t.Errorf("the manual does not say what to do about %s", kind)
			}
		}
	})
}

// An entry has a metric's name, its type, and the names of its labels.
func TestReleasedMetrics(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{HTTPListen: "127.0.0.1:0", HTTPTLS: true, TLS: newPKI(t).issue(access.Member, "a")})
		_, err := m.Apply(t.Context(), &v1.ApplyRequest{Namespaces: []*v1.Namespace{{Name: "team", Quota: map[string]string{"pods": "5"}, Weight: new(int32(2))}}})
		must(t, err)
		m.awaitMetrics(`namespace_weight{namespace="team"} 2`, `tasks{state="ready"} 0`)
		families, err := m.metrics.Registry.Gather()
		must(t, err)
		var entries []string
		for _, family := range families {
			words := []string{family.GetName(), strings.ToLower(family.GetType().String())}
			for _, label := range family.GetMetric()[0].GetLabel() {
				words = append(words, label.GetName())
			}
			if strings.HasPrefix(family.GetName(), "schedd_") {
				entries = append(entries, strings.Join(words, " "))
			}
		}
		surface.Check(t, "testdata/metrics.txt", entries)
	})
}

func TestMetricsOfAFullCluster(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{HTTPListen: "127.0.0.1:0"})
		needing := func(name, gpus string) *v1.Pod {
			return &v1.Pod{Name: name, Spec: &v1.PodSpec{Requests: map[string]string{"gpu": gpus}}}
		}
		_, err := m.Apply(t.Context(), &v1.ApplyRequest{
			Namespaces: []*v1.Namespace{{Name: "default", MaxPriority: new(int32(0))}},
			Nodes:      []*v1.Node{{Name: "gpus", Capacity: map[string]string{"gpu": "4"}}},
			Pods:       []*v1.Pod{needing("first", "3"), needing("second", "4")},
		})
		must(t, err)
		m.awaitMetrics("holds 1", "pending_pods 1", `namespace_pending_pods{namespace="default"} 1`)
		_, err = m.Release(t.Context(), &v1.ReleaseRequest{Pods: []*v1.PodRef{{Name: "second"}}})
		must(t, err)
		m.awaitMetrics("holds 0", `namespace_share{namespace="default"} 0.75`, `namespace_used{namespace="default",resource="gpu"} 3`)
	})
}

func TestMetricsOfNamespacesAreBounded(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{HTTPListen: "127.0.0.1:0"})
		request := &v1.ApplyRequest{}
		for i := range 1100 {
			request.Namespaces = append(request.Namespaces, &v1.Namespace{Name: fmt.Sprintf("team-%04d", i), Weight: new(int32(1))})
		}
		request.Namespaces[0].Quota = map[string]string{}
		for i := range 20 {
			request.Namespaces[0].Quota[fmt.Sprint("r", i)] = "1"
		}
		_, err := m.Apply(t.Context(), request)
		must(t, err)
		m.awaitMetrics(`namespace_weight{namespace="team-0000"} 1`, `namespace_weight{namespace="team-0999"} 1`)
		_, page := m.get("/metrics")
		if teams, quotas := strings.Count(page, "\nschedd_namespace_share{"), strings.Count(page, "\nschedd_namespace_quota{"); teams != 1000 || quotas != 16 {
			t.Errorf("%d namespaces and %d quotas are shown, want 1000 and 16", teams, quotas)
		}

		_, err = m.Delete(t.Context(), &v1.DeleteRequest{Namespaces: []string{"team-0000"}})
		must(t, err)
		m.awaitMetrics(`namespace_weight{namespace="team-1000"} 1`)
		if _, page := m.get("/metrics"); strings.Contains(page, "team-0000") {
			t.Error("a deleted namespace is still shown")
		}
	})
}

func TestProbesNoticeAStalledCommit(t *testing.T) {
	simulate(t, func(t *world) {
		m, journal := startSlow(t, Config{HTTPListen: "127.0.0.1:0"}, "raft.journal")
		m.awaitPage("/readyz", http.StatusOK, "ok")
		m.awaitPage("/healthz", http.StatusOK, "ok")

		end := m.stallCommits(journal)
		m.awaitPage("/healthz", http.StatusServiceUnavailable, "entries are not committing")
		m.awaitPage("/readyz", http.StatusServiceUnavailable, "entries are not committing")
		m.awaitAlarms(v1.Alarm_KIND_COMMITS_STALLED)
		m.awaitMetrics(`alarm{kind="commits_stalled"} 1`, `alarm{kind="disk_low"} 0`)
		end()
		synctest.Wait()
		m.place("p")
		m.awaitPage("/readyz", http.StatusOK, "ok")
	})
}

// Nothing but the probe asks for a commit, and Raft's heartbeats go on.
func TestAFollowerIsNotReadyWhileItsLeaderIsStuck(t *testing.T) {
	simulate(t, func(t *world) {
		c := startTrio(t, Config{HTTPListen: "127.0.0.1:0"})
		_, followers := c.roles()
		m := followers[0]
		m.awaitPage("/readyz", http.StatusOK, "ok")
		var releases []func()
		for _, each := range c.members { // whoever leads by then
			releases = append(releases, each.lockState())
		}
		m.awaitPage("/readyz", http.StatusServiceUnavailable, "a read was not confirmed")
		m.awaitPage("/healthz", http.StatusOK, "ok")
		for _, release := range releases {
			release()
		}
		m.awaitPage("/readyz", http.StatusOK, "ok")
	})
}

func TestAnyMemberShowsTheAlarmsOfAll(t *testing.T) {
	simulate(t, func(t *world) {
		c := newTrio(t, Config{})
		c.members[1].tuning.spareBytes = math.MaxInt64 / 2
		c.start()
		if _, _, err := c.members[1].dir.Space(); err != nil {
			t.Skip(err)
		}
		for _, m := range c.members {
			var alarms []*v1.Alarm
			eventually(t, "there is an alarm", func() bool { alarms = m.status(false).Alarms; return len(alarms) > 0 })
			if len(alarms) != 1 || alarms[0].Kind != v1.Alarm_KIND_DISK_LOW || alarms[0].Member != "b" {
				t.Errorf("%s shows %v", m.config.Name, alarms)
			}
		}
	})
}

func TestAMemberWithAnExpiredCertificateIsUnhealthy(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startAlone(t, Config{HTTPListen: "127.0.0.1:0", TLS: p.issue(access.Member, "a")})
		eventually(t, "it takes up a certificate before that expires", func() bool {
			p.issueFor(2*time.Second, access.Member, "a")
			_, err := m.tls.Reload()
			return err == nil
		})
		m.awaitPage("/healthz", http.StatusServiceUnavailable, "expired at")
		m.awaitPage("/readyz", http.StatusServiceUnavailable, "expired at")
		p.issue(access.Member, "a")
		m.awaitPage("/readyz", http.StatusOK, "ok")
	})
}

// Its open files still take writes, which would all be gone at the next start.
func TestAMemberWhoseDirectoryIsGoneIsUnhealthy(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{HTTPListen: "127.0.0.1:0"})
		if err := os.RemoveAll(m.config.DataDir); err != nil {
			t.Skip("open files cannot be removed here:", err)
		}
		m.awaitPage("/healthz", http.StatusServiceUnavailable, "raft.db has been removed")
		m.awaitPage("/metrics", http.StatusOK, `schedd_alarm{kind="disk_failing"} 1`)
	})
}
