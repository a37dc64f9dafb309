//go:build unix

package docs_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

func TestFirstPlacement(t *testing.T) {
	t.Parallel()
	blocks := readPage(t, "README.md").blocks
	at := slices.IndexFunc(blocks, func(b *block) bool { return b.section == "a-first-placement" && b.language == "sh" })
	if at < 0 {
		t.Fatal(`README.md has no sh block under "A first placement"`)
	}
	address := harness.FreeAddress(t)
	sh := newShell(t, address)

	var transcript strings.Builder
	for _, line := range blocks[at].body {
		daemon, inBackground := strings.CutSuffix(line, "&")
		switch {
		case line == "go build -o bin/ ./cmd/...":
			// The harness has built the same, and leaves nothing in the checkout.
			if err := os.Symlink(harness.Binaries(t), filepath.Join(sh.dir, "bin")); err != nil {
				t.Fatal(err)
			}
		case inBackground:
			sh.serve(daemon, address)
		default:
			output, status := sh.run(line)
			const unplaced = 3
			if status != 0 && status != unplaced {
				t.Fatalf("%s: exit status %d\n%s", line, status, output)
			}
			transcript.WriteString(output)
		}
	}
	story := regexp.MustCompile(`(?s)pod zk-2 pending.*Pod zk-2 fits nowhere.*\nzk-0 +Placed +n1.*\nzk-1 +Placed +n2.*\nzk-2 +Placed +n3`)
	if !story.MatchString(transcript.String()) {
		t.Errorf("the output does not match %s:\n%s", story, &transcript)
	}
}

// serve starts a command that runs until the test ends, and waits until it listens.
func (sh shell) serve(line, address string) {
	cmd := sh.command("exec " + line)
	cmd.Stderr = sh.t.Output()
	if err := cmd.Start(); err != nil {
		sh.t.Fatal(err)
	}
	sh.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	harness.Eventually(sh.t, line+"to listen", func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
