package cli_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// startOnTerminal runs a script in a session of its own, and returns its keyboard.
func (s *site) startOnTerminal(script string) (*process, *os.File) {
	s.t.Helper()
	check := func(err error) {
		s.t.Helper()
		if err != nil {
			s.t.Fatal(err)
		}
	}
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		s.t.Skipf("no pseudo-terminals: %v", err)
	}
	check(unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	check(err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	check(err)
	defer tty.Close()

	cmd := s.command("sh", "-c", script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return startReading(s.t, cmd, master), master
}

func TestRunOnATerminal(t *testing.T) {
	t.Parallel()
	for name, redirection := range map[string]string{"alone": "", "redirected": ">/dev/null"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.schedctl("node", "add", "n1")
			shell, keyboard := s.startOnTerminal(`schedctl run -- sh -c 'while read -r line; do echo "command read $line" >&2; done' ` + redirection + `
				echo "status $?"; read -r line; echo "shell read $line"`)
			for _, step := range [][2]string{
				{"one\n", "command read one"},
				{"\x1a", "cannot be suspended"},
				{"two\n", "command read two"},
				{"\x03", "status 130"},
				{"three\n", "shell read three"},
			} {
				fmt.Fprint(keyboard, step[0])
				shell.expect(step[1])
			}
			shell.finish(0)
		})
	}
}

func TestLongCommandsShowProgress(t *testing.T) {
	shell, _ := newSite(t, 1).startOnTerminal(`seq 10001 | sed 's/.*/--- {kind: Pod, name: p&, spec: {}}/' | schedctl apply -f - >/dev/null
		schedctl get pods | wc -l
		schedctl get pods -o yaml | grep -c '^kind: Pod'`)
	for _, text := range []string{
		"reading <stdin>: 1000 objects", "request 2 of 2 done", "received 1000 pods.*formatting 10001 pods\r\x1b\\[K10002",
		"wrote 6000 of 10001 objects.*\x1b\\[K10001",
	} {
		shell.expect(text)
	}
	shell.finish(0)
}

func TestLogsCannotActOnATerminal(t *testing.T) {
	s := newSite(t, 1)
	s.schedctl("node", "add", "n1")
	agent := s.Client()
	go func() {
		_ = agent.ServeLogs(t.Context(), "n1", func(_ context.Context, _ *v1.LogsRequest, w io.Writer) error {
			_, err := io.WriteString(w, "\x1b[2J\xff\n")
			return err
		})
	}()
	shell, _ := s.startOnTerminal(`until schedctl logs p --node n1; do :; done; schedctl logs p --node n1 | od -An -tx1`)
	shell.expect(`^\\x1b\[2J\\xff`)
	shell.expect(`1b 5b 32 4a ff 0a`)
	shell.finish(0)
}
