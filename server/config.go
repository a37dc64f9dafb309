package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/server/internal/consensus"
	"github.com/schedd-project/schedd/server/internal/history"
	"github.com/schedd-project/schedd/server/internal/httpapi"
	"github.com/schedd-project/schedd/server/internal/identity"
)

// The values that zero fields of a Config stand for.
const (
	DefaultListen          = "127.0.0.1:7070"
	DefaultElectionTimeout = 250 * time.Millisecond
	DefaultSnapshotEntries = 8192
	DefaultTrailingEntries = 1024
	DefaultHistoryAge      = 7 * 24 * time.Hour
	DefaultHistoryBytes    = 256 << 20
	DefaultMaxConnections  = 32768
)

const (
	defaultName        = "default"
	minElectionTimeout = 10 * time.Millisecond
)

var errNoDataDir = errors.New("--data-dir is required")

// Config describes one member. Errors name its fields as schedd's flags do.
type Config struct {
	// Name is unique in the cluster. It is required with Peers or Join, and is
	// otherwise "default". If it is given, a certificate must have the same name.
	Name string
	// DataDir holds the member's files. It is created if need be.
	DataDir string
	// Listen is the HOST:PORT for both gRPC and Raft. It defaults to the member's
	// own address in Peers. Without Peers, port 0 picks a free port.
	Listen string
	// Advertise is the HOST:PORT where others reach this member. It defaults to
	// its own address in Peers, and then to Listen.
	Advertise string
	// Peers maps the name of each of a cluster's first members, this one included,
	// to its address. With neither Peers nor Join, it is a cluster of one.
	Peers map[string]string
	// Join has addresses of members of a running cluster, for a new member to join.
	// Once the member has data, Peers and Join only say where to look for others.
	Join []string
	// TLS, if set, is required of clients and other members too.
	TLS TLSFiles
	// Insecure allows addresses beyond loopback without TLS.
	Insecure bool
	// APIListen is the HOST:PORT for the API as JSON over HTTP, or empty for none. TLS
	// and Insecure apply to it as they do to Listen.
	APIListen string
	// HTTPListen is the HOST:PORT for metrics and health checks, or empty for none.
	HTTPListen string
	// HTTPTLS serves those over HTTPS, with the member's certificate.
	HTTPTLS bool
	// Logger defaults to slog.Default.
	Logger *slog.Logger

	// ElectionTimeout is how long a leader may be silent before it is replaced.
	ElectionTimeout time.Duration
	// SnapshotEntries is how many log entries trigger a snapshot. Large entries
	// trigger one sooner.
	SnapshotEntries uint64
	// TrailingEntries is how many log entries outlive a snapshot, so that a member
	// that is a little behind does not need it. Fewer are kept if they are large,
	// but never fewer than 32, which is also the least that may be set.
	TrailingEntries uint64
	// HistoryAge and HistoryBytes bound the history that the member keeps. They are at
	// least a second and 1 MiB.
	HistoryAge   time.Duration
	HistoryBytes int64

	// MaxConnections bounds the connections of all callers. An agent has one. A member
	// takes fewer if its limit on open files is too low, and logs that.
	MaxConnections int
	// MaxCalls bounds their open calls, streams included, and MaxWatches their watches.
	// The defaults are four and two times MaxConnections.
	MaxCalls, MaxWatches int
	// MaxCallerConnections and MaxCallerCalls bound those of one caller: a certificate's role
	// and name, or without TLS a connection. The defaults are a quarter of the limits
	// for all, but at most 4,096 and 8,192.
	MaxCallerConnections, MaxCallerCalls int

	_ struct{} // literals must name their fields, so that more can be added
}

// TLSFiles are the paths of PEM files, such as `schedctl tls issue` writes. The zero
// value stands for no TLS.
type TLSFiles struct {
	// Cert is the member's certificate.
	Cert string
	// Key defaults to Cert with the extension .key.
	Key string
	// CA is the bundle of authorities to trust. It defaults to ca.crt beside Cert.
	CA string

	_ struct{} // literals must name their fields, so that more can be added
}

func (f TLSFiles) paths() certs.Files { return certs.Files{Cert: f.Cert, Key: f.Key, CA: f.CA} }

func (f TLSFiles) enabled() bool { return f.paths().Enabled() }

