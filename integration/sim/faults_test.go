//go:build linux

package sim

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/schedd-project/schedd/internal/wait"
)

var processFaults = []fault{
	{"kill", func(_ *run, m *member) func() { m.kill(); return m.start }},
	{"stop", func(_ *run, m *member) func() { m.stop(); return m.start }},
	{"pause", func(_ *run, m *member) func() { return m.pause() }},
	{"power-cut", func(_ *run, m *member) func() { m.cutPower(); return m.start }},
	{"kill-in-write", func(r *run, m *member) func() { r.atSomeStep(m, m.kill); return m.start }},
	{"power-cut-in-write", func(r *run, m *member) func() { r.atSomeStep(m, m.cutPower); return m.start }},
	{"kill-all", func(r *run, _ *member) func() { r.killAll(); return r.startOneByOne }},
	{"power-cut-all", func(r *run, m *member) func() {
		r.atSomeStep(m, func() { r.each((*member).cutPower) })
		return r.startOneByOne
	}},
	{"damage-journal", func(r *run, _ *member) func() {
		m := pick(r.rng, r.killAll()...)
		if !r.damaged {
			var err error
			r.damaged, err = m.drive.damageLastRecord(m.config.DataDir)
			r.must(err)
		}
		return r.startOneByOne
	}},
	{"damage-state-file", func(r *run, m *member) func() {
		m.kill()
		r.must(m.drive.damageStateFile(m.config.DataDir))
		return m.start
	}},
	{"lose-state-file", func(r *run, m *member) func() {
		m.kill()
		r.must(os.RemoveAll(filepath.Join(m.config.DataDir, stateFile)))
		return m.start
	}},
	// Its timeouts are forty times too long, so it leads on after the others have moved on.
	{"slow-clock", func(r *run, m *member) func() {
		restart := func(timeout time.Duration) {
			m.kill()
			m.config.ElectionTimeout = timeout
			m.start()
		}
		restart(slowClock)
		r.askToLead(m)
		return func() { restart(0) }
	}},
}

func (r *run) each(do func(*member)) {
	for _, m := range r.members {
		do(m)
	}
}

// killAll kills one member, and the others just after they have acknowledged one more
// change, if they do. It returns those.
func (r *run) killAll() (last []*member) {
	first := pick(r.rng, r.members...)
	first.kill()
	goal := r.load.Changes() + 1
	for end := time.Now().Add(3 * time.Second); r.load.Changes() < goal && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
	r.each((*member).kill)
	return r.others(first)
}

// startOneByOne often leaves time for an election without the last.
func (r *run) startOneByOne() {
	for _, m := range shuffled(r.rng, r.members) {
		m.start()
		time.Sleep(between(r.rng, 0, 3*time.Second))
	}
}

// someStep returns a test that is true for one of the next steps of a drive's: of any
// file, or else of one. The journal has the most by far, and would hide the others.
func (r *run) someStep() func(step) bool {
	var left atomic.Int64
	left.Store(1 + r.rng.Int64N(pick[int64](r.rng, 3, 12, 60)))
	files := pick(r.rng, nil, []string{journalFile}, []string{logFile}, []string{stateFile, stateFile + ".tmp"}, []string{snapshotFile})
	return func(s step) bool { return (files == nil || slices.Contains(files, s.file)) && left.Add(-1) == 0 }
}

// atSomeStep does something while a member is at a write or a sync, or else after a while.
func (r *run) atSomeStep(m *member, do func()) {
	waiting, reach := context.WithTimeout(context.Background(), 3*time.Second)
	defer reach()
	done, chosen := make(chan struct{}), r.someStep()
	defer close(done)
	defer m.drive.faults.add(func(s step) error {
		if chosen(s) {
			reach()
			<-done
		}
		return nil
	})()
	<-waiting.Done()
	do()
}

var networkFaults = []fault{
	{"isolate", cutting(func(r *run, m *member) []link { return append(r.linksFrom(m), r.linksTo(m)...) })},
	{"mute", cutting(func(r *run, m *member) []link { return r.linksFrom(m) })},
	{"deafen", cutting(func(r *run, m *member) []link { return r.linksTo(m) })},
	{"cut-one-link", cutting(func(r *run, m *member) []link {
		other := pick(r.rng, r.others(m)...)
		return []link{{m.name, other.name}, {other.name, m.name}}
	})},
	{"block-outgoing", func(r *run, m *member) func() { return r.network.block(r.linksFrom(m)...) }},
	{"block-incoming", func(r *run, m *member) func() { return r.network.block(r.linksTo(m)...) }},
}

// cutting makes a fault that ends with what was held up either delivered or dropped.
func cutting(links func(*run, *member) []link) func(*run, *member) func() {
	return func(r *run, m *member) func() {
		mend := r.network.cut(links(r, m)...)
		return func() {
			if r.rng.IntN(2) == 0 {
				r.network.reset(m.name)
			}
			mend()
		}
	}
}

var messageFaults = []fault{
	{"drop-by-kind", filtering(func(r *run) []kind { return shuffled(r.rng, kinds)[:1+r.rng.IntN(3)] }, lost, broken, broken, unanswered)},
	{"break-connections", filtering(func(*run) []kind { return kinds }, broken)},
	{"delay-by-kind", filtering(func(r *run) []kind { return shuffled(r.rng, kinds)[:1+r.rng.IntN(len(kinds))] }, late, late, overdue)},
}

