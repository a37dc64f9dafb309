package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/certs"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/httperror"
)

const placeP = `{"pods": [{"name": "p"}]}`

func TestJSONIsOffByDefault(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		if m.APIAddr() != "" {
			t.Errorf("JSON is served at %s", m.APIAddr())
		}
		t.jsonClient(m.Addr(), TLSFiles{}).post(scheduler+"Place", placeP).expectError(http.StatusMisdirectedRequest, "NOT_SUPPORTED", "start the member with --api-listen")
		m.expectPods()
	})
}

func TestJSONErrorsHaveAStatusAReasonAndFields(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{APIListen: anyPort})
		c := m.overHTTP(TLSFiles{})
		var placed v1.PlaceResponse
		if c.post(scheduler+"Place", placeP).into(&placed); placed.Pods[0].Status.Node != "n1" {
			t.Errorf("got %v", &placed)
		}
		failure := c.post(scheduler+"Place", `{"pods": [{"name": "q", "spec": {"nodes": "zone in ("}}]}`).expectError(http.StatusBadRequest, "INVALID", "")
		if len(failure.Fields) != 1 || failure.Fields[0].Field != "pods[0].spec.nodes" {
			t.Errorf("got %+v", failure)
		}
		failure = c.post(scheduler+"Place", `{"pods": [{"name": "q"}], "dryRn": true}`).expectError(http.StatusBadRequest, "INVALID", "")
		if want := []httperror.Field{{Field: "dryRn", Description: `unknown field (did you mean "dryRun"?)`}}; !slices.Equal(failure.Fields, want) {
			t.Errorf("got %+v", failure)
		}
		c.post(scheduler+"GetPod", `{"name": "q"}`).expectError(http.StatusNotFound, "NOT_FOUND", "")
		c.post(scheduler+"Place", `{"pods": [{"name": "p", "spec": {"priority": 1}}]}`).expectError(http.StatusConflict, "SPEC_DIFFERS", "")
		c.post(scheduler+"Watch", `{"selector": "("}`).expectError(http.StatusBadRequest, "INVALID", "selector")
		m.expectPods("p")

		families, err := m.metrics.Registry.Gather()
		must(t, err)
		counts := map[string]float64{}
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if labels := metric.GetLabel(); family.GetName() == "schedd_calls_total" && labels[1].GetValue() == "Place" {
					counts[labels[0].GetValue()] = metric.GetCounter().GetValue()
				}
			}
		}
		if got := fmt.Sprint(counts); got != "map[AlreadyExists:1 InvalidArgument:2 OK:1]" {
			t.Errorf("the calls are counted as %s", got)
		}
	})
}

