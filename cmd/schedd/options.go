package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/schedd-project/schedd/internal/duration"
	"github.com/schedd-project/schedd/internal/suggest"
	"github.com/schedd-project/schedd/server"
)

const examples = `To try it, with data that is deleted on exit:
  schedd --dev

The same, and it runs the pods too:
  schedd --dev --agent

One member that keeps its data:
  schedd --data-dir DIR

Each of three members, with the same --peers:
  schedd --name a --data-dir DIR --peers a=127.0.0.1:7071,b=127.0.0.1:7072,c=127.0.0.1:7073

One more, for a cluster that is running:
  schedd --name d --data-dir DIR --listen 127.0.0.1:7074 --join 127.0.0.1:7071

On each machine that is to run pods:
  schedd agent --servers HOST:PORT,... --data-dir DIR --tls-cert FILE

After a majority is lost for good, on one stopped survivor:
  schedd recover --data-dir DIR
`

var errNothingAsked = errors.New("give --dev or --data-dir")

type options struct {
	config             server.Config
	dev, help, version bool
	agent, recover     bool
	log                logOptions

	// peers is as typed, and checked by finish.
	peers []string
}

func newFlagSet() *pflag.FlagSet {
	f := pflag.NewFlagSet("schedd", pflag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.SortFlags = false
	return f
}

func (o *options) flags() *pflag.FlagSet {
	f, c := newFlagSet(), &o.config
	f.BoolVar(&o.dev, "dev", false, "run one member on a temporary directory that is deleted on exit")
	f.BoolVar(&o.agent, "agent", false, "with --dev: also run pods, on a node named dev, which takes SCHEDD_LABEL, SCHEDD_CAPACITY, SCHEDD_NAMESPACES and SCHEDD_PORTS")
	f.StringVar(&c.Name, "name", "", "this member's `name`; required with --peers or --join")
	f.StringVar(&c.DataDir, "data-dir", "", "the `directory` for this member's files")
	f.StringVar(&c.Listen, "listen", "", "`host:port` for clients and other members; without --peers, port 0 is any free one (default: this member's in --peers, or "+server.DefaultListen+")")
	f.StringVar(&c.Advertise, "advertise", "", "`host:port` where others reach this member (default: this member's in --peers, or --listen)")
	f.StringArrayVar(&o.peers, "peers", nil, "the first members, this one too, as `name=host:port,...` (default: a cluster of one)")
	f.StringSliceVar(&c.Join, "join", nil, "join the running cluster that has a member at one of `host:port,...`")
	f.StringVar(&c.TLS.Cert, "tls-cert", "", "require TLS of clients and members, with this member's certificate `file`")
	f.StringVar(&c.TLS.Key, "tls-key", "", "its key `file` (default: the .key beside it)")
	f.StringVar(&c.TLS.CA, "tls-ca", "", "the `file` of authorities to trust (default: the ca.crt beside it)")
	f.BoolVar(&c.Insecure, "insecure", false, "allow addresses beyond loopback without TLS")
	f.StringVar(&c.APIListen, "api-listen", "", "`host:port` for the API as JSON over HTTP, or HTTPS with --tls-cert (default: none)")
	f.StringVar(&c.HTTPListen, "http-listen", "", "`host:port` for /metrics, /healthz and /readyz (default: none)")
	f.BoolVar(&c.HTTPTLS, "http-tls", false, "serve those over HTTPS, with this member's certificate")
	o.log.addTo(f)
	f.DurationVar(&c.ElectionTimeout, "election-timeout", server.DefaultElectionTimeout, "how long a leader may be silent before it is replaced")
	f.Uint64Var(&c.SnapshotEntries, "snapshot-entries", server.DefaultSnapshotEntries, "take a snapshot after `N` log entries, or sooner if they are large")
	f.Uint64Var(&c.TrailingEntries, "trailing-entries", server.DefaultTrailingEntries, "keep `N` log entries after a snapshot, or fewer if they are large; at least 32")
	c.HistoryAge, c.HistoryBytes = server.DefaultHistoryAge, server.DefaultHistoryBytes
	duration.AddFlag(f, &c.HistoryAge, "history-age", "how long to keep the history of changes, to within two hours; at least 1s")
	f.Var((*byteSize)(&c.HistoryBytes), "history-size", "the most that the history may take of the disk; at least 1Mi")
	c.MaxConnections = server.DefaultMaxConnections
	f.Var((*limit)(&c.MaxConnections), "max-connections", "take at most `N` connections of callers; an agent has one")
	f.Var((*limit)(&c.MaxCalls), "max-calls", "take at most `N` open calls, streams included (default: 4 times --max-connections)")
	f.Var((*limit)(&c.MaxWatches), "max-watches", "take at most `N` watches (default: 2 times --max-connections)")
	f.Var((*limit)(&c.MaxCallerConnections), "max-caller-connections", "take at most `N` connections of one caller (default: a quarter of all, up to 4096)")
	f.Var((*limit)(&c.MaxCallerCalls), "max-caller-calls", "take at most `N` open calls of one caller (default: a quarter of all, up to 8192)")
	f.BoolVar(&o.version, "version", false, "print the version and exit, as 'schedd version' does")
	f.BoolVarP(&o.help, "help", "h", false, "print this help and exit")
	return f
}

func (o *options) usage() string {
	if o.recover {
		return recoverUsage
	}
	return "schedd runs one member of a placement scheduler. Use schedctl to talk to it.\n\n" + examples +
		"\nFlags:\n" + new(options).flags().FlagUsagesWrapped(110) +
		"\nEach flag but --version and --help is also a variable, such as SCHEDD_DATA_DIR. The flag wins.\n"
}

func parseOptions(args []string, getenv func(string) string) (*options, error) {
	o := &options{}
	f := o.flags()
	if err := f.Parse(args); err != nil {
		return nil, withSuggestion(err, f)
	}
	o.recover = f.Arg(0) == "recover" && f.NArg() == 1
	o.version = o.version || f.Arg(0) == "version" && f.NArg() == 1
	switch {
	case o.help || o.version:
		return o, nil
	case f.NArg() > 0 && !o.recover:
		return nil, fmt.Errorf("unexpected argument %q: schedd takes only flags, 'agent' (as the first word), 'recover' and 'version'; other commands go to schedctl", strings.Join(f.Args(), " "))
	}
	if err := readEnvironment(f, getenv); err != nil {
		return nil, err
	}
	return o, o.finish()
}

func withSuggestion(err error, f *pflag.FlagSet) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	f.VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return fmt.Errorf("%w%s", err, suggest.DidYouMean("--"+cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()), names))
}