func (c Config) withDefaults() Config {
	if len(c.Peers) == 0 && len(c.Join) == 0 {
		c.Name = cmp.Or(c.Name, defaultName)
	}
	c.Listen = cmp.Or(c.Listen, c.Peers[c.Name], DefaultListen)
	c.Advertise = cmp.Or(c.Advertise, c.Peers[c.Name])
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, DefaultElectionTimeout)
	c.SnapshotEntries = cmp.Or(c.SnapshotEntries, DefaultSnapshotEntries)
	c.TrailingEntries = cmp.Or(c.TrailingEntries, DefaultTrailingEntries)
	c.HistoryAge = cmp.Or(c.HistoryAge, DefaultHistoryAge)
	c.HistoryBytes = cmp.Or(c.HistoryBytes, DefaultHistoryBytes)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.MaxCalls = cmp.Or(c.MaxCalls, callsPerConnection*c.MaxConnections)
	c.MaxWatches = cmp.Or(c.MaxWatches, watchesPerConnection*c.MaxConnections)
	return c
}

// Validate reports what is wrong with the configuration itself. It touches
// neither the disk nor the network. Start calls it too.
func (c Config) Validate() error {
	c = c.withDefaults()
	if c.DataDir == "" {
		return errNoDataDir
	}
	if c.ElectionTimeout < minElectionTimeout || c.ElectionTimeout > time.Minute {
		return fmt.Errorf("--election-timeout %v: must be from %v to 1m", c.ElectionTimeout, minElectionTimeout)
	}
	if c.TrailingEntries < consensus.MinTrailingEntries {
		return fmt.Errorf("--trailing-entries %d: must be at least %d", c.TrailingEntries, consensus.MinTrailingEntries)
	}
	if c.HistoryAge < time.Second {
		return fmt.Errorf("--history-age %v: must be at least 1s", c.HistoryAge)
	}
	if c.HistoryBytes < history.MinBytes {
		return fmt.Errorf("--history-size: %d bytes is too little; it must be at least 1Mi", c.HistoryBytes)
	}
	if err := cmp.Or(c.validateLimits(), c.TLS.paths().Validate(), c.validateAPI(), c.validateHTTP(), c.validateJoin(), c.validatePeers()); err != nil {
		return err
	}
	if err := identity.CheckName(c.Name); err != nil {
		return fmt.Errorf("--name: %w", err)
	}
	if err := c.validateListen(); err != nil {
		return fmt.Errorf("--listen %q: %w", c.Listen, err)
	}
	if c.Advertise == "" {
		return nil
	}
	if err := c.checkReachable(c.Advertise); err != nil {
		return fmt.Errorf("--advertise %q: %w", c.Advertise, err)
	}
	if own, ok := c.Peers[c.Name]; ok && own != c.Advertise {
		return fmt.Errorf("--advertise is %s, but --peers has %s at %s; make them agree", c.Advertise, c.Name, own)
	}
	return nil
}

// validateAPI checks the address for JSON over HTTP.
func (c Config) validateAPI() error {
	if c.APIListen == "" {
		return nil
	}
	a, err := parseAddress(c.APIListen)
	switch {
	case err != nil:
	case a.port != 0 && c.APIListen == c.Listen:
		err = errors.New("that is the address of --listen; JSON over HTTP needs a port of its own")
	case a.port != 0 && c.APIListen == c.HTTPListen:
		err = errors.New("that is the address of --http-listen; JSON over HTTP needs a port of its own")
	default:
		err = c.checkExposure(a)
	}
	if err != nil {
		return fmt.Errorf("--api-listen %q: %w", c.APIListen, err)
	}
	return nil
}

// apiHosts returns the names under which the member takes calls over HTTP.
func (c Config) apiHosts() httpapi.Hosts {
	hosts := httpapi.Hosts{Any: c.TLS.enabled()}
	for _, text := range []string{c.APIListen, c.Listen, c.Advertise} {
		if a, err := parseAddress(text); err == nil && a.host != "" {
			hosts.Names = append(hosts.Names, a.host)
		}
	}
	return hosts
}