func TestJSONRefusesMistakesAndBrowsers(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{APIListen: anyPort, Advertise: "Sched.Example:7070", Insecure: true})
		c := m.overHTTP(TLSFiles{})
		header := func(name, value string) func(*http.Request) {
			return func(r *http.Request) { r.Header.Set(name, value) }
		}
		path := func(path string) func(*http.Request) { return func(r *http.Request) { r.URL.Path = path } }
		query := func(query string) func(*http.Request) { return func(r *http.Request) { r.URL.RawQuery = query } }
		for _, mistake := range []struct {
			change          func(*http.Request)
			status          int
			reason, message string
		}{
			{func(r *http.Request) { r.Method = http.MethodGet }, 405, "INVALID", "every call is a POST"},
			{func(r *http.Request) { r.Method = http.MethodOptions }, 405, "INVALID", "every call is a POST"},
			{func(r *http.Request) { r.Header.Del("Content-Type") }, 415, "INVALID", "must be application/json"},
			{header("Content-Type", "application/x-www-form-urlencoded"), 415, "INVALID", "use --json"},
			{header("Content-Type", "text/plain; x=application/json"), 415, "INVALID", "must be application/json"},
			{header("Content-Type", "multipart/form-data"), 415, "INVALID", "must be application/json"},
			{header("Content-Encoding", "gzip"), 415, "INVALID", "send the body as it is"},
			{func(r *http.Request) { r.Body, r.ContentLength = http.NoBody, 0 }, 400, "INVALID", "send {}"},
			{path(scheduler + "Plaec"), 404, "NOT_SUPPORTED", "did you mean " + scheduler + "Place?"},
			{path("/place/"), 404, "NOT_SUPPORTED", "did you mean " + scheduler + "Place?"},
			{path(scheduler + "Status"), 404, "NOT_SUPPORTED", "did you mean " + cluster + "Status?"},
			{path("/"), 404, "NOT_SUPPORTED", "calls are at paths such as"},
			{path("/healthz"), 404, "NOT_SUPPORTED", "--http-listen"},
			{query("dryRun=true"), 400, "INVALID", "fields go in the body"},
			{query("timeout=1s&dryRun=true"), 400, "INVALID", "fields go in the body"},
			{query("timeout=5"), 400, "INVALID", "with a unit"},
			{query("timeout=0s"), 400, "INVALID", "above 0"},
			{header("Origin", "https://site.example"), 403, "PERMISSION_DENIED", "web pages"},
			{header("Origin", "null"), 403, "PERMISSION_DENIED", "web pages"},
			{header("Origin", c.base), 403, "PERMISSION_DENIED", "web pages"},
			{header("Sec-Fetch-Site", "same-origin"), 403, "PERMISSION_DENIED", "web pages"},
			{func(r *http.Request) { r.Host = "site.example:7080" }, 403, "PERMISSION_DENIED", `the Host "site.example:7080"`},
			{func(r *http.Request) { r.Host = "localhost.site.example" }, 403, "PERMISSION_DENIED", "the Host"},
			{header(admission.ForwardedHeader, m.dir.Roster.Cluster.String()), 403, "PERMISSION_DENIED", "is for members"},
			{header(admission.CallerHeader, "schedd://admin/ops"), 403, "PERMISSION_DENIED", "is for members"},
			{header(admission.FromHeader, "elsewhere"), 403, "PERMISSION_DENIED", "is for members"},
		} {
			r := c.request(scheduler+"Place", strings.NewReader(placeP))
			mistake.change(r)
			answer := c.send(r)
			answer.expectError(mistake.status, mistake.reason, mistake.message)
			if answer.Header.Get("Access-Control-Allow-Origin") != "" || (answer.Header.Get("Allow") == "POST") != (mistake.status == 405) {
				t.Errorf("%q comes with %v", mistake.message, answer.Header)
			}
		}
		t.jsonClient(m.Addr(), TLSFiles{}).post(scheduler+"Place", placeP).
			expectError(http.StatusMisdirectedRequest, "NOT_SUPPORTED", "on port "+strings.TrimPrefix(m.APIAddr(), "127.0.0.1:"))
		m.expectPods()

		for _, host := range []string{"localhost", "LOCALHOST:1", "[::1]:7080", "192.0.2.1", "sched.example:7080"} {
			r := c.request(scheduler+"Place", strings.NewReader(placeP))
			r.Host = host
			r.Header.Set("Content-Type", "Application/JSON; charset=UTF-8")
			r.Header.Set("Sec-Fetch-Mode", "cors") // as Node.js sends
			c.send(r).into(&v1.PlaceResponse{})
		}
	})
}