func (o *options) finish() (err error) {
	c := &o.config
	switch {
	case o.recover && (c.DataDir == "" || o.dev):
		return errors.New("recover needs --data-dir, with the directory of a member that is stopped")
	case o.recover:
		return nil // the member's other flags may come along, and say nothing to it
	case o.log.check() != nil:
		return o.log.check()
	case o.agent && !o.dev:
		return errors.New("--agent needs --dev; beside a member that keeps its data, run 'schedd agent' as a process of its own")
	case o.dev && (c.DataDir != "" || len(o.peers) > 0 || len(c.Join) > 0):
		return errors.New("--dev is one member whose data is deleted on exit, so it takes neither --data-dir nor --peers nor --join")
	case !o.dev && c.DataDir == "" && len(o.peers) == 0 && len(c.Join) == 0:
		return errNothingAsked
	case c.ElectionTimeout == 0 || c.SnapshotEntries == 0:
		return errors.New("--election-timeout and --snapshot-entries must be above 0")
	case c.TrailingEntries == 0: // which the server would take for the default
		return errors.New("--trailing-entries 0: must be at least 32")
	case c.HistoryAge == 0 || c.HistoryBytes == 0: // likewise
		return errors.New("--history-age must be at least 1s, and --history-size at least 1Mi")
	}
	if c.Peers, err = parsePeers(o.peers); err != nil {
		return err
	}
	if o.dev {
		if c.TLS.Cert == "" { // a name would have to be the certificate's
			c.Name = cmp.Or(c.Name, "dev")
		}
		c.DataDir = os.TempDir() // serve makes a directory in it
	}
	return c.Validate()
}

func parsePeers(lists []string) (map[string]string, error) {
	peers := map[string]string{}
	for _, list := range lists {
		for pair := range strings.SplitSeq(list, ",") {
			name, address, ok := strings.Cut(strings.TrimSpace(pair), "=")
			if !ok {
				return nil, fmt.Errorf("--peers: %q is not NAME=HOST:PORT", pair)
			}
			if _, twice := peers[name]; twice {
				return nil, fmt.Errorf("--peers: %q is listed twice; each member needs its own name", name)
			}
			peers[name] = address
		}
	}
	return peers, nil
}
