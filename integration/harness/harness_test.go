//go:build unix

package harness

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/schedd-project/schedd/internal/testing/testrun"
)

func TestMain(m *testing.M) {
	testrun.Overlap(6)
	Main(m)
}

func TestFreeAddressIsReservedAndUsable(t *testing.T) {
	address := FreeAddress(t)
	if _, err := reserve(address); err == nil {
		t.Errorf("%s was reserved twice", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
}

// The test binary runs itself as a parent, which starts itself as a child. Both
// hold one pipe, so it ends when both are gone.
func TestChildDiesWithItsParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can do this")
	}
	as := func(role string, out *os.File) *exec.Cmd {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.Stdout = append(os.Environ(), "HARNESS_ROLE="+role), out
		return cmd
	}
	switch os.Getenv("HARNESS_ROLE") {
	case "parent":
		if _, err := startProcess(as("child", os.Stdout)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * Patience)
		return
	case "child":
		fmt.Println("running")
		time.Sleep(2 * Patience)
		return
	}

	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	parent, err := startProcess(as("parent", w))
	_ = w.Close()
	if err != nil {
		t.Fatal(err)
	}
	if err := r.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		t.Error(err)
	}
	line, err := bufio.NewReader(r).ReadString('\n')
	_ = parent.Process.Kill()
	<-parent.exited
	if line != "running\n" {
		t.Fatalf("the child said %q, %v", line, err)
	}
	if _, err := io.ReadAll(r); err != nil {
		t.Errorf("the child outlived its parent: %v", err)
	}
}

// complaints records errors instead of failing the test.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestMisbehavingMemberFailsTheTest(t *testing.T) {
	tb := &complaints{TB: t}
	m := &Member{Name: "a", tb: tb, logPath: filepath.Join(t.TempDir(), "a.log")}
	log := "listening\n==================\nWARNING: DATA RACE\nWrite at 0x1\n==================\n"
	if err := os.WriteFile(m.logPath, []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	var err error
	if m.process, err = startProcess(exec.Command(os.Args[0], "-test.run=^$")); err != nil {
		t.Fatal(err)
	}
	<-m.process.exited

	m.finish()
	for _, want := range []string{"member a exited unasked", "member a has a data race:\nWrite at 0x1"} {
		if !strings.Contains(tb.text, want) {
			t.Errorf("the test was told %q, want %q", tb.text, want)
		}
	}
}
