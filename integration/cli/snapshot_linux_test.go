package cli_test

import (
	"os"
	"os/exec"
	"testing"
)

func TestSnapshotShowsProgressOnATerminal(t *testing.T) {
	s := newSite(t, 1)
	shell, _ := s.startOnTerminal(`file="` + t.TempDir() + `/backup"; schedctl snapshot save "$file" && schedctl snapshot restore "$file"`)
	shell.expect(`received \d+ bytes of \d+ bytes`)
	shell.expect("the cluster is checking and loading it")
	shell.finish(0)
}

func TestRestoreFromStandardInputSavesWhatItReplaces(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1")
	shell := s.start("sh", "-ec", `mkdir kept; schedctl snapshot save kept/b
		cat kept/b | schedctl snapshot restore /dev/stdin
		schedctl snapshot restore /dev/stdin <kept/b
		cat schedd.backup.undo-1 | schedctl snapshot inspect /dev/stdin`)
	shell.expect(`saved to schedd\.backup\.undo-1$`)
	shell.expect(`saved to /.*/kept/b\.undo-1$`)
	shell.expect(`^node +1 +n1$`)
	shell.finish(0)
}

func TestRestoreFromAReadOnlyDirectorySavesToTheWorkingOne(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1")
	script := `mkdir media; schedctl snapshot save media/b; chmod a-w media; trap 'chmod u+w media' EXIT
		$LIMITED schedctl snapshot restore media/b
		cd media; $LIMITED schedctl snapshot restore b || echo "status $?"; cd ..`
	if os.Geteuid() == 0 {
		setpriv, err := exec.LookPath("setpriv")
		limited := []string{"--bounding-set=-dac_override"}
		if err != nil || exec.Command(setpriv, append(limited, "true")...).Run() != nil {
			t.Skip("root writes to any directory, and setpriv cannot take that away here")
		}
		script = "LIMITED='" + setpriv + " " + limited[0] + "'; " + script
	}
	shell := s.start("sh", "-ec", script)
	shell.expect(`saved to b\.undo-1$`)
	shell.expect(`^error: cannot save what the cluster holds in the directory \.: permission denied$`)
	shell.expect(`^Nothing was restored`)
	shell.expect(`^status 1$`)
	shell.finish(0)
}
