//go:build unix

package operations_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/backup"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/store"
)

// Each directory under testdata is one cluster as some version left it, and is
// never changed. The JSON names its fields, so it notices renumbered ones.
const (
	dataFile    = "data.zip"     // the data directory of member a
	backupFile  = "backup"       // from `snapshot save`
	recordsFile = "records.json" // the stored records, as the facts of one transaction
	objectsFile = "objects.json" // what the API lists
	tasksFile   = "tasks.json"   // the same for tasks, from format 2 on
	historyFile = "history.json" // the same for the history in the data directory
)

// samples returns their directories, oldest first.
func samples(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob("testdata/format-*")
	if err != nil || len(found) == 0 {
		t.Fatal("no samples:", err)
	}
	return found
}

func unpack(t *testing.T, sample, dir string) {
	t.Helper()
	archive, err := zip.OpenReader(filepath.Join(sample, dataFile))
	must(t, err)
	defer archive.Close()
	must(t, os.CopyFS(dir, archive))
}

func TestEarlierFormatsOpen(t *testing.T) {
	t.Parallel()
	for _, sample := range samples(t) {
		for name, without := range map[string]string{"as it was left": "", "from snapshot and log": "state.db"} {
			t.Run(filepath.Base(sample)+"/"+name, func(t *testing.T) {
				t.Parallel()
				cluster := harness.NewCluster(t, 1, "--history-age", "30000d") // however old the sample is
				dir := cluster.Members[0].DataDir
				unpack(t, sample, dir)
				if without != "" {
					must(t, os.Remove(filepath.Join(dir, without)))
				}
				cluster.Start()
				c := cluster.Client()
				if filepath.Base(sample) != "format-1" {
					want := readJSON(t, sample, historyFile, &v1.HistoryResponse{})
					if diff := cmp.Diff(want, history(t, c), protocmp.Transform()); diff != "" {
						t.Errorf("%s (-then +now):\n%s", historyFile, diff)
					}
				}
				checkContent(t, c, sample)
			})
		}
		t.Run(filepath.Base(sample)+"/backup", func(t *testing.T) {
			t.Parallel()
			c := harness.StartCluster(t, 1).Client()
			file, err := os.ReadFile(filepath.Join(sample, backupFile))
			must(t, err)
			_, err = c.Restore(harness.Context(t), &v1.RestoreSnapshotRequest{Data: file}, nil)
			must(t, err)
			// A restore moves the position on, and replaces the control record with a pause.
			checkContent(t, c, sample, protocmp.IgnoreFields(&storagev1.Transaction{}, "revision", "last_id"),
				protocmp.FilterMessage(&storagev1.Record{}, cmp.FilterValues(func(a, b protocmp.Message) bool {
					return a["control"] != nil && b["control"] != nil
				}, cmp.Ignore())))
		})
	}
}

func checkContent(t *testing.T, c *client.Client, sample string, options ...cmp.Option) {
	t.Helper()
	content := map[string]proto.Message{recordsFile: records(t, c), objectsFile: objects(t, c)}
	if filepath.Base(sample) == "format-1" {
		// Its waiting pods come to hold room once the feature level has risen.
		stored := content[recordsFile].(*storagev1.Transaction)
		stored.Facts = slices.DeleteFunc(stored.Facts, func(f *storagev1.Fact) bool {
			record := f.GetPut()
			if record.GetHold() != nil { // and the position was the sample's until the first did
				stored.Revision, stored.LastId = min(stored.Revision, record.Revision-1), min(stored.LastId, record.Id-1)
			}
			return record.GetHold() != nil
		})
		// These are worked out from the records, and the release that wrote the sample lacked them.
		options = append(options, protocmp.IgnoreFields(&v1.Namespace{}, "status"), protocmp.IgnoreFields(&v1.Profile{}, "status"),
			protocmp.IgnoreFields(&v1.PodStatus{}, "replaces", "keep", "generation", "queue"), protocmp.IgnoreFields(&v1.GroupStatus{}, "version"))
	} else {
		content[tasksFile] = tasks(t, c)
	}
	for file, got := range content {
		want := readJSON(t, sample, file, got.ProtoReflect().New().Interface())
		if diff := cmp.Diff(want, got, append(options, protocmp.Transform())...); diff != "" {
			t.Errorf("%s (-then +now):\n%s", file, diff)
		}
	}

	again, err := c.Place(harness.Context(t), rememberedRequest())
	must(t, err)
	if status := again.Pods[0].Status; status.Node != "a1" || status.Existed {
		t.Errorf("a retry of a remembered request got %v", status)
	}
	if _, err := c.GetPod(harness.Context(t), &v1.GetPodRequest{Name: again.Pods[0].Name}); err == nil {
		t.Error("a retry of a remembered request ran it again")
	}
}