func TestJSONOverTLS(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		m := startAlone(t, Config{TLS: p.issue(access.Member, "a"), APIListen: anyPort})
		admin := p.issue(access.Admin, "ops")
		m.overHTTP(TLSFiles{}).post(scheduler+"Place", placeP).expectError(http.StatusUnauthorized, "UNAUTHENTICATED", "https://")
		m.overHTTP(TLSFiles{CA: admin.CA}).post(scheduler+"Place", placeP).expectError(http.StatusUnauthorized, "UNAUTHENTICATED", "--cert")
		for _, files := range []TLSFiles{{}, admin} {
			t.jsonClient(m.Addr(), files).post(scheduler+"Place", placeP).expectError(http.StatusMisdirectedRequest, "NOT_SUPPORTED", "this port is for gRPC")
		}

		source, err := certs.Open(admin.paths())
		must(t, err)
		raw, err := t.machine.Dial(t.Context(), m.APIAddr())
		must(t, err)
		if _, err = source.Connect(t.Context(), raw, m.APIAddr(), certs.GRPC); err == nil || !strings.Contains(err.Error(), "not its --api-listen") {
			t.Errorf("a gRPC client at the port for JSON gets %v", err)
		}
		must(t, raw.Close())

		foreign := newPKI(t).issue(access.Admin, "ops")
		foreign.CA = admin.CA
		c := m.overHTTP(foreign)
		if response, err := c.http.Do(c.request(scheduler+"Place", strings.NewReader(placeP))); err == nil {
			_ = response.Body.Close()
			t.Fatal("another authority's certificate gets", response.Status)
		} else if !strings.Contains(err.Error(), "unknown certificate authority") {
			t.Error(err)
		}

		// Not even a member vouches for another over HTTP.
		c = m.overHTTP(m.config.TLS)
		r := c.request(scheduler+"Place", strings.NewReader(placeP))
		r.Header.Set(admission.CallerHeader, "schedd://admin/ops")
		c.send(r).expectError(http.StatusForbidden, "PERMISSION_DENIED", "is for members")
		m.expectPods()

		c = m.overHTTP(admin)
		r = c.request(scheduler+"Place", strings.NewReader(placeP))
		r.Host = "balancer.example"
		c.send(r).into(&v1.PlaceResponse{})

		watch := m.overHTTP(p.issueFor(4*time.Second, access.Reader, "brief")).post(scheduler+"Watch", "{}")
		watch.into(&v1.WatchResponse{})
		m.awaitLog("the certificate of reader brief expired at")
		for {
			line, err := watch.tryNext()
			if errors.Is(err, io.ErrUnexpectedEOF) {
				break
			} else if line.Result == nil {
				t.Fatalf("a stream that was cut ends with %s (%v)", line.text, err)
			}
		}
		m.awaitGauge("open_calls", 0)
	})
}

func TestJSONIsForwardedAsItsCaller(t *testing.T) {
	simulate(t, func(t *world) {
		p := newPKI(t)
		trio := newTrio(t, Config{APIListen: anyPort})
		for _, m := range trio.members {
			m.config.TLS = p.issue(access.Member, m.config.Name)
		}
		trio.start()
		leader, followers := trio.roles()
		files := p.issue(access.Writer, "ci", "builds")
		c := followers[0].overHTTP(files)
		failure := c.post(scheduler+"Place", placeP).expectError(http.StatusForbidden, "PERMISSION_DENIED", "")
		if len(failure.Fields) != 1 || failure.Fields[0].Field != "pods[0].namespace" {
			t.Errorf("got %+v", failure)
		}

		var first v1.PlaceResponse
		request := placeIn("builds", "1")
		c.post(scheduler+"Place", protojson.Format(request)).into(&first)
		again, err := v1.NewSchedulerServiceClient(leader.as(files)).Place(t.Context(), request)
		must(t, err)
		if again.Revision != first.Revision || again.Pods[0].Status.Uid != first.Pods[0].Status.Uid {
			t.Errorf("over HTTP: %v; repeated over gRPC: %v", &first, again)
		}
		if history := c.post(scheduler+"History", `{"namespace": "builds"}`).next().text; !strings.Contains(string(history), "writer ci") {
			t.Errorf("the history does not name the caller: %s", history)
		}

		watch := c.post(scheduler+"Watch", `{"namespace": "builds"}`)
		leader.shutDown()
		followers[1].shutDown()
		watch.expectError(http.StatusOK, "NO_LEADER", "reaches no leader")
		c.post(scheduler+"Place", protojson.Format(request)).expectError(http.StatusServiceUnavailable, "NO_LEADER", "the request was not run")
	})
}

