package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/schedd-project/schedd/internal/machine"
	"github.com/schedd-project/schedd/raftfsm"
)

// The values that zero fields of a Config stand for.
const (
	DefaultListen          = "127.0.0.1:7070"
	DefaultElectionTimeout = 250 * time.Millisecond
	DefaultSnapshotEntries = 8192
	DefaultTrailingEntries = 1024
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

	machine       machine.Machine
	certifiedName string    // Name as it was given
	security      *security // opened from TLS
	allowance     allowance
	// spareBytes is the free space to have besides that for copies of the state.
	spareBytes    int64
	queueLimit    load
	snapshotBytes int64
	watchLimits   watchLimits
	// progressInterval is the longest that a watch goes without a message.
	progressInterval time.Duration
	// renewalInterval is the least time between batches that only renewals ask for.
	renewalInterval time.Duration
	// featureLevel is the highest that the member claims to support.
	featureLevel uint32
	joinPatience time.Duration
}

func (c Config) withDefaults() Config {
	c.certifiedName = c.Name
	if len(c.Peers) == 0 && len(c.Join) == 0 {
		c.Name = cmp.Or(c.Name, defaultName)
	}
	c.Listen = cmp.Or(c.Listen, c.Peers[c.Name], DefaultListen)
	c.Advertise = cmp.Or(c.Advertise, c.Peers[c.Name])
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, DefaultElectionTimeout)
	c.SnapshotEntries = cmp.Or(c.SnapshotEntries, DefaultSnapshotEntries)
	c.TrailingEntries = cmp.Or(c.TrailingEntries, DefaultTrailingEntries)
	c.queueLimit = cmp.Or(c.queueLimit, load{calls: 16384, bytes: 64 << 20})
	c.allowance = cmp.Or(c.allowance, defaultAllowance)
	c.spareBytes = cmp.Or(c.spareBytes, 256<<20)
	c.snapshotBytes = cmp.Or(c.snapshotBytes, 64<<20)
	c.watchLimits = cmp.Or(c.watchLimits, watchLimits{watchers: 16384, revisions: 100_000, bytes: 64 << 20})
	c.progressInterval = cmp.Or(c.progressInterval, 5*time.Second)
	c.renewalInterval = cmp.Or(c.renewalInterval, 100*time.Millisecond)
	c.featureLevel = cmp.Or(c.featureLevel, raftfsm.FeatureLevel)
	c.joinPatience = cmp.Or(c.joinPatience, joinPatience)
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
	if c.TrailingEntries < minTrailingEntries {
		return fmt.Errorf("--trailing-entries %d: must be at least %d", c.TrailingEntries, minTrailingEntries)
	}
	if err := cmp.Or(c.TLS.paths().Validate(), c.validateHTTP(), c.validateJoin(), c.validatePeers()); err != nil {
		return err
	}
	if err := checkName(c.Name); err != nil {
		return fmt.Errorf("--name: %w", err)
	}
	if err := c.validateListen(); err != nil {
		return fmt.Errorf("--listen %q: %w", c.Listen, err)
	}
	if c.Advertise == "" {
		return nil
	}
	if _, err := c.parseReachable(c.Advertise); err != nil {
		return fmt.Errorf("--advertise %q: %w", c.Advertise, err)
	}
	if own, ok := c.Peers[c.Name]; ok && own != c.Advertise {
		return fmt.Errorf("--advertise is %s, but --peers has %s at %s; make them agree", c.Advertise, c.Name, own)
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
		if err := checkName(name); err != nil {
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

func (c Config) checkExposure(a address) error {
	if a.loopback() || c.Insecure || c.TLS.enabled() {
		return nil
	}
	return errors.New("not a loopback address, and with no TLS anyone who can reach the port could read and change everything; " +
		"give --tls-cert (see 'schedctl tls --help') or, on a network you trust, add --insecure")
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a member name: use 1 to 63 letters, digits and -_. and start with a letter or digit", name)
	}
	return nil
}

// formatPeers spells a membership as --peers takes it, sorted by name.
func formatPeers(peers map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(peers)) {
		pairs = append(pairs, name+"="+peers[name])
	}
	return strings.Join(pairs, ",")
}
