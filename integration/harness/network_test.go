//go:build unix

package harness

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// The test process plays both members: it dials as a, and listens as b.
func TestNetwork(t *testing.T) {
	n := newNetwork(t)
	a, b := &Member{Name: "a"}, &Member{Name: "b", Address: FreeAddress(t), listen: FreeAddress(t)}
	n.attach(b)
	listener, err := net.Listen("tcp", b.listen)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()

	var atA, atB net.Conn
	connect := func() {
		t.Helper()
		if atA, err = net.Dial("tcp", b.Address); err == nil {
			atB, err = listener.Accept()
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, conn := range []net.Conn{atA, atB} {
			t.Cleanup(func() { _ = conn.Close() })
		}
	}
	send := func() {
		t.Helper()
		for _, conn := range []net.Conn{atA, atB} {
			if _, err := conn.Write([]byte{1}); err != nil {
				t.Fatal(err)
			}
		}
	}
	held := os.ErrDeadlineExceeded
	expect := func(conn net.Conn, want error) {
		t.Helper()
		wait := Patience
		if errors.Is(want, held) {
			wait = 50 * time.Millisecond
		}
		_ = conn.SetReadDeadline(time.Now().Add(wait))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Fatalf("a read got %v, want %v", err, want)
		}
	}

	t.Log("a stranger is turned away")
	connect()
	expect(atA, io.EOF)

	n.started(a, os.Getpid())
	connect()
	for _, c := range []struct {
		cut      func(from, to *Member)
		from, to *Member
		atA, atB error
	}{
		{n.Cut, a, b, nil, held},
		{n.Cut, b, a, held, nil},
		{n.Block, a, b, held, held},
		{n.Block, b, a, nil, nil},
	} {
		c.cut(c.from, c.to)
		send()
		expect(atA, c.atA)
		expect(atB, c.atB)
		n.Heal()
		for conn, err := range map[net.Conn]error{atA: c.atA, atB: c.atB} {
			if err != nil {
				expect(conn, nil)
			}
		}
	}

	t.Log("a reset loses what was held back")
	n.Split(a, b)
	send()
	expect(atB, held)
	n.Reset()
	_ = atB.SetReadDeadline(time.Now().Add(Patience))
	if size, err := atB.Read(make([]byte, 1)); size > 0 || errors.Is(err, held) {
		t.Errorf("a read got %d bytes and %v, want the end of the connection", size, err)
	}
}
