package workload

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/raftfsm"
	"github.com/schedd-project/schedd/store"
)

// CompareStateFiles compares every record of the state.db files of members that
// stopped cleanly at one revision. They include what the API does not show, such as
// remembered requests.
func CompareStateFiles(paths ...string) error {
	var want []*storagev1.Record
	for i, path := range paths {
		got, err := readRecords(path)
		switch {
		case err != nil:
			return fmt.Errorf("read %s: %w", path, err)
		case len(got) == 0:
			return fmt.Errorf("%s has no records", path)
		case i == 0:
			want = got
		case !slices.EqualFunc(want, got, func(a, b *storagev1.Record) bool { return proto.Equal(a, b) }):
			return fmt.Errorf("the state files differ (-%s +%s):\n%s", paths[0], path, cmp.Diff(want, got, protocmp.Transform()))
		}
	}
	return nil
}

func readRecords(path string) (all []*storagev1.Record, err error) {
	file, err := store.Open(path, func(records ...*storagev1.Record) error {
		for _, r := range records {
			all = append(all, proto.CloneOf(r))
		}
		return nil
	}, store.Options{Level: raftfsm.FeatureLevel, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	return all, file.Close()
}
