package server

import (
	"fmt"

	"github.com/schedd-project/schedd/server/internal/admission"
	"github.com/schedd-project/schedd/server/internal/listener"
)

const (
	// An agent has a watch, an offer of logs, a heartbeat and a report open at most.
	callsPerConnection   = 4
	watchesPerConnection = 2

	// Without TLS, the other members' connections count too.
	minConnections = 16
	maxConnections = 10_000_000

	// ownFiles are kept for the data directory, Raft, calls to other members and monitoring.
	ownFiles = 512
	// Each of two ports may have a sixteenth of the other files in handshakes.
	handshakePorts, handshakeShare = 2, 16
)

func (c Config) validateLimits() error {
	for _, l := range []struct {
		flag               string
		value, least, most int
		bound              string
	}{
		{"--max-connections", c.MaxConnections, minConnections, maxConnections, ""},
		{"--max-calls", c.MaxCalls, minConnections, callsPerConnection * maxConnections, ""},
		{"--max-watches", c.MaxWatches, 1, callsPerConnection * maxConnections, ""},
		{"--max-caller-connections", c.MaxCallerConnections, 1, c.MaxConnections, ", which is --max-connections"},
		{"--max-caller-calls", c.MaxCallerCalls, 1, c.MaxCalls, ", which is --max-calls"},
	} {
		if l.value != 0 && (l.value < l.least || l.value > l.most) {
			return fmt.Errorf("%s %d: must be from %d to %d%s", l.flag, l.value, l.least, l.most, l.bound)
		}
	}
	return nil
}

// sockets is how a member shares out its limit on open files. If callers could use them all, it
// could neither take a snapshot nor reach another member.
type sockets struct {
	files, connections, handshakes int
}

// socketsWithin takes 0 for no limit.
func (c Config) socketsWithin(files int) sockets {
	if files == 0 {
		files = c.filesNeeded()
	}
	spare := files - min(ownFiles, files/2)
	handshakes := min(listener.MaxHandshakes, max(spare/handshakeShare, 1))
	if files >= c.filesNeeded() {
		handshakes = listener.MaxHandshakes
	}
	return sockets{files: files, connections: min(c.MaxConnections, spare-handshakePorts*handshakes), handshakes: handshakes}
}

// filesNeeded returns a limit on open files that lowers no other limit.
func (c Config) filesNeeded() int {
	return c.MaxConnections + handshakePorts*listener.MaxHandshakes + ownFiles
}

// callerLimits returns what all callers may use together, and what each may.
func (c Config) callerLimits(s sockets) (all, each admission.Limits) {
	all = admission.DefaultLimits
	all[admission.Connections], all[admission.OpenCalls] = int64(s.connections), int64(c.MaxCalls)
	each[admission.Connections], each[admission.OpenCalls] = int64(c.MaxCallerConnections), int64(c.MaxCallerCalls)
	return all, each
}
