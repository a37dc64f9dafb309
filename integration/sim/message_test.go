//go:build linux

package sim

import (
	"slices"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
)

// A message is a request from one member to another.
type message struct {
	link
	kind kind
	// request is that of an append or a heartbeat, unless it is too large for one write.
	request raft.AppendEntriesRequest
}

func (m message) carries(entry raft.LogType) bool {
	return slices.ContainsFunc(m.request.Entries, func(e *raft.Log) bool { return e.Type == entry })
}

func (m message) crosses(l link) bool {
	return (l.from == anyone || l.from == m.from) && (l.to == anyone || l.to == m.to)
}

type kind string

const (
	appendEntries   kind = "append"
	heartbeat       kind = "heartbeat"
	vote            kind = "vote"
	preVote         kind = "pre-vote"
	installSnapshot kind = "snapshot"
	timeoutNow      kind = "timeout-now"
	// call is any write to a gRPC connection, as for a forwarded call or a digest.
	call kind = "call"
)

var (
	// raftKinds is indexed by the byte that Raft's transport sends first.
	raftKinds = []kind{appendEntries, vote, installSnapshot, timeoutNow, preVote}
	kinds     = append([]kind{heartbeat, call}, raftKinds...)
)

// A fate is what the network does with a message.
type fate int

const (
	delivered fate = iota
	// late arrives up to two seconds later.
	late
	// overdue arrives after overdueBy, when its sender has given up.
	overdue
	// truncated arrives as far as its first write. The sender is not told.
	truncated
	// lost never arrives, and nor does what follows it. The sender is not told.
	lost
	// broken never arrives, and breaks the connection.
	broken
	// unanswered arrives, and its answer breaks the connection.
	unanswered
)

func (f fate) String() string {
	return [...]string{"delivered", "late", "overdue", "truncated", "lost", "broken", "unanswered"}[f]
}

const overdueBy = 30 * time.Second

// A filter is called under the network's lock.
type filter func(message) fate

// filter lets f decide the fate of messages.
func (n *network) filter(f filter) (undo func()) { return n.filters.add(f) }

// An exchange is what the end that dialed knows of its present request. Raft sends
// one at a time, so a write that follows a read begins the next.
type exchange struct {
	opened, raft, answered bool
	fate                   fate
}

// raftMarker is the first byte of a Raft connection.
const raftMarker = 0x01

func (n *network) fateOf(c *conn, data []byte) fate {
	e := &c.exchange
	switch {
	case !c.dialed && c.peer.exchange.fate == unanswered:
		return broken
	case !c.dialed:
		return delivered
	case !e.opened:
		e.opened, e.raft, e.answered = true, data[0] == raftMarker, false
		return delivered
	case e.fate == truncated:
		e.fate = lost
		return lost
	case e.fate == lost || e.fate == unanswered, e.raft && !e.answered:
		return e.fate
	}
	e.answered, e.fate = false, delivered
	filters := n.filters.all()
	if len(filters) == 0 || c.host.name == callersHost {
		return delivered
	}
	m := message{link: link{c.host.name, c.peer.host.name}, kind: call}
	if e.raft {
		m.decode(data)
	}
	for _, f := range filters {
		e.fate = max(e.fate, f(m))
	}
	return e.fate
}

func (m *message) decode(data []byte) {
	if m.kind = raftKinds[data[0]]; m.kind != appendEntries {
		return
	}
	err := codec.NewDecoderBytes(data[1:], &codec.MsgpackHandle{}).Decode(&m.request)
	if r := &m.request; err == nil && r.PrevLogEntry == 0 && len(r.Entries) == 0 && r.LeaderCommitIndex == 0 {
		m.kind = heartbeat
	}
}