func TestJSONCallsEndAtTheirTimeout(t *testing.T) {
	simulate(t, func(t *world) {
		m, journal := startSlow(t, Config{APIListen: anyPort}, "raft.journal")
		c := m.overHTTP(TLSFiles{})
		start := time.Now()
		c.post(scheduler+"Watch?timeout=12s", "{}").expectError(http.StatusOK, "DEADLINE_EXCEEDED", "")
		unblock := journal.block(t)
		c.post(scheduler+"Place?timeout=1s", placeP).expectError(http.StatusGatewayTimeout, "OUTCOME_UNKNOWN", "deadline")
		m.beginCall(scheduler+"Place?timeout=2s", 100).answer().expectError(http.StatusGatewayTimeout, "DEADLINE_EXCEEDED", "")
		if took := time.Since(start); took != 15*time.Second {
			t.Errorf("the calls took %v", took)
		}
		unblock()
		m.expectPods("p")
		// The connection is as good as before.
		c.post(scheduler+"GetPod", `{"name": "p"}`).into(&v1.GetPodResponse{})

		// With no timeout, a write that cannot commit still ends.
		journal.block(t)
		c.post(scheduler+"Place", `{"pods": [{"name": "q"}]}`).expectError(http.StatusGatewayTimeout, "OUTCOME_UNKNOWN", "")
	})
}

func TestAJSONWatchLastsUntilTheMemberStops(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{APIListen: anyPort})
		watch := m.overHTTP(TLSFiles{}).post(scheduler+"Watch", "{}")
		var message v1.WatchResponse
		if watch.into(&message); !message.Resync || watch.Header.Get("Schedd-Cluster") != m.dir.ClusterID() {
			t.Errorf("the watch begins with %v and %v", watch.Header, &message)
		}
		for start := time.Now(); time.Since(start) < 6*time.Minute; { // longer than any of the server's timeouts
			watch.into(&message)
		}
		start := time.Now()
		m.place("p")
		if watch.into(&message); len(message.Events) == 0 || message.Events[0].GetPod().GetName() != "p" || time.Since(start) > time.Second {
			t.Errorf("after %v, got %v", time.Since(start), &message)
		}

		m.beginCall(scheduler+"Place", 100)
		restore := m.beginCall(cluster+"RestoreSnapshot", 100)
		m.awaitGauge("open_calls", 3)
		start = time.Now()
		if must(t, m.Close()); time.Since(start) > 2*time.Second {
			t.Errorf("silent callers held the member up for %v", time.Since(start))
		}
		watch.expectError(http.StatusOK, "NO_LEADER", "is stopping")
		restore.answer().expectError(http.StatusServiceUnavailable, "NO_LEADER", "is stopping")
	})
}

func TestABackupGoesOutAndInAsJSON(t *testing.T) {
	simulate(t, func(t *world) {
		_, followers := startTrio(t, Config{APIListen: anyPort}).roles()
		m := followers[0]
		c := m.overHTTP(TLSFiles{})
		m.place("before")
		var file []byte
		saved := c.post(cluster+"SaveSnapshot", "{}")
		for line := saved.next(); line.End == nil; line = saved.next() {
			var part v1.SaveSnapshotResponse
			must(t, protojson.Unmarshal(line.Result, &part))
			file = append(file, part.Data...)
		}
		if _, err := saved.tryNext(); !errors.Is(err, io.EOF) {
			t.Errorf("after the end: %v", err)
		}
		m.place("later")

		var lines string
		for part := range slices.Chunk(file, 100) {
			lines += protojson.Format(&v1.RestoreSnapshotRequest{Data: part}) + "\n"
		}
		for body, want := range map[string]string{
			"": "cannot restore the backup", lines[:len(lines)-10]: "a JSON object on each line", lines + "x": "a JSON object on each line",
			string(file): "a JSON object on each line", lines + `{"date": ""}`: "unknown field", `{"data": "?"}`: "base64",
		} {
			c.post(cluster+"RestoreSnapshot", body).expectError(http.StatusBadRequest, "INVALID", want)
		}
		m.expectPods("before", "later")

		r := c.request(cluster+"RestoreSnapshot", io.MultiReader(strings.NewReader(lines))) // of no known length
		r.Header.Set("Content-Type", "application/x-ndjson")
		c.send(r).into(&v1.RestoreSnapshotResponse{})
		m.expectPods("before")
		m.awaitGauge("held_bytes", 0)
	})
}
