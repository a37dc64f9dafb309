//go:build unix

package operations_test

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

var newSample = flag.String("sample", "", "write what this version stores to a new `directory`, such as testdata/format-2")

// TestSampleHasEveryField keeps the recipe complete, for the next sample.
func TestSampleHasEveryField(t *testing.T) {
	t.Parallel()
	const trailing = 32
	cluster := harness.NewCluster(t, 1)
	cluster.UseTLS() // for the deny list
	m := cluster.Members[0]
	flags := m.Flags
	m.Flags = append(slices.Clone(flags), "--snapshot-entries", "5", "--trailing-entries", fmt.Sprint(trailing))
	cluster.Start()
	c := cluster.Client()
	fillFirstHalf(t, c)
	written := m.Status().AppliedIndex
	// Each read adds an entry, and these push the writes out of the log.
	for range 40 {
		_, err := c.ListNodes(harness.Context(t), &v1.ListNodesRequest{})
		must(t, err)
	}
	harness.Eventually(t, "a snapshot that leaves the writes out of the log", func() error {
		if index := m.Status().SnapshotIndex; index < written+trailing {
			return fmt.Errorf("the last is at %d, and the writes end at %d", index, written)
		}
		return nil
	})
	m.Stop()
	m.Flags = flags
	m.Start()
	restoreOwnBackup(t, c)
	fillSecondHalf(t, c)
	sample, lacking := *newSample, []string(nil)
	if sample == "" {
		sample, lacking = filepath.Join(t.TempDir(), "sample"), []string{"storage.v1.Task.overdue"}
	} else {
		awaitOverdue(t, c)
	}
	writeSample(t, m, c, sample)
	checkFields(t, sample, lacking...)
}

func writeSample(t *testing.T, m *harness.Member, c *client.Client, sample string) {
	must(t, os.Mkdir(sample, 0o755)) // fails rather than replace a sample
	writeJSON(t, filepath.Join(sample, recordsFile), records(t, c))
	writeJSON(t, filepath.Join(sample, objectsFile), objects(t, c))
	writeJSON(t, filepath.Join(sample, tasksFile), tasks(t, c))
	writeJSON(t, filepath.Join(sample, historyFile), history(t, c))
	saved, err := c.Backup(harness.Context(t), &v1.SaveSnapshotRequest{}, nil)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(sample, backupFile), saved.Data, 0o644))
	m.Kill() // which leaves entries in the journal
	file, err := os.Create(filepath.Join(sample, dataFile))
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, errors.Join(archive.AddFS(os.DirFS(m.DataDir)), archive.Close(), file.Close()))
}

func parse[M proto.Message](t *testing.T, m M, text string) M {
	t.Helper()
	must(t, prototext.Unmarshal([]byte(text), m))
	return m
}

func apply(t *testing.T, c *client.Client, text string) {
	t.Helper()
	_, err := c.Apply(harness.Context(t), parse(t, &v1.ApplyRequest{}, text))
	must(t, err)
}

func place(t *testing.T, c *client.Client, text string) {
	t.Helper()
	_, err := c.Place(harness.Context(t), parse(t, &v1.PlaceRequest{}, text))
	must(t, err)
}

