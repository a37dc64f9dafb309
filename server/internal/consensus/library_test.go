package consensus

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// These tests run hashicorp/raft without schedd's corrections, and each shows the behaviour
// that one of them is for. If one fails with a new version of the library, that correction can go.

var errDisk = errors.New("no space")

// A plainRaft is the member "a" of a cluster whose other members the test plays.
type plainRaft struct {
	*raft.Raft
	t         *testing.T
	config    *raft.Config
	store     *raft.InmemStore
	snapshots *raft.InmemSnapshotStore
	transport *raft.InmemTransport
	// peer is the transport of the member "b".
	peer *raft.InmemTransport

	// before is called ahead of each step at a store or the FSM, which fails with its error.
	before atomic.Pointer[func(step string) error]
	// applied is the index of the last entry that the FSM has applied, or 0 after a snapshot.
	applied   atomic.Uint64
	heartbeat func(raft.RPC)
}

func newPlain(t *testing.T, voters ...raft.ServerID) *plainRaft {
	p := &plainRaft{t: t, config: raft.DefaultConfig(), store: raft.NewInmemStore(), snapshots: raft.NewInmemSnapshotStore()}
	p.config.LocalID, p.config.Logger, p.config.TrailingLogs = "a", hclog.NewNullLogger(), 0
	_, p.transport = raft.NewInmemTransport("a")
	_, p.peer = raft.NewInmemTransport("b")
	p.peer.Connect("a", p.transport)
	var members raft.Configuration
	for _, id := range voters {
		members.Servers = append(members.Servers, raft.Server{ID: id, Address: raft.ServerAddress(id)})
	}
	must(t, raft.BootstrapCluster(p.config, p.store, p.store, p.snapshots, p.transport, members))
	return p
}

func (p *plainRaft) start() *plainRaft {
	var err error
	p.Raft, err = raft.NewRaft(p.config, plainFSM{p}, plainStore{p.store, p}, plainStore{p.store, p}, p.snapshots, plainTransport{p.transport, p})
	must(p.t, err)
	p.t.Cleanup(func() { must(p.t, p.Shutdown().Error()) })
	return p
}

// startFollower returns one that has the entries from 2 to 5 of term 2, and has committed some.
func startFollower(t *testing.T, committed uint64) *plainRaft {
	p := newPlain(t, "a", "b").start()
	if !p.append(2, logEnd{1, 1}, 5, committed) {
		t.Fatal("it refused its first entries")
	}
	return p
}

func (p *plainRaft) awaitLead() {
	eventually(p.t, "it leads", func() bool { return p.State() == raft.Leader })
}

// follow makes "b" grant and acknowledge everything, after showing it to see.
func (p *plainRaft) follow(see func(request any)) {
	p.transport.Connect("b", p.peer)
	go func() {
		for {
			select {
			case rpc := <-p.peer.Consumer():
				go func() {
					switch see(rpc.Command); req := rpc.Command.(type) {
					case *raft.RequestPreVoteRequest:
						rpc.Respond(&raft.RequestPreVoteResponse{Term: req.Term, Granted: true}, nil)
					case *raft.RequestVoteRequest:
						rpc.Respond(&raft.RequestVoteResponse{Term: req.Term, Granted: true}, nil)
					case *raft.AppendEntriesRequest:
						rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, Success: true}, nil)
					}
				}()
			case <-p.t.Context().Done():
				return
			}
		}
	}()
}

var fromB = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("b"), Addr: []byte("b")}

// append sends the entries after prev and up to last, and reports whether they were taken.
func (p *plainRaft) append(term uint64, prev logEnd, last, committed uint64) bool {
	req := &raft.AppendEntriesRequest{RPCHeader: fromB, Term: term, PrevLogTerm: prev.term, PrevLogEntry: prev.index, LeaderCommitIndex: committed}
	for index := prev.index + 1; index <= last; index++ {
		req.Entries = append(req.Entries, &raft.Log{Index: index, Term: term})
	}
	var resp raft.AppendEntriesResponse
	err := p.peer.AppendEntries("a", "a", req, &resp)
	synctest.Wait()
	return err == nil && resp.Success
}

// install sends a snapshot of one byte, and reports whether it was taken.
func (p *plainRaft) install(end logEnd, content io.Reader) bool {
	var resp raft.InstallSnapshotResponse
	err := p.peer.InstallSnapshot("a", "a", &raft.InstallSnapshotRequest{
		RPCHeader: fromB, SnapshotVersion: raft.SnapshotVersionMax, Term: end.term, LastLogTerm: end.term, LastLogIndex: end.index,
		Configuration: raft.EncodeConfiguration(p.GetConfiguration().Configuration()), ConfigurationIndex: 1, Size: 1,
	}, &resp, content)
	return err == nil && resp.Success
}

func oneByte() io.Reader { return strings.NewReader("x") }

func (p *plainRaft) on(step string, do func() error) {
	p.before.Store(new(func(next string) error {
		if next != step {
			return nil
		}
		return do()
	}))
}

