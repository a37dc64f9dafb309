package ui

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// ErrAddress matches the error of [Listen] for an address that it will not use.
var ErrAddress = errors.New("give a loopback address and a port, such as 127.0.0.1:8080")

// Listen listens on HOST:PORT, which must be on loopback.
func Listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return nil, fmt.Errorf("%q is not HOST:PORT; %w", address, ErrAddress)
	}
	if !isLoopback(host) {
		return nil, fmt.Errorf("%q would show the cluster to other machines; %w", address, ErrAddress)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // whatever the resolver thinks
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// With Trusted Types required and no policy allowed, the browser itself refuses
// innerHTML and its kin.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guard passes on the reads that come from the user or the page itself, with
// their paths made relative to root.
func guard(root string, next http.Handler) http.Handler {
	next = http.StripPrefix(strings.TrimSuffix(root, "/"), next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")

		switch {
		// A site can point its own name at 127.0.0.1, but cannot change the Host that
		// browsers then send. Any port will do, since a tunnel may change it.
		case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "The dashboard answers only to localhost and loopback addresses.", http.StatusForbidden)
		case isCrossSite(r):
			http.Error(w, "The dashboard does not answer other sites. Paste its URL into the address bar.", http.StatusForbidden)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "The dashboard is read-only.", http.StatusMethodNotAllowed)
		case !hasSecretPrefix(r.URL.Path, root):
			http.Error(w, "Open the whole URL that 'schedctl ui' printed. It changes with each start.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isCrossSite counts another port of this machine as another site. Unlike
// [http.CrossOriginProtection] it judges reads too, since a simulation is costly.
func isCrossSite(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	return site != "" && site != "none" && site != "same-origin" || origin != "" && origin != "http://"+r.Host
}

func hasSecretPrefix(path, prefix string) bool {
	return len(path) >= len(prefix) && subtle.ConstantTimeCompare([]byte(path[:len(prefix)]), []byte(prefix)) == 1
}
