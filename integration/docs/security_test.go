//go:build unix

package docs_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/schedd-project/schedd/integration/harness"
)

// A secured is the cluster of docs/security.md, on ports of the test's choosing.
type secured struct {
	shell
	page      *page
	addresses map[string]string
	ports     *strings.Replacer
}

func TestSecurityPage(t *testing.T) {
	t.Parallel()
	a, b, c := harness.FreeAddress(t), harness.FreeAddress(t), harness.FreeAddress(t)
	s := &secured{
		shell: newShell(t, ""), page: readPage(t, "docs/security.md"), addresses: map[string]string{"a": a, "b": b, "c": c},
		ports: strings.NewReplacer("127.0.0.1:7071", a, "127.0.0.1:7072", b, "127.0.0.1:7073", c),
	}
	s.follow("setting-it-up")
	s.expect(0, `builds +build-1 +Placed +n1`, "schedctl get pods -A")
	s.useEachRole()
	s.makeTheUsualMistakes()

	// These must outlast all that follows.
	s.background("heartbeat.log", "schedctl --tls-cert pki/n1.crt node heartbeat n1")
	s.background("watch.log", "schedctl --tls-cert pki/n1.crt watch --node n1")
	s.awaitText("watch.log", "build-1 placed on n1")

	s.follow("renewal-and-revocation")
	s.awaitText("a.log", "reloaded the TLS files")
	s.follow("denying-a-certificate")
	s.loseALaptop()
	s.replaceALeakedCertificate()
	s.changeTheAuthority()
	s.expect(0, "placed on n1", "schedctl place after")
	s.awaitText("watch.log", "after placed on n1")
	s.growAndRestore()
}

// follow runs the shell blocks of a section.
func (s *secured) follow(section string) {
	assignment, member := regexp.MustCompile(`^(?:export )?([A-Z_]+=.*)`), regexp.MustCompile(`^(schedd --name (\w+) .*)&$`)
	for _, b := range s.page.blocks {
		if b.section != section || b.language != "sh" {
			continue
		}
		for _, line := range b.body {
			line = s.ports.Replace(line)
			if m := assignment.FindStringSubmatch(line); m != nil {
				s.env = append(s.env, strings.Fields(m[1])...)
			} else if m := member.FindStringSubmatch(line); m != nil {
				s.background(m[2]+".log", m[1])
				s.awaitText(m[2]+".log", "listening")
			} else {
				s.expect(0, "", line)
			}
		}
	}
}

func (s *secured) useEachRole() {
	const (
		writer = "schedctl --tls-cert pki/ci.crt "
		node   = "schedctl --tls-cert pki/n1.crt "
		reader = "schedctl --tls-cert pki/dashboard.crt "
	)
	s.expect(0, "Role: +writer\nName: +ci\nNamespaces: +builds\n", writer+"whoami")
	s.expect(0, "held on n1", writer+`-n builds run -- sh -c 'echo "held on $SCHEDD_NODE"'`)
	s.expect(0, "placed on n1", writer+"-n builds place urgent --priority 5 --preempt --victims '*' --wait")
	s.expect(0, "n1", writer+"-n builds explain urgent")
	s.expect(0, "released", writer+"-n builds release -l .name=urgent")
	s.expect(1, `writer ci may not use namespace "default", only builds`, writer+"place p")
	s.expect(0, `"preemptWithinNamespace": true`, writer+"-n builds place p --preempt --dry-run -o json")
	s.expect(1, "writer ci may not look in every namespace", writer+"get pods -A")
	s.expect(1, "writer ci may not call Pause, which takes the role admin", writer+"cluster pause")

	s.expect(0, "", "schedctl node cordon n1")
	s.expect(0, "updated", node+"node add n1 --capacity cpu=8 --ttl 10m")
	s.expect(0, "Cordoned", node+"get node n1")
	s.expect(1, "node n1 may not call UpdateNodes", node+"node uncordon n1")
	s.expect(0, "", "schedctl node uncordon n1")
	s.expect(0, "build-1", node+"-n builds get pod build-1")
	s.expect(1, `node n1 must name itself here, not "n2"`, node+"node add n2")
	s.expect(1, `node n1 must name itself here, not "n2"`, node+"watch --node n2")
	s.expect(1, "--node: node n1 must name itself here\n", node+"get pods")

	s.expect(0, "n1", reader+"topology")
	s.expect(1, "reader dashboard may not call Place, which takes the role admin or writer", reader+"place p")
	s.expect(1, "reader dashboard may not call SaveSnapshot", reader+"snapshot save backup")
}