func fillFirstHalf(t *testing.T, c *client.Client) {
	apply(t, c, `
		namespaces { name: "team" labels { key: "tier" value: "gold" } }
		namespaces { name: "deleted" }
		profiles {
			name: "packed" nodes: "zone" strategy: PACK
			preferences { nodes: "zone=a" weight: 5 }
			conflicts { pods: "app=noisy" per: "zone" weight: 2 allow_unlabeled: true }
			limits { pods: "app=noisy" per: "zone" max: 9 weight: 3 allow_unlabeled: true }
			default_spreads { per: "zone" max_skew: 2 soft: true }
		}
		profiles { name: "deleted" }
		nodes {
			name: "a1" labels { key: "zone" value: "a" } annotations { key: "note" value: "naïve ☃" } capacity { key: "cpu" value: "4" }
			taints { key: "old" value: "yes" effect: PreferNoSchedule }
		}
		nodes { name: "b1" labels { key: "zone" value: "b" } capacity { key: "cpu" value: "4" } capacity { key: "gpu" value: "1" } }
		nodes { name: "deleted" cordoned: true }`)
	apply(t, c, `
		groups {
			namespace: "team" name: "web" replicas: 2 sticky: true
			spec { labels { key: "app" value: "web" } requests { key: "cpu" value: "500m" } profile: "packed" limits { per: "zone" max_percent: 50 } }
		}
		groups { name: "gateway" enforce: true each { per: "zone" } spec { requests { key: "cpu" value: "100" } } }
		groups { name: "agent" each { count: 1 overrides { nodes: "zone=b" count: 2 } } spec { nodes: "zone" } }
		groups { name: "job" replicas: 2 together: true spec { requests { key: "cpu" value: "50" } } }
		groups { name: "deleted" replicas: 1 }`)
	place(t, c, `pods { namespace: "team" name: "rules" spec {
		labels { key: "app" value: "rules" } annotations { key: "owner" value: "ops" } nodes: "zone in (a, b)" peers: "app=rules"
		preferences { nodes: "zone=b" weight: 1 }
		tolerations { key: "old" operator: Equal value: "yes" effect: PreferNoSchedule }
		affinities { pods: "app=web" per: "zone" min: 1 }
		affinities { pods: "app=db" per: "zone" weight: 4 }
		conflicts { pods: "app=noisy" }
		spreads { pods: "app=rules" per: "zone" max_skew: 1 min_domains: 2 ignore_nodes: true ignore_profile: true ignore_taints: true }
		spreads { pods: "app=rules" per: "zone" soft: true allow_unlabeled: true shares { key: "a" value: 70 } shares { key: "b" value: 30 } }
		ttl { seconds: 86400 }
	} }`)
	place(t, c, `pods { name: "adopted" node: "a1" adopt: true }`)
	place(t, c, `pods { name: "evicted" spec { requests { key: "gpu" value: "1" } labels { key: "app" value: "batch" } } }`)
	_, err := c.Place(harness.Context(t), rememberedRequest())
	must(t, err)
}

// restoreOwnBackup leaves a restore in the log, with a deny list from before it and a change during its pause.
func restoreOwnBackup(t *testing.T, c *client.Client) {
	deny := func(node string) {
		_, err := c.DenyCertificate(harness.Context(t), &v1.DenyCertificateRequest{CertificateId: "node:" + node + ":2100-01-01:0123456789abcdef0123456789abcdef"})
		must(t, err)
	}
	saved, err := c.Backup(harness.Context(t), &v1.SaveSnapshotRequest{}, nil)
	must(t, err)
	deny("a1")
	_, err = c.Restore(harness.Context(t), &v1.RestoreSnapshotRequest{Data: saved.Data}, nil)
	must(t, err)
	deny("b1")
	_, err = c.Resume(harness.Context(t), &v1.ResumeRequest{})
	must(t, err)
}

// fillSecondHalf is only in the log, and removes a record of each kind that can go.
func fillSecondHalf(t *testing.T, c *client.Client) {
	_, err := c.Delete(harness.Context(t), parse(t, &v1.DeleteRequest{},
		`pods { name: "released" } groups { name: "deleted" } nodes: "deleted" profiles: "deleted" namespaces: "deleted"`))
	must(t, err)
	place(t, c, `pods { name: "urgent" spec { requests { key: "gpu" value: "1" } priority: 10 preempt: true victims: "app=batch" } }`)
	place(t, c, `together: true pods { name: "set-0" } pods { name: "set-1" spec { requests { key: "cpu" value: "64" } } }`)
	place(t, c, `replaces { name: "adopted" } keep: true pods { name: "copy" node: "b1" }`)
	fillFieldsOfLevelTwo(t, c)
	fillTasks(t, c)
	fillSharing(t, c)

	// One node is lost alone, and then so many that the brake comes on.
	for _, names := range [][]string{{"lost"}, {"silent-1", "silent-2", "silent-3", "silent-4", "silent-5", "silent-6", "silent-7"}} {
		text := ""
		for _, name := range names {
			text += fmt.Sprintf("nodes { name: %q cordoned: true ttl { nanos: 500000000 } }", name)
		}
		apply(t, c, text)
		harness.Eventually(t, "nodes to be lost", func() error {
			got, err := c.GetNode(harness.Context(t), &v1.GetNodeRequest{Name: names[0]})
			if err == nil && !got.Node.Status.Lost {
				err = errors.New("it is live")
			}
			return err
		})
	}
	_, err = c.Pause(harness.Context(t), &v1.PauseRequest{})
	must(t, err)
}

