//go:build unix

package docs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/schedd-project/schedd/integration/harness"
)

// with returns a shell that has a harness.Tool under its usual name, and uses no proxy.
func (sh shell) with(name, variable string) shell {
	sh.link(name, harness.Tool(sh.t, name, variable))
	path, _ := sh.run(`printf %s "$PATH"`)
	sh.env = append(sh.env, "PATH="+sh.dir+string(os.PathListSeparator)+path, "no_proxy=*")
	return sh
}

// An apiPage follows docs/api.md, on ports of the test's choosing.
type apiPage struct {
	shell
	ports *strings.Replacer
}

// The page is one story, in which an sh block starts a member for the shell-session blocks after it.
func TestCurlExamples(t *testing.T) {
	t.Parallel()
	var ports []string
	for _, port := range []string{"7070", "7071", "7080", "7081"} {
		ports = append(ports, "127.0.0.1:"+port, harness.FreeAddress(t))
	}
	a := &apiPage{newShell(t, ports[1]).with("curl", "CURL").with("jq", "JQ"), strings.NewReplacer(ports...)}
	if _, status := a.run("curl --json {} --version"); status != 0 && os.Getenv("CURL") == "" {
		t.Skip("this curl has no --json")
	}

	p, sessions := readPage(t, "docs/api.md"), 0
	for _, b := range p.blocks {
		switch {
		case b.language == "sh" && b.section != "clients": // TestAPIPage has that one
			a.setUp(b.body)
		case b.language == "shell-session":
			sessions++
			if got := a.replay(b.body); *update {
				b.body = got
			} else if diff := cmp.Diff(b.body, got); diff != "" {
				t.Errorf("%s:%d: the output differs; if it is right, run with -update (-page +real):\n%s", p.path, b.line, diff)
			}
		}
	}
	if sessions == 0 {
		t.Error("the page has no examples")
	}
	if *update {
		if err := os.WriteFile(filepath.Join(root, p.path), []byte(p.String()), 0o644); err != nil {
			t.Error(err)
		}
	}
	a.makeTheUsualMistakes()
}

func (a *apiPage) setUp(lines []string) {
	member := regexp.MustCompile(`^(schedd .*--api-listen (\S+) .*)&$`)
	for _, line := range lines {
		line = a.ports.Replace(line)
		if m := member.FindStringSubmatch(line); m != nil {
			a.serve(m[1], m[2])
		} else if strings.HasPrefix(line, "API=") {
			a.env = append(a.env, line)
		} else if output, status := a.run(line); status != 0 {
			a.t.Fatalf("%s: exit status %d\n%s", line, status, output)
		}
	}
}

// replay runs a block's commands, and returns them with their output.
func (a *apiPage) replay(block []string) (lines []string) {
	for _, line := range block {
		if command, ok := strings.CutPrefix(line, prompt); ok {
			output, status := a.run(a.ports.Replace(command))
			lines = slices.Concat(lines, []string{line}, strings.Split(strings.TrimSuffix(output, "\n"), "\n"))
			if status != 0 {
				lines = append(lines, fmt.Sprintf("[exit %d]", status))
			}
		}
	}
	return lines
}

func (a *apiPage) makeTheUsualMistakes() {
	const (
		list  = "/schedd.v1.SchedulerService/ListPods"
		plain = " http://127.0.0.1:7080" + list
		ci    = "--cacert pki/ca.crt --cert pki/ci.crt --key pki/ci.key --json {} "
	)
	for name, text := range map[string]string{"large": strings.Repeat(" ", 13<<20), "wide": `{"stale": true` + strings.Repeat(" ", 2<<20) + "}"} {
		if err := os.WriteFile(filepath.Join(a.dir, name), []byte(text), 0o600); err != nil {
			a.t.Fatal(err)
		}
	}
	for arguments, want := range map[string]string{
		plain:                     `every call is a POST.*\n405$`,
		"-X POST" + plain:         `must be application/json.*\n415$`,
		"-d {}" + plain:           `use --json in place of -d.*\n415$`,
		"--json ''" + plain:       `the body is empty.*\n400$`,
		"--json wide" + plain:     `the body is not JSON.*\n400$`,
		"--json @wide" + plain:    `"name":"web".*\n200$`,
		"--json @large" + plain:   `TOO_LARGE.*\n413$`,
		"--json {}" + plain + "z": `did you mean ` + list + `.*\n404$`,

		"-H 'Content-Type: application/json' -d {}" + plain:  `"name":"web".*\n200$`,
		"--http2 --json {}" + plain:                          `"name":"web".*\n200$`,
		"-H Expect: --json @large" + plain:                   `TOO_LARGE.*\n413$`,
		"-H 'Origin: http://site.example' --json {}" + plain: `web pages may not.*\n403$`,
		"-H 'Host: site.example' --json {}" + plain:          `is not this member's.*\n403$`,

		"--json {} http://127.0.0.1:7070" + list:                      `this port is for gRPC; JSON over HTTP is on port.*\n421$`,
		"--json {} http://127.0.0.1:7071" + list:                      `this port is for gRPC.*\n421$`,
		ci + "--http1.1 https://127.0.0.1:7071" + list:                `this port is for gRPC.*\n421$`,
		ci + "https://127.0.0.1:7080" + list:                          `^curl: \(35\)`,
		"--json {} http://127.0.0.1:7081" + list:                      `call it with https://.*\n401$`,
		"--cacert pki/ca.crt --json {} https://127.0.0.1:7081" + list: `no client certificate.*\n401$`,
	} {
		command := a.ports.Replace("curl -sS -w '%{http_code}' " + arguments)
		if output, _ := a.run(command); !regexp.MustCompile(want).MatchString(output) {
			a.t.Errorf("%s: want %s, got:\n%s", command, want, output)
		}
	}
}
