//go:build unix

package cli_test

import (
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

func TestServersOfTwoClustersAreRefused(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("snapshot", "save", "empty.backup")
	both := strings.Join(append(s.Addresses(), harness.StartCluster(t, 1).Addresses()...), ",")

	restore := s.start("schedctl", "-s", both, "snapshot", "restore", "empty.backup")
	restore.expect("^error: the addresses lead to different clusters: ")
	restore.finish(2)
}
