package server

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/datadir"
	"github.com/schedd-project/schedd/store/boltfile"
)

func (m *member) path(name ...string) string {
	return filepath.Join(append([]string{m.config.DataDir}, name...)...)
}

const snapshotsDir = "snapshots"

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (m *member) flipBits(file, text string) error {
	data, err := os.ReadFile(m.path(file))
	if err != nil || !bytes.Contains(data, []byte(text)) {
		m.t.Fatalf("%s lacks %q: %v", file, text, err)
	}
	return os.WriteFile(m.path(file), bytes.ReplaceAll(data, []byte(text), []byte(strings.ToUpper(text))), 0o600)
}

func (m *member) putRaw(file, bucket, key string, value []byte) error {
	db, err := bbolt.Open(m.path(file), 0o600, boltfile.Options())
	must(m.t, err)
	return errors.Join(db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte(bucket)).Put([]byte(key), value) }), db.Close())
}

func (m *member) expectRefusal(config Config, want string) {
	t := m.t
	t.Helper()
	s, err := m.tryStart(config)
	if err == nil {
		must(t, s.Close())
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

// startCompacted leaves a stopped member whose pods are partly only in a
// snapshot and partly only in the log, and a copy of an early state file.
func startCompacted(t *world) (m *member, pods []string) {
	m = startAlone(t, Config{TrailingEntries: consensus.MinTrailingEntries})
	m.shutDown()
	early, err := os.ReadFile(m.path(datadir.StateFile))
	must(t, err)
	must(t, os.WriteFile(m.path("early"), early, 0o600))
	m.start()
	pods = names("old", 100)
	var old []*v1.Pod
	for _, name := range pods {
		old = append(old, placeRequest(name).Pods...)
	}
	m.placePods(old...)
	m.compactAway()
	m.place("recent", "very-recent")
	m.shutDown()
	return m, append(pods, "recent", "very-recent")
}

func TestRestartOnAnotherPort(t *testing.T) {
	simulate(t, func(t *world) {
		m := startAlone(t, Config{})
		request := placeRequest("p")
		request.RequestId = "once"
		first, err := m.Place(t.Context(), request)
		must(t, err)
		m.shutDown()

		m.config.Listen = t.freeAddress()
		m.start()
		m.expectPods("p")
		if got := m.status(false).Members; len(got) != 1 || got[0].Address != m.config.Listen || !got[0].Leader {
			t.Errorf("members are %v, want one leader at %s", got, m.config.Listen)
		}
		again, err := m.Place(t.Context(), request)
		must(t, err)
		if again.Revision != first.Revision || again.Pods[0].Status.Existed {
			t.Errorf("the retry got %v, and the first try %v", again, first)
		}
		if log := m.logs.String(); strings.Contains(log, "WARN") || strings.Contains(log, "ERROR") {
			t.Error("an ordinary restart logged a complaint")
		}
	})
}

func TestStateFileIsRebuilt(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*member) error{
		"behind the snapshot": func(m *member) error { return os.Rename(m.path("early"), m.path(datadir.StateFile)) },
		"deleted":             func(m *member) error { return os.Remove(m.path(datadir.StateFile)) },
		"truncated":           func(m *member) error { return os.Truncate(m.path(datadir.StateFile), 5*4096) },
		"flipped":             func(m *member) error { return m.flipBits(datadir.StateFile, "old-00042") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *world) {
				m, pods := startCompacted(t)
				must(t, spoil(m))
				must(t, os.Mkdir(m.path(snapshotsDir, "9-999-1.tmp"), 0o700))
				m.start()
				m.expectPods(pods...)
				if !strings.Contains(m.logs.String(), "restoring the state from a snapshot") {
					t.Error("the snapshot was not needed, so nothing was tested")
				}
				if exists(m.path(snapshotsDir, "9-999-1.tmp")) {
					t.Error("a half-written snapshot was kept")
				}
			})
		})
	}
	t.Run("from the log alone", func(t *testing.T) {
		simulate(t, func(t *world) {
			m := startAlone(t, Config{})
			m.place("p")
			m.shutDown()
			must(t, os.Remove(m.path(datadir.StateFile)))
			m.start()
			m.expectPods("p")
		})
	})
}

