//go:build unix

// Package cli_test runs the stories in testdata against real schedd and schedctl
// processes. Besides testscript's own commands, a story has:
//
//	cluster N [tls]           start N members and point schedctl at them; with tls,
//	                          as an admin, and $PKI is the authority's directory
//	crash leader|follower     kill a member with SIGKILL
//	schedctl ARGS             run schedctl, which must succeed
//	exit N schedctl ARGS      run schedctl, which must exit with status N
//	await RE schedctl ARGS    repeat schedctl until its stdout matches RE
//	first RE schedctl ARGS    run schedctl until a line matches RE, and stop it
//	replace FILE OLD NEW      edit FILE, which must have OLD
//	json PATH WANT            compare part of the JSON on stdout, in compact form
//	remember VAR PATH         set a variable to part of the JSON on stdout
//	lines MOST                stdout has at most so many lines
//	generate FILE N TEMPLATE  append TEMPLATE to FILE for each {i} from 0 to N-1
//
// A PATH is keys and indexes joined by dots; * is each element of a list and # its
// length. In a TEMPLATE, {i%M} is {i} modulo M and {pad N} is N letters.
//
// Until `cluster`, schedctl points at a port on which nothing listens. With
// -update, a failing `cmp` rewrites the story's expected file.
package cli_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/schedd-project/schedd/integration/harness"
)

var update = flag.Bool("update", false, "rewrite the expected files of stories whose output differs")

func TestMain(m *testing.M) { harness.Main(m) }

// A world is what one story has started.
type world struct {
	tb      testing.TB
	cluster *harness.Cluster
	crashed []*harness.Member
}

type worldKey struct{}

func TestStories(t *testing.T) {
	bin := harness.Binaries(t)
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			tb := env.T().(testing.TB)
			env.Values[worldKey{}] = &world{tb: tb}
			env.Setenv("PATH", bin)
			env.Setenv("SCHEDD_SERVERS", harness.FreeAddress(tb))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("ESCAPE", "\x1b[2J")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cluster":  command(1, startCluster),
			"crash":    command(1, crash),
			"schedctl": command(0, func(ts *testscript.TestScript, args []string) { run(ts, 0, "schedctl", args) }),
			"exit":     command(2, func(ts *testscript.TestScript, args []string) { run(ts, number(ts, args[0]), args[1], args[2:]) }),
			"await":    command(2, await),
			"first":    command(2, untilFirst),
			"replace":  command(3, replace),
			"json":     command(2, compareJSON),
			"remember": command(2, remember),
			"lines":    command(1, limitLines),
			"generate": command(3, generate),
		},
	})
}

func command(leastArgs int, do func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < leastArgs {
			ts.Fatalf("this command takes no ! and needs %d arguments", leastArgs)
		}
		do(ts, args)
	}
}

func number(ts *testscript.TestScript, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}

func startCluster(ts *testscript.TestScript, args []string) {
	w := ts.Value(worldKey{}).(*world)
	w.cluster = harness.NewCluster(w.tb, number(ts, args[0]))
	if slices.Contains(args, "tls") {
		w.cluster.UseTLS()
		flags := w.cluster.Members[0].Flags
		pki := filepath.Dir(flags[slices.Index(flags, "--tls-cert")+1])
		ts.Setenv("PKI", pki)
		ts.Setenv("SCHEDD_TLS_CERT", filepath.Join(pki, "tester.crt"))
	}
	w.cluster.Start()
	ts.Setenv("SCHEDD_SERVERS", strings.Join(w.cluster.Addresses(), ","))
}

func crash(ts *testscript.TestScript, args []string) {
	w := ts.Value(worldKey{}).(*world)
	victim := w.cluster.Leader()
	if args[0] == "follower" {
		others := w.cluster.Others(victim)
		victim = others[slices.IndexFunc(others, func(m *harness.Member) bool { return !slices.Contains(w.crashed, m) })]
	}
	victim.Kill()
	w.crashed = append(w.crashed, victim)
}

