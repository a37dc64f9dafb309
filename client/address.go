package client

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// checkAddress accepts HOST:PORT. gRPC would take almost anything, and then fail
// to connect with no hint of why.
func checkAddress(address string) error {
	if strings.Contains(address, "://") {
		return errors.New("want HOST:PORT, without a scheme")
	}
	if strings.Contains(address, ",") {
		return errors.New("want one HOST:PORT; give each member separately")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return errors.New("want HOST:PORT, such as 127.0.0.1:7070 or [::1]:7070")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return fmt.Errorf("port %q is not a number from 1 to 65535", port)
	}
	if host == "" {
		return fmt.Errorf("the host is missing; for this machine write 127.0.0.1:%s", port)
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return fmt.Errorf("%q is not a host name or an IP address", host)
	}
	return nil
}

// meansThisMachine reports whether a valid address leads to whichever machine
// dials it.
func meansThisMachine(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	return strings.EqualFold(host, "localhost")
}
