// Package session connects to a cluster, makes calls, and puts their errors in the user's terms.
//
// It connects at the first call, so a command that makes none needs no daemon. Each call
// takes at most --timeout. The client retries within that time, and nothing here does.
package session

import (
	"cmp"
	"context"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/cli/exit"
	"github.com/schedd-project/schedd/internal/cli/flags"
	"github.com/schedd-project/schedd/internal/cli/object"
	"github.com/schedd-project/schedd/internal/cli/output"
	"github.com/schedd-project/schedd/internal/duration"
)

const (
	defaultServer   = "127.0.0.1:7070"
	serversVariable = "SCHEDD_SERVERS"

	// An election is worth waiting out, but a daemon that nobody started is not.
	listenTimeout = time.Second
	// connectTimeout applies once something has accepted a connection: it may only be busy.
	connectTimeout = 8 * time.Second

	// PlanningTimeout is the default --timeout of the calls that go over a whole cluster.
	PlanningTimeout = 2 * time.Minute
)

// A Dialer opens a connection to HOST:PORT.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// A Session is the connection and the global flags of one run of schedctl.
type Session struct {
	// Out takes the notes and progress of whatever reads or waits through the session.
	Out       *output.Printer
	Scope     *object.Scope
	LookupEnv func(name string) (string, bool)
	Timeout   time.Duration
	// Flags are the global flags that say how to connect.
	Flags *pflag.FlagSet

	servers []string
	tls     certs.Files // as given by flags
	dial    Dialer

	client           *client.Client // nil until a command needs it
	local            bool           // the client has no connections, and is not to be closed
	somethingListens atomic.Bool    // some address has accepted a connection
}

// New returns a session that has yet to connect. The caller must close it.
func New(out *output.Printer, lookupEnv func(string) (string, bool), dial Dialer) *Session {
	set := pflag.NewFlagSet("session", pflag.ContinueOnError)
	s := &Session{Out: out, Scope: out.Scope, LookupEnv: lookupEnv, Timeout: 30 * time.Second, Flags: set, dial: dial}
	set.StringArrayVarP(&s.servers, "servers", "s", nil,
		"`addresses` of any members, comma-separated (default $"+serversVariable+", or "+defaultServer+")")
	duration.AddFlag(set, &s.Timeout, "timeout", "how long to keep trying each request, elections included; the default is 2m for audit, diff, rebalance, simulate and ui")
	set.StringVar(&s.tls.Cert, "tls-cert", "", "connect with TLS, as the holder of this certificate `file` (default $"+certs.CertVariable+")")
	set.StringVar(&s.tls.Key, "tls-key", "", "its key `file` (default $"+certs.KeyVariable+", or the .key beside it)")
	set.StringVar(&s.tls.CA, "tls-ca", "", "the `file` of authorities to trust (default $"+certs.CAVariable+", or the "+certs.CAFile+" beside it)")
	flags.RefuseBlank(set, "servers", "tls-cert", "tls-key", "tls-ca")
	return s
}

// ExtendTimeout raises the default of --timeout to d. One that the user gave stands.
func (s *Session) ExtendTimeout(d time.Duration) {
	if !s.Flags.Changed("timeout") {
		s.Timeout = max(s.Timeout, d)
	}
}

// WaitLimit returns how long a command may wait for room: --timeout if the user
// gave it, and otherwise 0, for no limit.
func (s *Session) WaitLimit() time.Duration {
	if s.Flags.Changed("timeout") {
		return s.Timeout
	}
	return 0
}

// Client is for streams and leases, which --timeout does not bound. It is nil until the first
// call, which is what tells the user of a wrong address or certificate.
func (s *Session) Client() *client.Client { return s.client }

func (s *Session) connect() (*client.Client, error) {
	if s.client != nil {
		return s.client, nil
	}
	source := "--servers"
	if len(s.servers) == 0 {
		source, s.servers = "$"+serversVariable, []string{cmp.Or(s.getenv(serversVariable), defaultServer)}
	}
	options := []client.Option{client.WithConnectTimeout(connectTimeout), client.WithDialOptions(grpc.WithContextDialer(s.dialAndRecord))}
	if files := s.TLS(); files.Enabled() {
		// The client would find the same faults, but among those of the addresses.
		if _, err := certs.Open(files); err != nil {
			return nil, exit.Usagef("%v", err)
		}
		options = append(options, client.WithTLS(client.TLSFiles{Cert: files.Cert, Key: files.Key, CA: files.CA}))
	}
	c, err := client.New(flags.SplitCommas(s.servers), options...)
	if err != nil {
		return nil, exit.Usagef("%s: %v", source, err)
	}
	s.client = c
	return c, nil
}

// TLS returns the files that flags or variables name, if any.
func (s *Session) TLS() certs.Files {
	return certs.Files{
		Cert: cmp.Or(s.tls.Cert, s.getenv(certs.CertVariable)),
		Key:  cmp.Or(s.tls.Key, s.getenv(certs.KeyVariable)),
		CA:   cmp.Or(s.tls.CA, s.getenv(certs.CAVariable)),
	}
}

func (s *Session) getenv(name string) string {
	value, _ := s.LookupEnv(name)
	return value
}

func (s *Session) dialAndRecord(ctx context.Context, address string) (net.Conn, error) {
	conn, err := s.dial(ctx, address)
	if err == nil {
		s.somethingListens.Store(true)
	}
	return conn, err
}

// Arguments returns the flags with which another run would reach the same cluster. They
// name the members even if a variable did, since that may change.
func (s *Session) Arguments() []string {
	args := []string{"-s", strings.Join(flags.SplitCommas(s.servers), ",")}
	for _, flag := range [][2]string{{"--tls-cert", s.tls.Cert}, {"--tls-key", s.tls.Key}, {"--tls-ca", s.tls.CA}} {
		if flag[1] != "" {
			args = append(args, flag[:]...)
		}
	}
	return args
}

// Close closes any connections.
func (s *Session) Close() {
	if s.client != nil && !s.local {
		_ = s.client.Close() // every answer is in
	}
}