// rememberedRequest placed a pod that was released afterwards.
func rememberedRequest() *v1.PlaceRequest {
	return &v1.PlaceRequest{RequestId: "remembered", Pods: []*v1.Pod{{Name: "released", Node: "a1", Spec: &v1.PodSpec{Labels: map[string]string{"app": "once"}}}}}
}

func records(t *testing.T, c *client.Client) *storagev1.Transaction {
	t.Helper()
	saved, err := c.Backup(harness.Context(t), &v1.SaveSnapshotRequest{}, nil)
	must(t, err)
	_, snapshot, err := backup.Open(bytes.NewReader(saved.Data))
	must(t, err)
	all := &storagev1.Transaction{}
	at, err := store.ReadSnapshot(snapshot, raftfsm.FeatureLevel, func(records ...*storagev1.Record) error {
		for _, r := range records {
			all.Facts = append(all.Facts, &storagev1.Fact{Change: &storagev1.Fact_Put{Put: proto.CloneOf(r)}})
		}
		return nil
	})
	must(t, err)
	all.Revision, all.LastId = at.Revision, at.LastID
	return all
}

// objects leaves out the reasons, whose wording is free to change, and what depends on the clock.
func objects(t *testing.T, c *client.Client) *v1.ApplyRequest {
	t.Helper()
	ctx := harness.Context(t)
	namespaces, err := c.AllNamespaces(ctx, &v1.ListNamespacesRequest{})
	must(t, err)
	profiles, err := c.AllProfiles(ctx, &v1.ListProfilesRequest{})
	must(t, err)
	nodes, err := c.AllNodes(ctx, &v1.ListNodesRequest{})
	must(t, err)
	groups, err := c.AllGroups(ctx, &v1.ListGroupsRequest{AllNamespaces: true})
	must(t, err)
	pods, err := c.AllPods(ctx, &v1.ListPodsRequest{AllNamespaces: true})
	must(t, err)
	for _, g := range groups.Groups {
		g.Status.Reason, g.Status.Working = "", false
	}
	for _, p := range pods.Pods {
		if p.Status.Reason = ""; p.Status.Queue != nil {
			p.Status.Queue.FirmTime = nil
		}
	}
	return &v1.ApplyRequest{Namespaces: namespaces.Namespaces, Profiles: profiles.Profiles, Nodes: nodes.Nodes, Groups: groups.Groups, Pods: pods.Pods}
}

func tasks(t *testing.T, c *client.Client) *v1.ListTasksResponse {
	t.Helper()
	list, err := c.AllTasks(harness.Context(t), &v1.ListTasksRequest{AllNamespaces: true})
	must(t, err)
	return &v1.ListTasksResponse{Tasks: list.Tasks}
}

// history has all entries, and then again those that are filed under one group.
func history(t *testing.T, c *client.Client) *v1.HistoryResponse {
	t.Helper()
	all := &v1.HistoryResponse{}
	for _, request := range []*v1.HistoryRequest{{}, {Kind: "Group", Namespace: "team", Name: "web"}} {
		for more := true; more; more = request.PageToken != "" {
			page, err := c.History(harness.Context(t), request)
			must(t, err)
			all.Entries, request.PageToken = append(all.Entries, page.Entries...), page.NextPageToken
		}
	}
	return all
}

func readJSON[M proto.Message](t *testing.T, sample, file string, m M) M {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(sample, file))
	must(t, err)
	must(t, protojson.Unmarshal(text, m))
	return m
}

func writeJSON(t *testing.T, path string, m proto.Message) {
	t.Helper()
	compact, err := protojson.Marshal(m)
	must(t, err)
	text, err := json.MarshalIndent(json.RawMessage(compact), "", " ")
	must(t, err)
	must(t, os.WriteFile(path, append(text, '\n'), 0o644))
}
