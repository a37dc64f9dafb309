package listener

import (
	"net"
	"testing"
	"time"
)

func TestSilentConnectionsMakeWay(t *testing.T) {
	pending := pendingHandshakes{limit: MaxHandshakes}
	var ends []net.Conn
	for range MaxHandshakes + 1 {
		near, far := net.Pipe()
		defer pending.add(near)()
		ends = append(ends, far)
	}
	// Setting a deadline fails once the other end is closed.
	if ends[0].SetDeadline(time.Time{}) == nil || ends[1].SetDeadline(time.Time{}) != nil {
		t.Error("want only the oldest connection closed")
	}
}
