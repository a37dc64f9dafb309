//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Only a process's own stdout and stderr raise SIGPIPE, so the test runs itself
// again as the member.
func TestOutlivesTheReaderOfItsLog(t *testing.T) {
	if dir := os.Getenv("MEMBER_TEST_DIR"); dir != "" {
		os.Args = []string{"schedd", "--data-dir", dir, "--listen", "127.0.0.1:0"}
		main()
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	member := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	member.Env = []string{"MEMBER_TEST_DIR=" + t.TempDir()}
	log, err := member.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := member.Start(); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), "msg=listening"); {
		t.Log(lines.Text())
	}
	// It logs that it is stopping, and gets to the end only if it survives that.
	if err := errors.Join(log.Close(), member.Process.Signal(syscall.SIGTERM), member.Wait()); err != nil {
		t.Error(err)
	}
}