func (s *secured) makeTheUsualMistakes() {
	// A retry for the whole of --timeout would outlast the test's patience.
	const get = " schedctl --timeout 1h get nodes "
	s.expect(1, "takes only TLS connections.*\nGive one with --tls-cert", "SCHEDD_TLS_CERT="+get)
	s.expect(1, "the member does not use TLS", get+"-s "+harness.StartCluster(s.t, 1).Addresses()[0])
	s.expect(1, "is for 127.0.0.1, not localhost", get+"-s "+strings.Replace(s.addresses["a"], "127.0.0.1", "localhost", 1))

	s.expect(0, "", "schedctl tls init --dir other && schedctl tls issue member x --host 127.0.0.1 --dir other")
	s.expect(1, "the member's certificate is not from an authority in other/ca.crt", get+"--tls-cert other/x.crt")
	s.expect(1, "the member refused the certificate other/x.crt", "cat other/ca.crt pki/ca.crt >both &&"+get+"--tls-cert other/x.crt --tls-ca both")
	s.expect(2, "the certificate pki/alice.crt is not from an authority in other/ca.crt", get+"--tls-ca other/ca.crt")

	newcomer := "schedd --name x --data-dir data/x --listen " + harness.FreeAddress(s.t) + " --join " + s.addresses["a"]
	s.expect(1, "is that of admin alice, and only a member's may serve", newcomer)
	s.expect(1, "the member's certificate is not from an authority", newcomer+" --tls-cert other/x.crt")
	s.expect(1, "takes only TLS connections", "SCHEDD_TLS_CERT= "+newcomer)
}

// loseALaptop denies a certificate by the id in the log, with its file gone.
func (s *secured) loseALaptop() {
	const bob = "schedctl --timeout 1h --tls-cert laptop/bob.crt "
	s.expect(0, "", "mkdir laptop && mv pki/bob.* laptop && cp pki/ca.crt laptop")
	s.expect(0, `^Role: +admin\nName: +bob\nCertificate: +admin:bob:\S+\nValid until: +2\S+\nAnswered by: +member a\n$`, bob+"whoami -s "+s.addresses["a"])
	s.background("bob.log", bob+"watch -A")
	s.awaitText("bob.log", "build-1")
	id := regexp.MustCompile(`"a certificate connected" certificate=(admin:bob:\S+)`).FindStringSubmatch(s.read("a.log"))[1]

	s.expect(0, `denied \(dry run\)\n$`, "schedctl tls deny --dry-run "+id)
	s.expect(0, "^No certificate is denied", "schedctl tls denied")
	s.expect(0, "^certificate "+id+" denied\n$", "schedctl tls deny "+id)
	s.expect(0, "was denied already, by admin alice", "schedctl tls deny "+id)
	s.awaitText("bob.log", "is on the cluster's deny list")
	s.expect(1, id+" is on the cluster's deny list", bob+"place p")
	s.expect(0, id+` +Denied +2\S+ +admin alice`, "schedctl tls denied")
	s.expect(0, "certificate "+id+" +denied +requested +admin alice", "schedctl history -A")
	s.expect(0, `"role": "admin"`, "schedctl tls issue admin bob && schedctl --tls-cert pki/bob.crt whoami -o json")

	s.expect(1, "this call is made with the certificate", "schedctl tls deny pki/alice.crt")
	s.expect(1, "member b uses the certificate", "schedctl tls deny b/b.crt")
	s.expect(1, "is not on the deny list", "schedctl tls allow pki/bob.crt")
}