// validateHTTP checks the address for metrics and health checks.
func (c Config) validateHTTP() error {
	if c.HTTPTLS && (c.HTTPListen == "" || !c.TLS.enabled()) {
		return errors.New("--http-tls needs --http-listen and --tls-cert")
	}
	if c.HTTPListen == "" {
		return nil
	}
	a, err := parseAddress(c.HTTPListen)
	switch {
	case err != nil:
	case a.port != 0 && c.HTTPListen == c.Listen:
		err = errors.New("that is the address of --listen; HTTP needs a port of its own")
	case !a.loopback() && !c.HTTPTLS && !c.Insecure:
		err = errors.New("not a loopback address; add --http-tls to serve HTTPS with the member's certificate, or --insecure for plain HTTP")
	default:
		return nil
	}
	return fmt.Errorf("--http-listen %q: %w", c.HTTPListen, err)
}

func (c Config) validateJoin() error {
	switch {
	case len(c.Join) == 0:
		return nil
	case len(c.Peers) > 0:
		return errors.New("give --peers to the first members of a cluster and --join to later ones, not both")
	case c.Name == "":
		return errors.New("--name is required with --join")
	}
	for _, address := range c.Join {
		if err := c.checkReachable(address); err != nil {
			return fmt.Errorf("--join %q: %w", address, err)
		}
	}
	return nil
}

func (c Config) validatePeers() error {
	if len(c.Peers) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(c.Peers))
	owners := map[address]string{}
	for _, name := range names {
		if err := identity.CheckName(name); err != nil {
			return fmt.Errorf("--peers: %w", err)
		}
		a, err := c.parseReachable(c.Peers[name])
		if err != nil {
			return fmt.Errorf("--peers: %s=%q: %w", name, c.Peers[name], err)
		}
		if other, taken := owners[a]; taken {
			return fmt.Errorf("--peers: %s and %s have the same address, %s; each member needs its own", other, name, c.Peers[name])
		}
		owners[a] = name
	}
	if c.Name == "" {
		return fmt.Errorf("--name is required with --peers, to say which of %s this member is", strings.Join(names, ", "))
	}
	if _, ok := c.Peers[c.Name]; !ok {
		return fmt.Errorf("--name %q is not in --peers, which has %s; list every member, this one too", c.Name, strings.Join(names, ", "))
	}
	return nil
}

func (c Config) validateListen() error {
	a, err := parseAddress(c.Listen)
	switch {
	case err != nil:
		return err
	case a.port == 0 && len(c.Peers) > 0:
		return errors.New("with --peers the port cannot be 0, as the others must know it")
	case a.unspecified() && c.Advertise == "":
		return errors.New("this means every interface, which others cannot connect to; add --advertise HOST:PORT")
	}
	return c.checkExposure(a)
}

// parseReachable checks an address that others will connect to.
func (c Config) parseReachable(text string) (address, error) {
	a, err := parseAddress(text)
	switch {
	case err != nil:
		return a, err
	case a.port == 0:
		return a, errors.New("others cannot connect to port 0")
	case a.unspecified():
		return a, errors.New("others cannot connect to an unspecified host; give a host name or an IP address")
	}
	return a, c.checkExposure(a)
}

func (c Config) checkReachable(text string) error {
	_, err := c.parseReachable(text)
	return err
}

func (c Config) checkExposure(a address) error {
	if a.loopback() || c.Insecure || c.TLS.enabled() {
		return nil
	}
	return errors.New("not a loopback address, and with no TLS anyone who can reach the port could read and change everything; " +
		"give --tls-cert (see 'schedctl tls --help') or, on a network you trust, add --insecure")
}

// checkMembership refuses flags that expect another cluster than the directory's.
// On a restart, --peers and --join otherwise only say where to look for members.
func (c Config) checkMembership(roster *identity.Roster, members identity.Members) error {
	founders := roster.Greeting().Founders
	if len(c.Join) > 0 && roster.Self.Founder() && len(members) == 1 {
		return errors.New("it holds a cluster of its own; start without --join, or with an empty directory")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Peers)) {
		_, was := founders[name]
		if _, is := members.Named(name); !is && !was {
			return fmt.Errorf("it belongs to a cluster of %s, and --peers cannot add %s; take that out, and start %[2]s with --join. "+
				"If it was first started with the wrong --peers and holds nothing of value, empty it instead", members, name)
		}
	}
	return nil
}
