//go:build unix

package operations_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/schedd-project/schedd/internal/backup"
	"github.com/schedd-project/schedd/internal/disk"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
	"github.com/schedd-project/schedd/store/boltfile"
	"github.com/schedd-project/schedd/store/logstore"
)

// notInSamples are the fields that a sample need not have, by the reason.
var notInSamples = map[string][]string{
	"worked out when read, or stored in another field": {
		"v1.Group.spec", "v1.Group.status", "v1.Namespace.status", "v1.Profile.status",
		"v1.NodeStatus.allocated", "v1.NodeStatus.apply_set", "v1.NodeStatus.create_time", "v1.NodeStatus.leaving",
		"v1.NodeStatus.outgoing", "v1.NodeStatus.pods", "v1.NodeStatus.revision",
	},
	"read on input, and not stored":                   {"v1.Group.keep_replicas", "v1.Namespace.unset"},
	"only in the first entry, which a snapshot drops": {"storage.v1.Entry.feature_level"},
	"only with thousands of pods":                     {"storage.v1.BackupPart.offset", "storage.v1.Group.deleting"},
	"only during or after a recovery, or a change of address": {
		"storage.v1.Entry.recover", "storage.v1.Identity.former_clusters", "storage.v1.Identity.recovering", "storage.v1.Location.moves",
	},
	"decoded inside logstore, which hands out the journal's entries as Raft's": {
		"storage.v1.Append.logs", "storage.v1.Append.Log.data", "storage.v1.Append.Log.index", "storage.v1.Append.Log.term", "storage.v1.Append.Log.type",
	},
}

// A field that the newest sample lacks could be renumbered or misread, and no test would notice.
func TestNewestSampleHasEveryField(t *testing.T) {
	t.Parallel()
	all := samples(t)
	checkFields(t, all[len(all)-1])
}

// checkFields requires that the fields which a sample lacks are notInSamples and the given ones.
func checkFields(t *testing.T, sample string, lacking ...string) {
	t.Helper()
	for _, fields := range notInSamples {
		lacking = append(lacking, fields...)
	}
	isSet := fieldUse{}
	protoregistry.GlobalFiles.RangeFilesByPackage("schedd.storage.v1", func(file protoreflect.FileDescriptor) bool {
		isSet.expect(file.Messages())
		return true
	})
	for _, m := range slices.Concat(inBackup(t, sample), inLog(t, sample)) {
		isSet.note(t, m.ProtoReflect())
	}
	isSet.note(t, readJSON(t, sample, recordsFile, &storagev1.Transaction{}).ProtoReflect())
	for _, entry := range readJSON(t, sample, historyFile, &v1.HistoryResponse{}).Entries {
		isSet.note(t, entry.ProtoReflect())
	}
	maps.DeleteFunc(isSet, func(_ string, set bool) bool { return set })
	if diff := cmp.Diff(slices.Sorted(slices.Values(lacking)), slices.Sorted(maps.Keys(isSet))); diff != "" {
		t.Errorf("the fields that %s lacks (-excused +lacking):\n%s", sample, diff)
	}
}

// fieldUse says of each field whether some message has it set.
type fieldUse map[string]bool

func (u fieldUse) add(f protoreflect.FieldDescriptor, set bool) {
	if name, ours := strings.CutPrefix(string(f.FullName()), "schedd."); ours {
		u[name] = u[name] || set
	}
}

// expect adds fields that no message may have led to.
func (u fieldUse) expect(messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		if m := messages.Get(i); !m.IsMapEntry() {
			for j := range m.Fields().Len() {
				u.add(m.Fields().Get(j), false)
			}
			u.expect(m.Messages())
		}
	}
}

// note adds the fields of m, and of the messages in it.
func (u fieldUse) note(t *testing.T, m protoreflect.Message) {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		f := fields.Get(i)
		switch u.add(f, m.Has(f)); {
		case !m.Has(f):
		case f.Name() == "spec" && f.Kind() == protoreflect.BytesKind:
			spec := &v1.PodSpec{}
			must(t, proto.Unmarshal(m.Get(f).Bytes(), spec))
			u.note(t, spec.ProtoReflect())
		case f.IsMap():
			for _, value := range m.Get(f).Map().Range {
				if f.MapValue().Message() != nil {
					u.note(t, value.Message())
				}
			}
		case f.Message() != nil && f.IsList():
			for j := range m.Get(f).List().Len() {
				u.note(t, m.Get(f).List().Get(j).Message())
			}
		case f.Message() != nil:
			u.note(t, m.Get(f).Message())
		}
	}
}

// inBackup returns the two headers of a sample's backup. Its records are those of recordsFile.
func inBackup(t *testing.T, sample string) []proto.Message {
	file, err := os.ReadFile(filepath.Join(sample, backupFile))
	must(t, err)
	outer, compressed, err := backup.Open(bytes.NewReader(file))
	must(t, err)
	snapshot, err := io.ReadAll(compressed)
	must(t, err)
	_, frames, _ := bytes.Cut(snapshot, []byte("\n")) // after the line that says what it is
	inner := &storagev1.Header{}
	must(t, boltfile.Unseal(frames[4:][:binary.BigEndian.Uint32(frames)], inner))
	return []proto.Message{outer, inner}
}

// inLog returns the member's identity, and the entries of its log and journal.
func inLog(t *testing.T, sample string) []proto.Message {
	dir := t.TempDir()
	unpack(t, sample, dir)
	path := filepath.Join(dir, "raft.db")
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: boltfile.Options()})
	must(t, err)
	log, err := logstore.Open(disk.OS{}, db, path, filepath.Join(dir, "raft.journal"))
	must(t, err)
	defer log.Close()

	sealed, err := log.Get([]byte("schedd.identity"))
	must(t, err)
	found := []proto.Message{&storagev1.Identity{}}
	must(t, boltfile.Unseal(sealed, found[0]))
	first, err := log.FirstIndex()
	must(t, err)
	last, err := log.LastIndex()
	must(t, err)
	for index := first; index <= last; index++ {
		var l raft.Log
		if must(t, log.GetLog(index, &l)); l.Type == raft.LogCommand && len(l.Data) > 0 {
			entry := &storagev1.Entry{}
			must(t, boltfile.Unseal(l.Data, entry))
			found = append(found, entry)
		}
	}
	return found
}