func (p *plainRaft) fail(step string) { p.on(step, func() error { return errDisk }) }

func (p *plainRaft) block(step string) (unblock func()) {
	unblocked := make(chan struct{})
	p.on(step, func() error { <-unblocked; return nil })
	unblock = sync.OnceFunc(func() { close(unblocked) })
	p.t.Cleanup(unblock)
	return unblock
}

func (p *plainRaft) step(name string, do func() error) error {
	if before := p.before.Load(); before != nil {
		if err := (*before)(name); err != nil {
			return err
		}
	}
	return do()
}

type plainStore struct {
	*raft.InmemStore
	p *plainRaft
}

func (s plainStore) GetLog(index uint64, entry *raft.Log) error {
	return s.p.step("read", func() error { return s.InmemStore.GetLog(index, entry) })
}

func (s plainStore) StoreLogs(entries []*raft.Log) error {
	return s.p.step("append", func() error { return s.InmemStore.StoreLogs(entries) })
}

func (s plainStore) Set(key, value []byte) error {
	return s.p.step(string(key), func() error { return s.InmemStore.Set(key, value) })
}

func (s plainStore) SetUint64(key []byte, value uint64) error {
	return s.p.step(string(key), func() error { return s.InmemStore.SetUint64(key, value) })
}

// A plainFSM is its own snapshot too.
type plainFSM struct{ p *plainRaft }

func (f plainFSM) Apply(entry *raft.Log) any            { f.p.applied.Store(entry.Index); return nil }
func (f plainFSM) Snapshot() (raft.FSMSnapshot, error)  { return f, nil }
func (plainFSM) Release()                               {}
func (f plainFSM) Persist(sink raft.SnapshotSink) error { return f.p.step("persist", sink.Close) }

func (f plainFSM) Restore(io.ReadCloser) error {
	return f.p.step("restore", func() error { f.p.applied.Store(0); return nil })
}

type plainTransport struct {
	*raft.InmemTransport
	p *plainRaft
}

func (t plainTransport) SetHeartbeatHandler(handler func(raft.RPC)) { t.p.heartbeat = handler }

func (t plainTransport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	sent := *req // Raft uses the request again
	send := func() error { return t.InmemTransport.AppendEntries(id, to, &sent, resp) }
	if len(req.Entries) == 0 {
		return send()
	}
	return t.p.step("send to "+string(id), send)
}

