package server

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/access"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/listener"
)

func TestACallerHasOneShareOverBothTransports(t *testing.T) {
	for resource, want := range map[admission.Resource]string{admission.OpenCalls: "1 open calls", admission.Connections: "1 connections"} {
		t.Run(resource.String(), func(t *testing.T) {
			simulate(t, func(t *world) {
				p := newPKI(t)
				m := startTuned(t, Config{TLS: p.issue(access.Member, "a"), APIListen: anyPort}, allowing(resource, 1))
				files := p.issue(access.Reader, "r")
				conn := m.as(files)
				must(t, openWatch(t.Context(), conn))
				m.overHTTP(files).post(scheduler+"ListPods", "{}").expectError(http.StatusTooManyRequests, "OVERLOADED", "this caller is at its limit of "+want)

				must(t, conn.Close())
				m.awaitGauge("connections", 1)
				m.awaitGauge("open_calls", 0)
				watch := m.overHTTP(files).post(scheduler+"Watch", "{}")
				watch.into(&v1.WatchResponse{})
				if openWatch(t.Context(), m.as(files)) == nil {
					t.Error("a watch over HTTP does not count against gRPC")
				}
				watch.close()
				m.awaitGauge("open_calls", 0)
			})
		})
	}
}

func TestLargeJSONRequestsAreRefused(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{APIListen: anyPort})
		c := m.overHTTP(TLSFiles{})
		const tooLarge = http.StatusRequestEntityTooLarge
		m.beginCall(scheduler+"Place", admission.MaxReceiveBytes+1).answer().expectError(tooLarge, "TOO_LARGE", "12 MiB")
		for _, path := range []string{scheduler + "Place", cluster + "RestoreSnapshot"} {
			unsized := io.MultiReader(strings.NewReader(strings.Repeat(" ", admission.MaxReceiveBytes)), strings.NewReader("{}"))
			c.send(c.request(path, unsized)).expectError(tooLarge, "TOO_LARGE", "12 MiB")
		}
		c.post(scheduler+"Place", `{"pods":[{"spec":{"conflicts":[{}`+strings.Repeat(",{}", 999_999)+`]}}]}`).expectError(tooLarge, "TOO_LARGE", "1000002 objects")

		r := c.request(scheduler+"Place", strings.NewReader(placeP))
		r.Header.Set("Padding", strings.Repeat("x", 2*listener.MaxHeaderBytes))
		if answer := c.send(r); answer.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
			t.Error("long headers get", answer.Status)
		}
		m.expectPods()
		m.awaitGauge("held_bytes", 0)
	})
}

func TestSlowJSONSendersAreCountedAndCutOff(t *testing.T) {
	simulate(t, func(t *world) {
		m := startTuned(t, Config{APIListen: anyPort}, allowing(admission.BufferedBytes, 1<<20))
		megabyte := strings.Repeat(" ", 1<<20)

		slow := m.beginCall(scheduler+"Place", len(placeP))
		for _, part := range strings.SplitAfter(placeP, " ") {
			time.Sleep(50 * time.Second)
			slow.send(part)
		}
		slow.answer().into(&v1.PlaceResponse{})

		stalled := m.beginCall(scheduler+"Place", 8<<20)
		m.awaitGauge("open_calls", 1)
		stalled.send(megabyte)
		m.awaitGauge("held_bytes", len(megabyte))
		stalled.answer().expectError(http.StatusRequestTimeout, "INVALID", "no more of the request came")
		m.awaitGauge("held_bytes", 0)

		greedy := m.beginCall(scheduler+"Place", 8<<20)
		greedy.send(strings.Repeat(megabyte, 3))
		greedy.answer().expectError(http.StatusTooManyRequests, "OVERLOADED", "bytes of requests")

		headless, err := t.machine.Dial(t.Context(), m.APIAddr())
		must(t, err)
		defer headless.Close()
		rawCall{headless, t}.send("POST / HTTP/1.1\r\n")
		_, err = io.ReadAll(headless)
		must(t, err)

		time.Sleep(6 * time.Minute) // and the first is idle
		m.awaitGauge("connections", 1)
		m.awaitGauge("held_bytes", 0)
	})
}
