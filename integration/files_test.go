//go:build unix

package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

// Every member's file is damaged at once, so none can copy from another.
func TestDamagedStateFilesAreRebuilt(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, "--snapshot-entries", "8", "--trailing-entries", "32")
	c, pods := cluster.Client(), map[string]string{}
	damages := []func(path string, data []byte) error{
		func(path string, _ []byte) error { return os.Remove(path) },
		func(path string, _ []byte) error { return os.Truncate(path, 3*int64(os.Getpagesize())) },
		func(path string, data []byte) error {
			// One bit of a pod's name, in every copy of its page. bbolt cannot notice.
			return os.WriteFile(path, bytes.ReplaceAll(data, []byte("pod-0"), []byte("pnd-0")), 0o600)
		},
	}
	for round := range damages {
		// Enough for the oldest pods to be in a snapshot and in no log.
		for range 25 {
			addNodes(t, c, fmt.Sprint("n", len(pods)))
			name := fmt.Sprint("pod-", len(pods))
			pods[name] = place(t, c, loner(name))
		}
		awaitCaughtUp(t, cluster.Members...)
		leader := cluster.Leader()
		for _, m := range append(cluster.Others(leader), leader) {
			m.Stop()
		}
		for i, m := range cluster.Members {
			path := filepath.Join(m.DataDir, "state.db")
			data, err := os.ReadFile(path)
			if err == nil {
				err = damages[(round+i)%len(damages)](path, data)
			}
			if err != nil {
				t.Fatal(err)
			}
		}

		cluster.Start()
		for _, m := range cluster.Members {
			if got := strings.Count(m.Log(), "rebuilding the state file"); got != round+1 {
				t.Fatalf("member %s has noticed %d of %d damaged files", m.Name, got, round+1)
			}
		}
		checkPods(t, c, pods)
		awaitCaughtUp(t, cluster.Members...)
	}
}

func TestSecondDaemonOnADirectoryIsRefused(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1)
	m, c := cluster.Members[0], cluster.Client()
	addNodes(t, c, "n1", "n2")
	place(t, c, loner("before"))

	// The first one keeps the lock throughout, so the second did not wait for it.
	said := m.Refused("--listen", harness.FreeAddress(t))
	if !strings.Contains(said, m.DataDir) || !strings.Contains(said, "locked by another schedd") {
		t.Errorf("it said %q, want the directory and that it is locked", said)
	}
	place(t, c, loner("after"))

	t.Log("a killed daemon leaves no lock behind")
	m.Kill()
	m.Start()
	checkPods(t, c, map[string]string{"before": "n1", "after": "n2"})
}