// replaceALeakedCertificate denies that of a node whose programs run, and must go on.
func (s *secured) replaceALeakedCertificate() {
	s.expect(0, "^certificate node:n1:.* denied", `eval "$(schedctl tls issue node n1 --replace | sed -n 's/.*To shut that out: //p')"`)
	s.expect(0, "placed on n1", "schedctl place between")
	s.awaitText("watch.log", "between placed on n1")
}

// changeTheAuthority takes the page's numbered steps, with no restart.
func (s *secured) changeTheAuthority() {
	// step waits until every member has taken up what it changes.
	step := func(command string) {
		before := map[string]int{}
		for name := range s.addresses {
			before[name] = strings.Count(s.read(name+".log"), "reloaded")
		}
		s.expect(0, "", command)
		harness.Eventually(s.t, "the members to reload", func() error {
			for name := range s.addresses {
				if strings.Count(s.read(name+".log"), "reloaded") == before[name] {
					return errors.New(name + " has not")
				}
			}
			return nil
		})
	}
	step("schedctl tls init --dir pki2 && for d in a b c pki; do cat pki2/ca.crt >>$d/ca.crt; done")
	step(`set -e; for m in a b c; do schedctl tls issue member $m --host 127.0.0.1 --dir pki2 --replace --out $m; done
		schedctl tls issue admin alice --dir pki2 --replace --out pki
		schedctl tls issue node n1 --dir pki2 --replace --out pki`)
	s.expect(0, "build-1", "schedctl --tls-cert pki/dashboard.crt get pods -A")
	step("cp pki/ca.crt old-and-new && for d in a b c pki; do cp pki2/ca.crt $d/ca.crt; done")
	s.expect(1, "the member refused the certificate", "schedctl --tls-cert pki/dashboard.crt --tls-ca old-and-new get pods -A")
	for name := range s.addresses {
		s.awaitText(name+".log", "closed a connection")
	}
}

// growAndRestore makes the calls that are members' alone, and those that stream.
func (s *secured) growAndRestore() {
	s.expect(0, "", "schedctl tls issue member d --host 127.0.0.1 --dir pki2 --out d")
	d := harness.FreeAddress(s.t)
	s.background("d.log", "schedd --name d --data-dir data/d --tls-cert d/d.crt --listen "+d+" --join $SCHEDD_SERVERS")
	s.awaitText("d.log", "leader elected")
	s.expect(0, "", "schedctl snapshot save backup && schedctl release after")
	s.expect(0, "", "schedctl tls deny pki/bob.crt && schedctl -s "+d+" snapshot restore backup")
	s.expect(0, "^3\n", "schedctl tls denied | grep -c ' Denied .* alice'")
	s.expect(0, "after +Placed", "schedctl get pods")
}

func (s *secured) expect(status int, pattern, command string) {
	s.t.Helper()
	if output, got := s.run(command); got != status || !regexp.MustCompile(pattern).MatchString(output) {
		s.t.Fatalf("%s: want exit status %d and %q, got %d and:\n%s", command, status, pattern, got, output)
	}
}

// background runs a command until the test ends, with its output in a file.
func (s *secured) background(log, command string) {
	cmd := exec.CommandContext(s.t.Context(), "sh", "-c", fmt.Sprintf("exec %s >%s 2>&1", command, log))
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, s.env, harness.Patience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		if _ = cmd.Wait(); s.t.Failed() || strings.Contains(s.read(log), "DATA RACE") {
			s.t.Errorf("%s:\n%s", log, s.read(log))
		}
	})
}

func (s *secured) read(file string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, file)) // it may be yet to come
	return string(text)
}

func (s *secured) awaitText(file, text string) {
	s.t.Helper()
	harness.Eventually(s.t, text, func() error {
		if !strings.Contains(s.read(file), text) {
			return errors.New("it is not in " + file)
		}
		return nil
	})
}
