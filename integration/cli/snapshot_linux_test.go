package cli_test

import "testing"

func TestSnapshotShowsProgressOnATerminal(t *testing.T) {
	s := newSite(t, 1)
	shell, _ := s.startOnTerminal(`file="` + t.TempDir() + `/backup"; schedctl snapshot save "$file" && schedctl snapshot restore "$file"`)
	shell.expect(`received \d+ bytes of \d+ bytes`)
	shell.expect("the cluster is checking and loading it")
	shell.finish(0)
}
