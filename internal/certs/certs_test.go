package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/schedd-project/schedd/internal/access"
)

const host = "127.0.0.1"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func newAuthority(t *testing.T) *Authority {
	t.Helper()
	a, err := Init(t.TempDir(), time.Now().Add(48*time.Hour))
	must(t, err)
	return a
}

func order(t *testing.T, role access.Role) Order {
	o := Order{Identity: access.Identity{Role: role, Name: "x"}, Until: time.Now().Add(time.Hour), Dir: t.TempDir()}
	if role == access.Member {
		o.Hosts = []string{host}
	}
	return o
}

func issue(t *testing.T, a *Authority, o Order) Files {
	t.Helper()
	files, err := a.Issue(o)
	must(t, err)
	return files
}

// open takes any role's files as a client's, so that tests can serve with them too.
func open(t *testing.T, files Files, alsoTrust ...*Authority) *Source {
	t.Helper()
	for _, a := range alsoTrust {
		write(t, files.CA, read(t, files.CA)+string(a.bundle))
	}
	s, err := Open(Files{Cert: files.Cert})
	must(t, err)
	return s
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// meet connects two ends over loopback, and returns what the member made of it.
func meet(t *testing.T, member *Source, connect func(net.Conn)) (*Conn, error) {
	t.Helper()
	listener, err := net.Listen("tcp", host+":0")
	must(t, err)
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	raw, err := listener.Accept()
	must(t, err)
	t.Cleanup(func() { _, _ = dialed.Close(), raw.Close() })
	done := make(chan struct{})
	go func() {
		defer close(done)
		connect(dialed)
	}()
	conn, err := member.Accept(t.Context(), raw)
	if err == nil {
		_, _ = conn.Write([]byte("hi")) // the client may have hung up
	}
	<-done
	return conn, err
}

func handshake(t *testing.T, member, client *Source, name, protocol string) (accepted, connected *Conn, memberErr, clientErr error) {
	t.Helper()
	accepted, memberErr = meet(t, member, func(raw net.Conn) {
		connected, clientErr = client.Connect(context.Background(), raw, name+":7070", protocol)
	})
	return accepted, connected, memberErr, clientErr
}

func TestHandshakes(t *testing.T) {
	ours, theirs := newAuthority(t), newAuthority(t)
	from := func(a *Authority, role access.Role, alsoTrust ...*Authority) *Source {
		return open(t, issue(t, a, order(t, role)), alsoTrust...)
	}
	member := from(ours, access.Member)
	for name, c := range map[string]struct {
		server, client         *Source
		host, protocol         string
		serverSays, clientSays string
	}{
		"a client":        {member, from(ours, access.Reader), host, GRPC, "", ""},
		"a member's Raft": {member, member, host, Raft, "", ""},
		"an admin's Raft": {member, from(ours, access.Admin), host, Raft, "only members speak Raft", "the member refused the certificate"},
		"another name":    {member, member, "localhost", GRPC, "bad certificate", "is for 127.0.0.1, not localhost"},
		"another cluster": {member, from(theirs, access.Admin), host, GRPC, "bad certificate", "the member's certificate is not from an authority in"},
		"a stranger":      {member, from(theirs, access.Member, ours), host, GRPC, "is not from an authority in", "(unknown certificate authority)"},
		"a node serves":   {from(ours, access.Node), member, host, GRPC, "bad certificate", "is that of node x, and only a member's may serve"},
	} {
		t.Run(name, func(t *testing.T) {
			accepted, connected, serverErr, clientErr := handshake(t, c.server, c.client, c.host, c.protocol)
			if c.clientSays != "" {
				expectError(t, serverErr, c.serverSays)
				expectError(t, clientErr, c.clientSays)
				if _, ok := errors.AsType[*Refusal](clientErr); !ok {
					t.Errorf("the client's error is a %T", clientErr)
				}
				return
			}
			must(t, errors.Join(serverErr, clientErr))
			greeting := make([]byte, 2)
			_, err := io.ReadFull(connected, greeting)
			if want := c.client.current.Load().self.Role; err != nil || string(greeting) != "hi" || accepted.Peer().Role != want || accepted.Protocol() != c.protocol {
				t.Errorf("read %q, %v from a member that sees %v and %s", greeting, err, accepted.Peer(), accepted.Protocol())
			}
		})
	}
}

// Other TLS clients do not check their own certificates first.
func TestAMemberRefusesBadCertificates(t *testing.T) {
	a := newAuthority(t)
	member := open(t, issue(t, a, order(t, access.Member)))
	old := order(t, access.Admin)
	old.Until = time.Now().Add(-time.Minute)
	files := issue(t, a, old)
	expired, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	must(t, err)
	template := *expired.Leaf
	template.URIs, template.NotAfter = nil, time.Now().Add(time.Hour)
	certificate, key, err := a.sign(&template)
	must(t, err)
	roleless, err := tls.X509KeyPair(certificate, key)
	must(t, err)

	for want, pairs := range map[string][]tls.Certificate{"expired at": {expired}, "must name one role": {roleless}, "didn't provide a certificate": nil} {
		_, err := meet(t, member, func(raw net.Conn) {
			_ = tls.Client(raw, &tls.Config{ServerName: host, RootCAs: member.current.Load().trusted.pool, Certificates: pairs}).Handshake()
		})
		expectError(t, err, want)
	}
}

func TestBadFiles(t *testing.T) {
	a := newAuthority(t)
	good, admin := issue(t, a, order(t, access.Member)), issue(t, a, order(t, access.Admin))
	stranger := issue(t, newAuthority(t), order(t, access.Member))
	old, elsewhere := order(t, access.Member), order(t, access.Member)
	old.Until, elsewhere.Hosts = time.Now().Add(-time.Minute), []string{"a.example", "10.0.0.1"}
	short := filepath.Join(t.TempDir(), "short.crt")
	write(t, short, read(t, good.CA)+read(t, stranger.CA)[:100])

	for want, files := range map[string]Files{
		"need --tls-cert":                              {CA: good.CA},
		"cannot read the certificate":                  {Cert: good.Cert + "x"},
		"cannot read the key":                          {Cert: good.CA},
		"holds no PEM certificate":                     {Cert: good.Key},
		"is not the key of":                            {Cert: good.Cert, Key: admin.Key},
		"is not a CA bundle":                           {Cert: good.Cert, CA: good.Cert},
		"cut short":                                    {Cert: good.Cert, CA: short},
		"is not from an authority in":                  {Cert: good.Cert, CA: stranger.CA},
		"only a member's may serve":                    admin,
		"expired at":                                   issue(t, a, old),
		"is for a.example and 10.0.0.1, not 127.0.0.1": issue(t, a, elsewhere),
	} {
		_, err := OpenMember(files, "x", host)
		expectError(t, err, want)
	}
}

func TestReloadWaitsForAWholePair(t *testing.T) {
	a := newAuthority(t)
	files := issue(t, a, order(t, access.Reader))
	member, client := open(t, issue(t, a, order(t, access.Member))), open(t, files)
	next := issue(t, a, order(t, access.Admin))
	for _, step := range []struct {
		path, text string
		want       access.Role
	}{
		{files.Cert, read(t, next.Cert)[:200], access.Reader},
		{files.Cert, read(t, next.Cert), access.Reader},
		{files.Key, "", access.Reader},
		{files.Key, read(t, next.Key), access.Admin},
	} {
		write(t, step.path, step.text)
		accepted, _, memberErr, clientErr := handshake(t, member, client, host, GRPC)
		must(t, errors.Join(memberErr, clientErr))
		if accepted.Peer().Role != step.want {
			t.Fatalf("the client is %v, want a %s", accepted.Peer(), step.want)
		}
	}
}

func TestSweep(t *testing.T) {
	ours, former := newAuthority(t), newAuthority(t)
	files := issue(t, ours, order(t, access.Member))
	member := open(t, files, former)
	connect := func(a *Authority) *Conn {
		accepted, _, memberErr, clientErr := handshake(t, member, open(t, issue(t, a, order(t, access.Admin)), ours), host, GRPC)
		must(t, errors.Join(memberErr, clientErr))
		return accepted
	}
	isOpen := func(c *Conn) bool { _, err := c.Write([]byte("?")); return err == nil }
	current, outdated := connect(ours), connect(former)
	must(t, errors.Join(member.Sweep(time.Now())...))

	write(t, files.CA, string(ours.bundle))
	_, err := member.Reload()
	must(t, err)
	expectError(t, errors.Join(member.Sweep(time.Now())...), "admin x is not from an authority")
	if !isOpen(current) || isOpen(outdated) {
		t.Fatal("the wrong connections are closed")
	}
	expectError(t, errors.Join(member.Sweep(time.Now().Add(2*time.Hour))...), "admin x expired at")
	if isOpen(current) || len(member.conns) > 0 {
		t.Error("a connection outlives its certificate")
	}
}

func TestNothingIsOverwrittenUnasked(t *testing.T) {
	o := order(t, access.Admin)
	a, err := Init(o.Dir, time.Now().Add(48*time.Hour))
	must(t, err)
	files := issue(t, a, o)
	caKey := filepath.Join(o.Dir, CAKeyFile)
	keys := func() string { return read(t, caKey) + read(t, files.Key) }
	before := keys()

	_, initErr := Init(o.Dir, time.Now().Add(time.Hour))
	_, issueErr := a.Issue(o)
	if !errors.Is(initErr, fs.ErrExist) || !errors.Is(issueErr, fs.ErrExist) {
		t.Errorf("got %v and %v", initErr, issueErr)
	}
	o.Replace = true
	_, err = newAuthority(t).Issue(o)
	expectError(t, err, "does not have this authority")
	named := o
	named.Name = "CA"
	_, err = a.Issue(named)
	expectError(t, err, "taken by the authority")
	if keys() != before {
		t.Fatal("a key has changed")
	}

	if issue(t, a, o); keys() == before {
		t.Error("the key was not replaced")
	}
	for _, path := range []string{caKey, files.Key} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
	if entries, _ := os.ReadDir(o.Dir); len(entries) != 4 {
		t.Errorf("the directory has %v", entries)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for name, e := range map[string]encoding.Encoding{
		"UTF-8 with a mark": unicode.UTF8BOM,
		"UTF-16":            unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			files := issue(t, newAuthority(t), order(t, access.Member))
			write(t, files.CA, read(t, files.CA)+"\ufeff"+string(newAuthority(t).bundle))
			for _, path := range []string{files.Cert, files.Key, files.CA} {
				saved, err := e.NewEncoder().String(strings.ReplaceAll(read(t, path), "\n", "\r\n"))
				must(t, err)
				write(t, path, saved)
			}
			_, err := Open(files)
			must(t, err)
		})
	}
}