func fillFieldsOfLevelTwo(t *testing.T, c *client.Client) {
	apply(t, c, `set { name: "shop" } groups { name: "of-a-set" replicas: 0 }`)
	apply(t, c, `
		nodes { name: "b1" labels { key: "zone" value: "b" } capacity { key: "cpu" value: "4" } capacity { key: "gpu" value: "1" } declared_cordon: true }
		groups {
			name: "db" replicas: 1 sticky: true strict_nodes: true first_number: 5
			labels { key: "team" value: "data" } annotations { key: "owner" value: "ops" }
			spec {
				name_label: "pod" number_label: "shard" preempt: true preempt_within_namespace: true
				tolerations { key: "sick" effect: NoExecute duration { nanos: 1 } }
				spreads { per: "zone" soft: true allow_unlabeled: true unlabeled_as_empty: true }
			}
		}
		pods { name: "db-5" group: "db" node: "b1" adopt: true own { nodes: "zone=b" labels { key: "role" value: "primary" } } }
		pods { name: "gated" spec { gates: "quota" } }`)
	_, err := c.UpdateNodes(harness.Context(t), parse(t, &v1.UpdateNodesRequest{},
		`nodes: "b1" set_labels { key: "ticket" value: "7" } add_taints { key: "sick" effect: NoExecute }`))
	must(t, err)
	harness.Eventually(t, "a toleration to run out", func() error {
		got, err := c.GetGroup(harness.Context(t), &v1.GetGroupRequest{Name: "db"})
		if err == nil && got.Group.Status.Violating == 0 {
			err = errors.New("it holds")
		}
		return err
	})
}

// fillSharing has a set hold room until a time limit runs out, and a pod hold room with no start time.
func fillSharing(t *testing.T, c *client.Client) {
	pod := func(name, resource, more string) string {
		return fmt.Sprintf(`pods { namespace: "farm" name: %q spec { profile: "farm" requests { key: %q value: "1" } tolerations { key: "farm" } %s } }`, name, resource, more)
	}
	const year = "time_limit { seconds: 31536000 }"
	apply(t, c, `
		namespaces { name: "farm" quota { key: "fpga" value: "8" } weight: 2 max_priority: 100 }
		profiles { name: "farm" hold_room: true hold_after { seconds: 60 } }
		nodes { name: "f1" capacity { key: "fpga" value: "2" } taints { key: "farm" effect: NoSchedule } }
		nodes { name: "f2" capacity { key: "tape" value: "1" } taints { key: "farm" effect: NoSchedule } }`+
		pod("limited", "fpga", year)+pod("unlimited", "tape", ""))
	place(t, c, "together: true "+pod("pair-0", "fpga", "priority: 50")+pod("pair-1", "fpga", "priority: 50"))
	place(t, c, pod("next", "tape", "priority: 50"))

	// One victim's room goes to both pods of a set.
	apply(t, c, `nodes { name: "f2" capacity { key: "tape" value: "1" } capacity { key: "reel" value: "2" } taints { key: "farm" effect: NoSchedule } }`)
	place(t, c, `pods { namespace: "farm" name: "bulk" spec { requests { key: "reel" value: "2" } tolerations { key: "farm" } } }`)
	report(t, c, v1.Answer_ACTION_GO, `reports { namespace: "farm" name: "bulk" state: STATE_READY }`)
	place(t, c, "together: true "+pod("twin-0", "reel", "priority: 9 preempt: true")+pod("twin-1", "reel", "priority: 9 preempt: true"))

	// A group loses a pod, and its substitute finds no node.
	crew := `nodes { name: "f1" capacity { key: "fpga" value: "2" } capacity { key: "seat" value: "%d" } taints { key: "farm" effect: NoSchedule } }`
	apply(t, c, fmt.Sprintf(crew, 2)+`groups { namespace: "farm" name: "crew" replicas: 2 together: true spec { requests { key: "seat" value: "1" } tolerations { key: "farm" } } }`)
	apply(t, c, fmt.Sprintf(crew, 1))
	if _, err := c.Release(harness.Context(t), &v1.ReleaseRequest{Pods: []*v1.PodRef{{Namespace: "farm", Name: "crew-0"}}}); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "both to hold room", func() error {
		for _, name := range []string{"pair-0", "next"} {
			got, err := c.GetPod(harness.Context(t), &v1.GetPodRequest{Namespace: "farm", Name: name})
			if err != nil || got.Pod.Status.Queue.GetHeldNodeCount() == 0 {
				return errors.Join(fmt.Errorf("%s holds none", name), err)
			}
		}
		return nil
	})
}
