package server

import (
	"slices"
	"sync/atomic"
	"testing"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// plantBug makes every batch panic, before its first call, while the result is set.
func (m *member) plantBug() *atomic.Bool {
	var active atomic.Bool
	m.machine.Decide = func() {
		if active.Load() {
			panic("a bug in a controller")
		}
	}
	return &active
}

func (m *member) hasAlarm(kind v1.Alarm_Kind) bool {
	return slices.ContainsFunc(m.status(true).Alarms, func(a *v1.Alarm) bool { return a.Kind == kind })
}

func TestALeaderWhoseBatchesAllPanicStepsDown(t *testing.T) {
	simulate(t, func(t *world) {
		c, bugs := newTrio(t, steady), map[*member]*atomic.Bool{}
		for _, m := range c.members {
			bugs[m] = m.plantBug()
		}
		c.start()
		buggy, others := c.roles()
		bugs[buggy].Store(true)
		_, err := buggy.Place(t.Context(), placeRequest("lost"))
		expectReason(t, err, v1.ErrorReason_ERROR_REASON_INTERNAL)

		eventually(t, "the alarm is raised", func() bool { return buggy.hasAlarm(v1.Alarm_KIND_DECISIONS_FAILING) })
		eventually(t, "another member leads", func() bool {
			leader, _ := c.roles()
			return leader != buggy
		})
		others[0].place("placed")
		buggy.expectPods("placed")
	})
}

func TestALoneLeaderWhoseBatchesAllPanicRefusesCallsUntilOneDoesNot(t *testing.T) {
	simulate(t, func(t *world) {
		m := newMember(t, Config{Listen: "127.0.0.1:0"})
		bug := m.plantBug()
		m.start()
		m.addNode()
		bug.Store(true)
		// Each batch would cost a reload of the whole state.
		eventually(t, "a call is refused without a batch", func() bool {
			_, err := m.Place(t.Context(), placeRequest("lost"))
			return reasonOf(err) == v1.ErrorReason_ERROR_REASON_NO_LEADER
		})
		m.awaitHealth(healthv1.HealthCheckResponse_NOT_SERVING)
		if !m.hasAlarm(v1.Alarm_KIND_DECISIONS_FAILING) {
			t.Error("there is no alarm")
		}

		bug.Store(false)
		m.awaitHealth(serving)
		m.place("placed")
		m.expectPods("placed")
		if m.hasAlarm(v1.Alarm_KIND_DECISIONS_FAILING) {
			t.Error("the alarm stays")
		}
	})
}
