//go:build unix

package harness

import (
	"errors"
	"strings"
	"testing"
)

// The upgrade tests are what builds and runs the release.
func TestAbsentHistoryIsToldFromAFailure(t *testing.T) {
	if err := export(strings.Repeat("1", len(releasedCommit)), t.TempDir()); !errors.Is(err, errNoHistory) {
		t.Errorf("a commit that is not there: got %v", err)
	}
}