// deposeLeaders breaks the connections of one leader after another as it sends a write,
// which the next must then replace. They mend after a while, or as the next gets to
// some stage.
func deposeLeaders(r *run, _ *member) (undo func()) {
	var (
		victim      string
		until, rest time.Time
		stage       func(message) bool
	)
	return r.network.filter(func(m message) fate {
		now := time.Now()
		if now.After(rest) && m.carries(raft.LogCommand) {
			victim, until = m.from, now.Add(between(r.rng, 300*time.Millisecond, 3*time.Second))
			rest, stage = until.Add(between(r.rng, 0, 500*time.Millisecond)), pick(r.rng, stages...)
		}
		if m.from != victim && stage != nil && stage(m) {
			until = now
		}
		if (m.from == victim || m.to == victim) && now.Before(until) {
			return broken
		}
		return delivered
	})
}

// stages are those of a change of leader.
var stages = []func(message) bool{
	func(m message) bool { return m.kind == vote },
	func(m message) bool { return m.kind == heartbeat },
	func(m message) bool { return m.carries(raft.LogNoop) },
	func(m message) bool { return m.carries(raft.LogCommand) },
}

// filtering makes a fault that gives one fate to some or all messages of some kinds:
// those from the victim, those to it, both, or any.
func filtering(choose func(*run) []kind, fates ...fate) func(*run, *member) func() {
	return func(r *run, victim *member) func() {
		chosen, outcome, share := choose(r), pick(r.rng, fates...), pick(r.rng, 0.3, 0.8, 1, 1)
		from, to := link{victim.name, anyone}, link{anyone, victim.name}
		links := pick(r.rng, []link{from}, []link{to}, []link{from, to}, []link{from, to}, []link{{anyone, anyone}})
		r.log.printf("    %v over %v: %v for a share of %v", chosen, links, outcome, share)
		return r.network.filter(func(m message) fate {
			if slices.ContainsFunc(links, m.crosses) && slices.Contains(chosen, m.kind) && r.rng.Float64() < share {
				return outcome
			}
			return delivered
		})
	}
}

var diskFaults = []fault{
	{"slow-disk", onDrives(func(r *run) func(step) error {
		longest := pick(r.rng, 50*time.Millisecond, 200*time.Millisecond, 700*time.Millisecond)
		return slowSyncs(func() time.Duration { return between(r.rng, longest/2, longest) })
	})},
	{"slow-syncs", onDrives(func(r *run) func(step) error {
		file, longest := pick(r.rng, journalFile, journalFile, logFile, stateFile), pick(r.rng, 2*time.Second, 2*time.Second, 8*time.Second)
		return func(s step) error {
			if s.sync && s.file == file && r.rng.IntN(2) == 0 {
				wait.Sleep(s.ctx, between(r.rng, 0, longest))
			}
			return nil
		}
	})},
	{"full-disk", onDrives(func(r *run) func(step) error {
		// The journal's blocks exist beforehand, which helps on some file systems.
		journalToo := r.rng.IntN(2) == 0
		return func(s step) error {
			if !s.sync && (journalToo || s.file != journalFile) {
				return syscall.ENOSPC
			}
			return nil
		}
	})},
	{"fail-a-write", onDrives(failOne(false))},
	{"fail-a-sync", onDrives(failOne(true))},
	{"failing-disk", onDrives(func(r *run) func(step) error {
		syncsToo := r.rng.IntN(2) == 0
		return func(s step) error {
			// A lap of the journal begins with many writes in a row.
			if (syncsToo || !s.sync) && r.rng.IntN(pick(r.rng, 5, 100)) == 0 && (s.file != journalFile || r.rng.IntN(4) == 0) {
				return syscall.EIO
			}
			return nil
		}
	})},
}

// afterLogChange strikes just after a member has changed its log file: for a vote, to cut its
// log, or to compact it. Faults at random steps would seldom meet the code that follows.
var afterLogChange = fault{"after-log-change", func(r *run, _ *member) func() {
	var undos []func()
	for _, m := range r.members {
		var due atomic.Bool
		undos = append(undos, m.drive.faults.add(func(s step) error {
			if s.file == logFile {
				due.Store(true)
			}
			if s.file != journalFile || !due.Swap(false) {
				return nil
			}
			switch r.rng.IntN(8) {
			case 0:
				return syscall.ENOSPC
			case 1, 2, 3:
				wait.Sleep(s.ctx, between(r.rng, 0, 1500*time.Millisecond))
			}
			return nil
		}))
	}
	return all(undos)
}}

func failOne(sync bool) func(*run) func(step) error {
	return func(r *run) func(step) error {
		chosen := r.someStep()
		return func(s step) error {
			if s.sync == sync && chosen(s) {
				return syscall.EIO
			}
			return nil
		}
	}
}

// onDrives makes a fault of the victim's drive, or of all.
func onDrives(newFault func(*run) func(step) error) func(*run, *member) func() {
	return func(r *run, victim *member) func() {
		var undos []func()
		for _, m := range r.someOf(victim) {
			r.log.printf("    on the drive of member %s", m.name)
			undos = append(undos, m.drive.faults.add(newFault(r)))
		}
		return all(undos)
	}
}

func slowSyncs(delay func() time.Duration) func(step) error {
	return func(at step) error {
		if at.sync {
			wait.Sleep(at.ctx, delay())
		}
		return nil
	}
}
