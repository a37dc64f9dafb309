//go:build unix

// Package cli_test tests schedctl against clusters.
//
// The stories in testdata run in this process: members and schedctl share a network in
// memory, and time passes only when all of them wait. The other tests run the real
// binaries, for signals, pipes, terminals and children. So do the stories in
// testdata/processes, which either start children or are large enough to gain from
// running side by side.
//
// Besides testscript's own commands, a story has:
//
//	cluster N                 start N members and point schedctl at them
//	schedctl ARGS             run schedctl, which must succeed
//	exit N schedctl ARGS      run schedctl, which must exit with status N
//	await RE schedctl ARGS    repeat schedctl until its stdout matches RE
//	restart GROUP             report that its old tasks have stopped, and its new ones are ready
//	replace FILE OLD NEW      edit FILE, which must have OLD
//	json PATH WANT            compare part of the JSON on stdout, in compact form
//	problem PATH WANT         the same for the error in the JSON on the last line of stderr
//	remember VAR PATH         set a variable to part of the JSON on stdout
//	lines MOST                stdout has at most so many lines
//	generate FILE N TEMPLATE  append TEMPLATE to FILE for each {i} from 0 to N-1
//
// A story in this process cannot use exec, wait or stdin. It has:
//
//	cluster N tls             the same with TLS, as an admin; $PKI is the authority's directory
//	crash leader|follower     cut a member's connections, and stop it
//	input FILE                make FILE the stdin of the next schedctl
//	start NAME schedctl ARGS  run schedctl in the background
//	finish NAME N             wait for it to exit with status N, and take its output
//	interrupt NAME            interrupt it once all is quiet, and take its output
//	first RE schedctl ARGS    run schedctl until a line matches RE, and stop it
//	serve NODE                answer requests for the node's output
//	prints NODE POD LINE...   begin a run of the pod there, with this output
//
// A PATH is keys and indexes joined by dots; * is each element of a list and # its
// length. In a TEMPLATE, {i%M} is {i} modulo M and {pad N} is N letters.
//
// Until `cluster`, schedctl points at a port on which nothing listens. With
// -update, a failing `cmp` rewrites the story's expected file.
package cli_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/testing/testrun"
)

var update = flag.Bool("update", false, "rewrite the expected files of stories whose output differs")

func TestMain(m *testing.M) {
	testrun.Overlap(8)
	testrun.CollectLess()
	testrun.OneThreadIfRace()
	harness.Main(m)
}

// A stage is where one story runs.
type stage interface {
	// startCluster returns the addresses of a new cluster.
	startCluster(ts *testscript.TestScript, members int, options []string) []string
	schedctl(ts *testscript.TestScript, args []string) result
}

type result struct {
	stdout, stderr string
	status         int
}

type stageKey struct{}

func stageOf(ts *testscript.TestScript) stage { return ts.Value(stageKey{}).(stage) }

// stories returns the parameters of the stories in dir. setUp makes the stage of each.
func stories(dir string, setUp func(*testscript.Env) stage) testscript.Params {
	return testscript.Params{
		Dir:           dir,
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Values[stageKey{}] = setUp(env)
			env.Setenv("ESCAPE", "\x1b[2J")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cluster":  command(1, startCluster),
			"schedctl": command(0, func(ts *testscript.TestScript, args []string) { expect(ts, 0, stageOf(ts).schedctl(ts, args)) }),
			"exit":     command(2, expectExit),
			"await":    command(2, await),
			"restart":  command(1, restart),
			"replace":  command(3, replace),
			"json":     command(2, compareJSON),
			"problem":  command(2, compareProblem),
			"remember": command(2, remember),
			"lines":    command(1, limitLines),
			"generate": command(3, generate),
		},
	}
}

func TestStoriesOfProcesses(t *testing.T) {
	t.Parallel()
	bin := harness.Binaries(t)
	testscript.Run(t, stories("testdata/processes", func(env *testscript.Env) stage {
		tb := env.T().(testing.TB)
		env.Setenv("PATH", bin)
		env.Setenv("SCHEDD_SERVERS", harness.FreeAddress(tb))
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		return processes{tb}
	}))
}

// processes is the stage that runs the real binaries.
type processes struct{ tb testing.TB }

func (p processes) startCluster(ts *testscript.TestScript, members int, options []string) []string {
	if len(options) > 0 {
		ts.Fatalf("a cluster of processes has no option %s", options[0])
	}
	return harness.StartCluster(p.tb, members).Addresses()
}

func (processes) schedctl(ts *testscript.TestScript, args []string) (r result) {
	err := ts.Exec("schedctl", args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		r.status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	r.stdout, r.stderr = ts.ReadFile("stdout"), ts.ReadFile("stderr")
	return r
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

// arguments returns what follows the word schedctl.
func arguments(ts *testscript.TestScript, words []string) []string {
	if words[0] != "schedctl" {
		ts.Fatalf("want schedctl, not %s", words[0])
	}
	return words[1:]
}

func startCluster(ts *testscript.TestScript, args []string) {
	ts.Setenv("SCHEDD_SERVERS", strings.Join(stageOf(ts).startCluster(ts, number(ts, args[0]), args[1:]), ","))
}

// unsafeOutput is what no command may print, whatever it was given.
var unsafeOutput = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x{9f}\x{202e}]`)

// expect checks r, and makes it the output that the story's next lines look at.
func expect(ts *testscript.TestScript, status int, r result) {
	show(ts, r)
	switch output := r.stdout + r.stderr; {
	case r.status != status:
		ts.Fatalf("exit status %d, want %d", r.status, status)
	case strings.Contains(output, "\ngoroutine "): // a panic also exits with 2
		ts.Fatalf("it crashed")
	case unsafeOutput.MatchString(output):
		ts.Fatalf("it printed the control character %q", unsafeOutput.FindString(output))
	}
}

func show(ts *testscript.TestScript, r result) {
	fmt.Fprint(ts.Stdout(), r.stdout)
	fmt.Fprint(ts.Stderr(), r.stderr)
}

func expectExit(ts *testscript.TestScript, args []string) {
	expect(ts, number(ts, args[0]), stageOf(ts).schedctl(ts, arguments(ts, args[1:])))
}

func await(ts *testscript.TestScript, args []string) {
	want, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(50 * time.Millisecond) {
		r := stageOf(ts).schedctl(ts, arguments(ts, args[1:]))
		if want.MatchString(r.stdout) {
			show(ts, r)
			return
		}
		if time.Now().After(deadline) {
			show(ts, r)
			ts.Fatalf("stdout never matched %s", args[0])
		}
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
	if got := jsonAt(ts, ts.ReadFile("stdout"), args[0]); got != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}

func compareProblem(ts *testscript.TestScript, args []string) {
	if got := jsonAt(ts, lastLine(ts.ReadFile("stderr")), "error."+args[0]); got != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}

func lastLine(text string) string {
	text = strings.TrimSuffix(text, "\n")
	return text[strings.LastIndex(text, "\n")+1:]
}

func remember(ts *testscript.TestScript, args []string) {
	ts.Setenv(args[0], jsonAt(ts, ts.ReadFile("stdout"), args[1]))
}

// jsonAt returns part of a document as compact JSON, or a string as it is.
func jsonAt(ts *testscript.TestScript, document, path string) string {
	var whole any
	ts.Check(json.Unmarshal([]byte(document), &whole))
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