// unsafeOutput is what no command may print, whatever it was given.
var unsafeOutput = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x{9f}\x{202e}]`)

func run(ts *testscript.TestScript, want int, program string, args []string) {
	status := 0
	err := ts.Exec(program, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	output := ts.ReadFile("stdout") + ts.ReadFile("stderr")
	switch {
	case status != want:
		ts.Fatalf("exit status %d, want %d", status, want)
	case strings.Contains(output, "\ngoroutine "): // a panic also exits with 2
		ts.Fatalf("it crashed")
	case unsafeOutput.MatchString(output):
		ts.Fatalf("it printed the control character %q", unsafeOutput.FindString(output))
	}
}

func await(ts *testscript.TestScript, args []string) {
	want, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(50 * time.Millisecond) {
		_ = ts.Exec(args[1], args[2:]...) // only the output counts
		if want.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("stdout never matched %s", args[0])
		}
	}
}

func untilFirst(ts *testscript.TestScript, args []string) {
	want, err := regexp.Compile(args[0])
	ts.Check(err)
	cmd := exec.CommandContext(harness.Context(ts.Value(worldKey{}).(*world).tb), filepath.Join(ts.Getenv("PATH"), args[1]), args[2:]...)
	cmd.Dir, cmd.Stderr = ts.MkAbs("."), ts.Stderr()
	for _, name := range []string{"SCHEDD_SERVERS", "SCHEDD_TLS_CERT"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	out, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	found := false
	for lines := bufio.NewScanner(out); !found && lines.Scan(); found = want.MatchString(lines.Text()) {
		fmt.Fprintln(ts.Stdout(), lines.Text())
	}
	_ = cmd.Process.Kill() // it may have ended
	_ = cmd.Wait()
	if !found {
		ts.Fatalf("no line matched %s", args[0])
	}
}

func replace(ts *testscript.TestScript, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not have %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], args[2])), 0o600))
}

func compareJSON(ts *testscript.TestScript, args []string) {
	if got := jsonAt(ts, args[0]); got != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}

func remember(ts *testscript.TestScript, args []string) { ts.Setenv(args[0], jsonAt(ts, args[1])) }

// jsonAt returns part of stdout as compact JSON, or a string as it is.
func jsonAt(ts *testscript.TestScript, path string) string {
	var whole any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &whole))
	part := descend(ts, whole, strings.Split(path, "."))
	if text, ok := part.(string); ok {
		return text
	}
	compact, err := json.Marshal(part)
	ts.Check(err)
	return string(compact)
}

func descend(ts *testscript.TestScript, value any, path []string) any {
	if len(path) == 0 {
		return value
	}
	step, rest := path[0], path[1:]
	switch v := value.(type) {
	case map[string]any:
		if child, ok := v[step]; ok {
			return descend(ts, child, rest)
		}
	case []any:
		switch step {
		case "#":
			return len(v)
		case "*":
			each := make([]any, len(v))
			for i, element := range v {
				each[i] = descend(ts, element, rest)
			}
			return each
		}
		if i := number(ts, step); i < len(v) {
			return descend(ts, v[i], rest)
		}
	}
	ts.Fatalf("the JSON has no %q there", step)
	return nil
}

func limitLines(ts *testscript.TestScript, args []string) {
	if n := strings.Count(ts.ReadFile("stdout"), "\n"); n > number(ts, args[0]) {
		ts.Fatalf("stdout has %d lines, want at most %s", n, args[0])
	}
}

var placeholder = regexp.MustCompile(`\{(i|i%[0-9]+|pad [0-9]+)\}`)

func generate(ts *testscript.TestScript, args []string) {
	var text strings.Builder
	for i := range number(ts, args[1]) {
		text.WriteString("---\n" + placeholder.ReplaceAllStringFunc(args[2], func(match string) string {
			match = strings.Trim(match, "{}")
			if modulus, ok := strings.CutPrefix(match, "i%"); ok {
				return strconv.Itoa(i % number(ts, modulus))
			}
			if letters, ok := strings.CutPrefix(match, "pad "); ok {
				return strings.Repeat("x", number(ts, letters))
			}
			return strconv.Itoa(i)
		}) + "\n")
	}
	file, err := os.OpenFile(ts.MkAbs(args[0]), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	ts.Check(err)
	_, err = file.WriteString(text.String())
	ts.Check(errors.Join(err, file.Close()))
}
