// Package consensus runs hashicorp/raft for a member, with every correction that it needs.
//
// The library is used unchanged, and corrected in the transport and the stores that it is
// given. docs/internals/write-path.md lists the corrections, and library_test.go shows which are still needed.
//
// A method that appends to the log returns nil once the entry is committed and applied, and
// outcome.ErrNotDone if it had no effect and never will. After any other error the entry may
// yet commit. Never call one while holding the state lock, which applying an entry needs.
package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/server/internal/identity"
	"github.com/schedd-project/schedd/server/internal/listener"
	"github.com/schedd-project/schedd/server/internal/outcome"
	"github.com/schedd-project/schedd/server/internal/telemetry"
)

const (
	// Entries can be megabytes, and Raft bounds both of these by count alone.
	entriesPerRPC = 16
	cachedEntries = 64

	// An election takes up to six commits of the stable store, one after another.
	// A candidate waits that long and more, but at most slowElectionRounds timeouts.
	commitsPerElection = 8
	slowElectionRounds = 16

	// electionRounds is how many election timeouts it may take to replace a leader. Raft
	// itself notices a dead one within three, and a split vote takes two more.
	electionRounds = 8

	// applyTimeout is how long Stop waits for committed entries to be applied.
	applyTimeout = 3 * time.Second
)

// errAloneAndIncomplete stops a member that would repeat revisions and uids that callers may already have.
var errAloneAndIncomplete = errors.New("the end of the log is damaged, and no other member has the writes that may be lost; " +
	"run 'schedd recover' on the directory to go on without them, or restore a backup into a new cluster")

// Options are what a Node runs on.
type Options struct {
	Dir *datadir.Dir
	// Listener yields the connections that Node.Accept has passed.
	Listener        net.Listener
	Advertise       string
	Dial            func(ctx context.Context, address string) (net.Conn, error)
	TLS             *listener.TLS
	ElectionTimeout time.Duration
	Compaction      Compaction
	Log             *slog.Logger
	RaftLog         *Logger
	Metrics         *telemetry.Metrics
}

// A Node is a member's Raft. It is safe for concurrent use.
type Node struct {
	Options
	raft      *raft.Raft
	transport *transport

	leader        atomic.Pointer[Leader]
	cutOff        atomic.Pointer[chan struct{}]
	leaderChanges prometheus.Counter
	administering chan struct{} // is full during AsLeader
}

// Start starts Raft. The caller must run TrackLeader and CompactLog, and call Stop.
func Start(o Options) (*Node, error) {
	transport := newTransport(o)
	log, err := raft.NewLogCache(cachedEntries, eagerLog{transport.log, transport})
	if err != nil {
		return nil, errors.Join(err, transport.Close())
	}
	r, err := raft.NewRaft(raftConfig(o), o.Dir.FSM, log, transport.log, o.Dir.Snapshots, transport)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start Raft: %w", err), transport.Close())
	}
	transport.attach(r, log)
	o.Compaction.Bytes = cmp.Or(o.Compaction.Bytes, 64<<20)
	n := &Node{
		Options: o, raft: r, transport: transport, administering: make(chan struct{}, 1),
		leaderChanges: o.Metrics.Counter("leader_changes_total", "Times that this member has learnt of a leader."),
	}
	n.leader.Store(newLeader("", ""))
	n.cutOff.Store(new(make(chan struct{})))
	return n, nil
}

func raftConfig(o Options) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(o.Dir.Roster.Self)
	c.Logger = o.RaftLog
	c.HeartbeatTimeout = o.ElectionTimeout
	c.ElectionTimeout = o.ElectionTimeout
	// No answer rests on the lease, so it can be as long as Raft allows.
	c.LeaderLeaseTimeout = o.ElectionTimeout
	// Each time that this passes, the leader sends an empty request. Most commits are told sooner; see commitNotices.
	c.CommitTimeout = 100 * time.Millisecond
	c.MaxAppendEntries = entriesPerRPC
	c.NoSnapshotRestoreOnStart = true
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	// Raft's own compaction is periodic and blind to bytes; see CompactLog.
	c.SnapshotThreshold = math.MaxUint64
	c.SnapshotInterval = time.Hour
	c.TrailingLogs = math.MaxUint64
	return c
}

