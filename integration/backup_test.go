package integration

import (
	"crypto/rand"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var backupMiB = flag.Int("backup-mib", 24, "the `size` of the large backup that is restored")

// saveLargeBackup returns a file of at least -backup-mib, and how many pods it has.
func saveLargeBackup(t *testing.T) (file *os.File, size int64, pods int) {
	// Each spec is random, since a backup is compressed.
	const randomBytes, podsPerCall = 1 << 10, 1024
	source := harness.StartCluster(t, 1)
	c := source.Client()
	addNodes(t, c, "n1", "n2", "n3")
	random := make([]byte, randomBytes)
	for pods*randomBytes < *backupMiB<<20 {
		request := &v1.PlaceRequest{}
		for range podsPerCall {
			pods++
			rand.Read(random)
			spec := &v1.PodSpec{Annotations: map[string]string{"bulk": base64.StdEncoding.EncodeToString(random)}}
			request.Pods = append(request.Pods, &v1.Pod{Name: fmt.Sprint("p-", pods), Spec: spec})
		}
		if _, err := c.Place(harness.Context(t), request); err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "backup"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	saved, err := c.BackupTo(t.Context(), file, &v1.SaveSnapshotRequest{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if size = int64(saved.GetTotalBytes()); size < int64(*backupMiB)<<20 {
		t.Fatalf("the backup has only %d bytes", size)
	}
	source.Members[0].Kill()
	return file, size, pods
}

func podsHeldBy(t *testing.T, c *client.Client) (pods int, err error) {
	list, err := c.ListNodes(harness.Context(t), &v1.ListNodesRequest{Stale: true})
	for _, node := range list.GetNodes() {
		pods += int(node.GetStatus().GetPods())
	}
	return pods, err
}

// It is not parallel, since the other tests' load could cause an election too.
func TestALargeRestoreCausesNoElection(t *testing.T) {
	file, size, pods := saveLargeBackup(t)
	cluster := harness.StartCluster(t, 3)
	leader := cluster.Leader()
	addNodes(t, cluster.Client(), "replaced")
	term := statusOf(t, leader.Client()).GetTerm()
	began := time.Now()

	// Through a follower, which has to pass it on.
	if _, err := through(cluster.Others(leader)[0]).RestoreFrom(t.Context(), file, size, nil); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d MiB and %d pods were restored in %v", size>>20, pods, time.Since(began))
	for _, m := range cluster.Members {
		own := through(m)
		harness.Eventually(t, "member "+m.Name+" to have the pods", func() error {
			held, err := podsHeldBy(t, own)
			if err == nil && held != pods {
				return fmt.Errorf("it has %d of %d", held, pods)
			}
			return err
		})
	}
	place(t, cluster.Client(), &v1.Pod{Name: "after"})
	for _, m := range cluster.Members {
		if now := statusOf(t, m.Client()).GetTerm(); now != term {
			t.Errorf("member %s went from term %d to %d", m.Name, term, now)
		}
		if strings.Contains(m.Log(), "kind=commits_stalled") {
			t.Errorf("member %s blamed the disks", m.Name)
		}
	}
}