func (plainTransport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// libraryFlaws has a function for each flaw, which reports whether the library still has it.
var libraryFlaws = map[string]func(*testing.T) bool{
	"commits up to the end of its log": func(t *testing.T) bool {
		p := startFollower(t, 1)
		return p.append(3, logEnd{2, 2}, 2, 5) && p.applied.Load() == 5
	},
	"changes its term beside its main loop": func(t *testing.T) bool {
		p := startFollower(t, 1)
		p.block("append")
		p.append(2, logEnd{2, 5}, 6, 1)
		go p.heartbeat(raft.RPC{Command: &raft.AppendEntriesRequest{RPCHeader: fromB, Term: 3}, RespChan: make(chan raft.RPCResponse, 1)})
		synctest.Wait()
		return p.CurrentTerm() == 3
	},
	"refuses a repeated request after a snapshot": func(t *testing.T) bool {
		p := startFollower(t, 5)
		must(t, p.Snapshot().Error())
		return !p.append(2, logEnd{2, 3}, 5, 5)
	},
	"installs a snapshot that takes its state back": func(t *testing.T) bool {
		p := startFollower(t, 5)
		return p.install(logEnd{2, 3}, oneByte()) && p.applied.Load() == 0
	},
	"keeps entries that a snapshot has overtaken": func(t *testing.T) bool {
		p := startFollower(t, 1)
		return p.install(logEnd{3, 3}, oneByte()) && p.store.GetLog(5, new(raft.Log)) == nil
	},
	"waits for the rest of a snapshot": func(t *testing.T) bool {
		p := startFollower(t, 1)
		silent, sender := io.Pipe()
		defer sender.Close()
		p.install(logEnd{2, 9}, silent)
		time.Sleep(time.Hour)
		return !p.append(9, logEnd{2, 5}, 6, 1)
	},
	"sends entries for a term that has ended": func(t *testing.T) bool {
		p := newPlain(t, "a", "b").start()
		var late atomic.Bool
		p.follow(func(request any) {
			if req, ok := request.(*raft.AppendEntriesRequest); ok && len(req.Entries) > 0 && req.Term < p.CurrentTerm() {
				late.Store(true)
			}
		})
		p.awaitLead()
		must(t, p.Barrier(0).Error())
		unblock := p.block("read")
		p.Apply(nil, 0)
		synctest.Wait()
		p.append(p.CurrentTerm()+1, logEnd{}, 0, 0)
		unblock()
		synctest.Wait()
		return late.Load()
	},
	"backs off for seconds from a member that was down": func(t *testing.T) bool {
		p := newPlain(t, "a").start()
		p.awaitLead()
		var tries atomic.Int32
		p.on("send to b", func() error { tries.Add(1); return errNotConnected })
		must(t, p.AddNonvoter("b", "b", 0, 0).Error())
		must(t, p.Barrier(0).Error())
		time.Sleep(time.Minute)
		before := tries.Load()
		time.Sleep(10 * time.Second)
		return before > 0 && tries.Load()-before <= 1
	},
	"takes deleted entries for its last": func(t *testing.T) bool {
		p := startFollower(t, 1)
		p.fail("append")
		return !p.append(3, logEnd{2, 2}, 3, 1) && p.LastIndex() == 5 && p.store.GetLog(5, new(raft.Log)) != nil
	},
	"goes by members that it could not store": func(t *testing.T) bool {
		p := newPlain(t, "a").start()
		p.awaitLead()
		must(t, p.Barrier(0).Error())
		p.fail("append")
		err := p.AddNonvoter("b", "b", 0, 0).Error()
		synctest.Wait()
		return err != nil && len(p.GetConfiguration().Configuration().Servers) == 2
	},
	"panics if it cannot store its term": func(t *testing.T) (panicked bool) {
		defer func() { panicked = recover() != nil }()
		p := newPlain(t, "a")
		p.fail("CurrentTerm")
		p.start()
		return false
	},
	"stores the term of a vote before its candidate": func(t *testing.T) bool {
		p := newPlain(t, "a")
		p.fail(voteCandidateKey)
		p.start()
		time.Sleep(3 * p.config.HeartbeatTimeout)
		term, _ := p.store.GetUint64([]byte(voteTermKey))
		return term > 0
	},
	"starts an election again before a slow voter has answered": func(t *testing.T) bool {
		p := newPlain(t, "a", "b")
		p.config.HeartbeatTimeout, p.config.ElectionTimeout, p.config.LeaderLeaseTimeout = 50*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond
		var asked, led atomic.Bool
		p.start().follow(func(request any) {
			switch request.(type) {
			case *raft.RequestVoteRequest:
				asked.Store(true)
				time.Sleep(4 * p.config.ElectionTimeout)
			case *raft.AppendEntriesRequest:
				led.Store(true)
			}
		})
		time.Sleep(10 * time.Second)
		return asked.Load() && !led.Load()
	},
	"takes its own snapshot for newer than the leader's": func(t *testing.T) bool {
		p := startFollower(t, 5)
		unblock := p.block("persist")
		own := p.Snapshot()
		synctest.Wait()
		installed := p.install(logEnd{2, 9}, oneByte())
		unblock()
		return installed && own.Error() == nil && p.Stats()["last_snapshot_index"] == "5"
	},
	"leaves a failed snapshot behind": func(t *testing.T) bool {
		dir := t.TempDir()
		files, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, hclog.NewNullLogger())
		must(t, err)
		_, addresses := raft.NewInmemTransport("")
		sink, err := files.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, addresses)
		must(t, err)
		must(t, os.MkdirAll(filepath.Join(dir, "snapshots", sink.ID(), "in the way"), 0o700))
		failure, _ := sink.Close(), sink.Cancel()
		left, _ := filepath.Glob(filepath.Join(dir, "snapshots", "*.tmp"))
		return failure != nil && len(left) == 1
	},
	"keeps a snapshot that it could not load": func(t *testing.T) bool {
		p := startFollower(t, 5)
		p.fail("restore")
		installed := p.install(logEnd{2, 9}, oneByte())
		stored, _ := p.snapshots.List()
		return !installed && p.AppliedIndex() == 5 && slices.ContainsFunc(stored, func(s *raft.SnapshotMeta) bool { return s.Index == 9 })
	},
	"does not compact a log of large entries": func(t *testing.T) bool {
		p := newPlain(t, "a").start()
		p.awaitLead()
		large := make([]byte, 1<<20)
		for range 1000 {
			must(t, p.Apply(large, 0).Error())
		}
		time.Sleep(3 * p.config.SnapshotInterval)
		return p.Stats()["last_snapshot_index"] == "0"
	},
	"refuses writes after transfers that time out": func(t *testing.T) bool {
		p := newPlain(t, "a", "b", "c").start()
		p.follow(func(any) {})
		unblock := p.block("send to c")
		p.awaitLead()
		for range 3 {
			if p.LeadershipTransferToServer("c", "c").Error() == nil {
				t.Fatal("a member that takes no entries took over")
			}
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		refused := errors.Is(p.Barrier(0).Error(), raft.ErrLeadershipTransferInProgress)
		unblock()
		time.Sleep(time.Minute) // lets the transfer end
		return refused
	},
}

func TestTheLibraryStillNeedsEachCorrection(t *testing.T) {
	t.Parallel()
	for name, present := range libraryFlaws {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				if !present(t) {
					t.Error("it no longer does, so the correction can go: see docs/internals/write-path.md")
				}
			})
		})
	}
}