func TestUnusableFilesAreRefused(t *testing.T) {
	t.Parallel()
	newer, err := boltfile.Seal(&storagev1.Header{Format: 2})
	must(t, err)
	for want, spoil := range map[string]func(*member) error{
		"raft.db is missing":                   func(m *member) error { return os.Remove(m.path(datadir.LogFile)) },
		"raft.db: damaged: only 0 bytes":       func(m *member) error { return os.Truncate(m.path(datadir.LogFile), 0) },
		"bytes long instead of":                func(m *member) error { return os.Truncate(m.path(datadir.LogFile), int64(4*os.Getpagesize())) },
		"raft.db: entry":                       func(m *member) error { return m.flipBits(datadir.LogFile, "very-recent") },
		"neither in the log nor in a snapshot": func(m *member) error { return os.RemoveAll(m.path(snapshotsDir)) },
		"state.db: written by a newer schedd":  func(m *member) error { return m.putRaw(datadir.StateFile, "meta", "header", newer) },
		"raft.db: written by a newer schedd": func(m *member) error {
			return m.putRaw(datadir.LogFile, "conf", "schedd.format", []byte{0, 0, 0, 0, 0, 0, 0, 2})
		},
	} {
		t.Run(want, func(t *testing.T) {
			simulate(t, func(t *world) {
				m, _ := startCompacted(t)
				must(t, spoil(m))
				// The first refusal must not have "mended" anything.
				m.expectRefusal(m.config, want)
				m.expectRefusal(m.config, want)
			})
		})
	}
}

func TestMistakenStartsAreRefused(t *testing.T) {
	onLoopback(t, func(t *world) {
		m := startAlone(t, Config{Name: "a"})
		m.expectRefusal(m.config, "locked by another schedd")

		config := m.config
		config.Listen, config.DataDir = m.Addr(), filepath.Join(t.TempDir(), "new")
		m.expectRefusal(config, "the port is in use")
		if exists(config.DataDir) {
			t.Error("a start that failed left a data directory")
		}
		m.place("p")
		m.shutDown()

		config = m.config
		config.Name = "b"
		m.expectRefusal(config, `belongs to member "a", not "b"`)

		config = m.config
		config.Listen, config.Peers = "", map[string]string{"a": t.freeAddress(), "b": t.freeAddress()}
		m.expectRefusal(config, "--peers cannot add b")

		config = m.config
		config.Join = []string{t.freeAddress()}
		m.expectRefusal(config, "it holds a cluster of its own")

		m.start()
		m.expectPods("p")
	})
}

func TestLogIsCompacted(t *testing.T) {
	t.Parallel()
	kept := func(m *member) uint64 {
		first, err := m.dir.Log.FirstIndex()
		must(m.t, err)
		return m.lastIndex() - first + 1
	}
	t.Run("by entries", func(t *testing.T) {
		simulate(t, func(t *world) {
			m := startAlone(t, Config{SnapshotEntries: 20, TrailingEntries: 35})
			m.place(names("p", 10)...)
			if index := m.snapshotIndex(); index != 0 {
				t.Fatalf("a snapshot at %d is too early", index)
			}
			m.place(names("q", 90)...)
			eventually(t, "the log is short", func() bool { return kept(m) < 55 && m.snapshotIndex() > 80 })
		})
	})
	t.Run("by bytes", func(t *testing.T) {
		simulate(t, func(t *world) {
			m := startTuned(t, Config{}, tuning{snapshotBytes: 400_000})
			for i := range 200 {
				node := &v1.Node{Name: "n1", Annotations: map[string]string{"a": strings.Repeat("x", 10_000+i)}}
				_, err := m.Apply(t.Context(), &v1.ApplyRequest{Nodes: []*v1.Node{node}})
				must(t, err)
			}
			eventually(t, "the log is short", func() bool { return kept(m) <= 82 })
		})
	})
}
