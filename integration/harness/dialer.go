//go:build unix

package harness

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// dialerOf returns the member that opened a connection, or nil. All members dial
// the same address from the same host, so only the kernel can tell; asking it
// also keeps the proxies ignorant of what they carry.
func (n *Network) dialerOf(conn net.Conn) *Member {
	// The table is no snapshot, and a row can be missed while others come and go.
	var socket string
	for try := 0; try < 3 && socket == ""; try++ {
		socket = farSocket(conn)
	}
	n.mu.Lock()
	pids := maps.Clone(n.pids)
	n.mu.Unlock()
	for m, pid := range pids {
		if socket != "" && hasOpen(pid, socket) {
			return m
		}
	}
	return nil
}

// farSocket names the other end of a loopback connection as /proc does, or
// returns "".
func farSocket(conn net.Conn) string {
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return ""
	}
	defer table.Close()
	port := func(a net.Addr) string { return fmt.Sprintf(":%04X ", a.(*net.TCPAddr).Port) }
	far, near := port(conn.RemoteAddr()), port(conn.LocalAddr())
	for rows := bufio.NewScanner(table); rows.Scan(); {
		// A row has the local address before the remote one, and the inode tenth.
		if _, rest, ok := strings.Cut(rows.Text(), far); ok && strings.Contains(rest, near) {
			return "socket:[" + strings.Fields(rows.Text())[9] + "]"
		}
	}
	return ""
}

func hasOpen(pid int, socket string) bool {
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	entries, _ := os.ReadDir(dir) // a process that is gone has nothing open
	for _, entry := range entries {
		if target, _ := os.Readlink(filepath.Join(dir, entry.Name())); target == socket {
			return true
		}
	}
	return false
}