// LeadIfAlone spares a member that is the only voter the wait for an election timeout.
func (n *Node) LeadIfAlone() error {
	if !n.onlyVoter() {
		return nil
	}
	if n.Dir.Log.Incomplete() {
		return errAloneAndIncomplete
	}
	n.transport.standNow()
	return nil
}

// paceElections gives a candidate time for the writes that an election takes. With a
// slow disk it would otherwise always start again before the votes were stored. How
// soon a silent leader is noticed stays the same.
func paceElections(r *raft.Raft, usual, write time.Duration, forElection bool) {
	config := r.ReloadableConfig()
	timeout := min(commitsPerElection*write, slowElectionRounds*usual)
	if !forElection {
		// An append syncs half as often, and shows only that the disk is quick again.
		timeout = min(2*timeout, config.ElectionTimeout)
	}
	if timeout = max(timeout, config.HeartbeatTimeout); timeout != config.ElectionTimeout {
		config.ElectionTimeout = timeout
		_ = r.ReloadConfig(config) // it fails only for a timeout below the heartbeats'
	}
}

// Stop shuts Raft down and closes its connections.
func (n *Node) Stop() error {
	n.RaftLog.quiet()
	n.Dir.FSM.Unblock()
	// Shutdown drops the entries that are queued for the FSM, and whoever waits for
	// one then waits for ever.
	for deadline := time.Now().Add(applyTimeout); n.raft.Stats()["fsm_pending"] != "0" && time.Now().Before(deadline); {
		time.Sleep(outcome.RetryPause)
	}
	stopped := n.raft.Shutdown()
	defer n.transport.headStart.sending.Wait()
	// Shutdown waits for RPCs, so cut off any that a silent peer is holding up.
	return errors.Join(n.transport.Close(), stopped.Error())
}

// Members returns the newest membership in the log, by name. It may not be
// committed, and on a member that is catching up it may be an old one.
func (n *Node) Members() (members identity.Members) {
	for _, m := range n.raft.GetConfiguration().Configuration().Servers {
		id, configured := identity.ID(m.ID), string(m.Address)
		members = append(members, identity.Member{ID: id, Voter: m.Suffrage == raft.Voter, Address: n.Dir.Roster.AddressOf(id, configured), Configured: configured})
	}
	members.Sort()
	return members
}

// onlyVoter reports whether this member is a majority by itself.
func (n *Node) onlyVoter() bool {
	voters := n.Members().Voters()
	return len(voters) == 1 && voters[0].ID == n.Dir.Roster.Self
}

// Term returns Raft's current term.
func (n *Node) Term() uint64 { return n.raft.CurrentTerm() }

// Leads reports whether this member takes itself for the leader. Only a commit proves it.
func (n *Node) Leads() bool { return n.raft.State() == raft.Leader }

// LeadsIn reports whether it leads, and the term is still the given one.
func (n *Node) LeadsIn(term uint64) bool { return n.Leads() && n.Term() == term }

// ElectionPatience returns how long it may take to replace a leader while a majority is up.
func (n *Node) ElectionPatience() time.Duration { return electionRounds * n.ElectionTimeout }

// LogFault returns why the log cannot be written at present, or nil.
func (n *Node) LogFault() error { return cmp.Or(n.transport.log.err(), n.Stuck()) }

// Stuck returns an error while a write to the log hangs. Raft then hears of no new leader.
func (n *Node) Stuck() error { return n.transport.eligibility.stuck() }

// Accept returns nil if a connection that has come in is from a member that Raft may talk to.
func (n *Node) Accept(conn net.Conn) error {
	return n.Dir.Roster.Accept(conn, func() bool { return len(n.Members()) == 1 })
}

// Greet returns nil if Raft would talk to whoever is at an address. That must be the
// given member, unless id is empty. Both ends learn what the other knows of the members.
func (n *Node) Greet(id identity.ID, address string) error {
	conn, err := n.transport.streams.dial(id, address)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// KeepOnly closes the connections that were made to others than the members. Raft
// would keep them in its pool for good.
func (n *Node) KeepOnly(members identity.Members) {
	n.transport.streams.closeIf(func(dialed identity.ID) bool { return dialed != "" && !members.Has(dialed) })
}
