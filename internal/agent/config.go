package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/schedd-project/schedd/client"
	"github.com/schedd-project/schedd/internal/access"
	"github.com/schedd-project/schedd/internal/agent/cgroup"
	"github.com/schedd-project/schedd/internal/agent/command"
	"github.com/schedd-project/schedd/internal/agent/output"
	"github.com/schedd-project/schedd/internal/annotation"
	"github.com/schedd-project/schedd/internal/certs"
	"github.com/schedd-project/schedd/internal/validate"
	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// DefaultTTL is how long a node may be silent before it is lost.
const DefaultTTL = 15 * time.Second

// NoCgroup as Config.Cgroup runs tasks without any.
const NoCgroup = "none"

// Config has the flags of `schedd agent`, which describes them.
type Config struct {
	Name             string
	Servers          []string
	DataDir          string
	Labels, Capacity map[string]string
	Address          string
	TTL              time.Duration
	Namespaces       []string
	User             string
	Ports            command.PortRange
	Cgroup           string
	Systemd          bool
	TLS              client.TLSFiles
	Insecure         bool

	// Transient is for an agent whose cluster goes with it. Its work is then stopped.
	Transient bool
	Logger    *slog.Logger
}

// DefaultName returns the node that the certificate is for, or else the host's name.
func (c *Config) DefaultName() string {
	if holder, err := certs.HolderOf(c.TLS.Cert); err == nil && holder.Role == access.Node {
		return holder.Name
	}
	name, _ := os.Hostname() // without one, Validate asks for a name
	return name
}

// Validate refuses what is wrong, and what is unsafe unless it is asked for. Its errors name flags.
func (c *Config) Validate() error {
	var r validate.Report
	validate.Name(r.Field("--name"), c.Name)
	validate.Node(r.Field("node"), &v1.Node{Name: "n", Labels: c.Labels, Capacity: c.Capacity, Address: c.Address, Ttl: durationpb.New(c.TTL)})
	for _, namespace := range c.Namespaces {
		validate.Name(r.Field("--namespaces"), namespace)
	}
	switch {
	case c.DataDir == "":
		return errors.New("give --data-dir, a directory in which the agent can keep its tasks' files")
	case c.TTL < time.Second:
		return fmt.Errorf("--ttl %v: must be at least 1s", c.TTL)
	case r.Err() != nil:
		flags := strings.NewReplacer("node.labels", "--label ", "node.capacity", "--capacity ", "node.", "--")
		return errors.New(flags.Replace(r.Err().Error()))
	case len(c.Namespaces) == 0:
		return errors.New("--namespaces is empty, so the agent would run nothing; name one or more")
	case c.TLS.Cert == "" && (c.TLS.Key != "" || c.TLS.CA != ""):
		return errors.New("--tls-key and --tls-ca need --tls-cert")
	case c.TLS.Cert == "" && !c.Insecure:
		return errors.New("without TLS, anyone who can reach the cluster could run commands on this machine; give --tls-cert, or --insecure to accept that")
	case c.User == "" && os.Geteuid() == 0:
		return errors.New("as root, the agent needs --user to say whom tasks run as, such as --user nobody; --user root lets whoever can write a pod do anything on this machine")
	}
	if _, err := command.FindUser(c.User); err != nil {
		return fmt.Errorf("--user: %w", err)
	}
	return nil
}

func (c *Config) connect(options ...client.Option) (*client.Client, error) {
	options = append(options, client.WithOneConnection())
	if c.TLS.Cert == "" {
		return client.New(c.Servers, options...)
	}
	switch holder, err := certs.HolderOf(c.TLS.Cert); {
	case err != nil:
		return nil, fmt.Errorf("--tls-cert: %w", err)
	case holder.Role == access.Admin || holder.Role == access.Member:
		if !c.Transient {
			c.Logger.Warn("the agent's certificate can change the whole cluster; give it one from 'schedctl tls issue node'", "file", c.TLS.Cert, "holder", holder.String())
		}
	case holder.Role != access.Node || holder.Name != c.Name:
		return nil, fmt.Errorf("--tls-cert %s is that of %v, and --name is %s; get that node's with 'schedctl tls issue node %[3]s'", c.TLS.Cert, holder, c.Name)
	}
	return client.New(c.Servers, append(options, client.WithTLS(c.TLS))...)
}

// node returns what the agent declares of its node.
func (c *Config) node(id string) (*v1.Node, error) {
	memory, err := totalMemory()
	if err != nil {
		return nil, fmt.Errorf("measure the machine's memory: %w", err)
	}
	capacity := map[string]string{"cpu": strconv.Itoa(runtime.NumCPU()), "memory": fmt.Sprintf("%dMi", memory>>20)}
	maps.Copy(capacity, c.Capacity)
	address := c.Address
	if address == "" {
		if address, err = addressTowards(c.Servers); err != nil {
			return nil, fmt.Errorf("find this machine's address: %w; give --address", err)
		}
	}
	keys := func(m map[string]string) string { return annotation.List(slices.Sorted(maps.Keys(m))) }
	return &v1.Node{
		Name: c.Name, Labels: c.Labels, Capacity: capacity, Address: address, Ttl: durationpb.New(c.TTL),
		Annotations: map[string]string{
			annotation.Agent: id, annotation.AgentNamespaces: annotation.List(c.Namespaces),
			annotation.AgentLabels: keys(c.Labels), annotation.AgentCapacity: keys(capacity),
		},
	}, nil
}

// addressTowards returns the address from which this machine reaches the members. It is loopback
// only if all of them are.
func addressTowards(servers []string) (address string, err error) {
	for _, server := range servers {
		route, dialErr := net.DialTimeout("udp", strings.TrimSpace(server), callTimeout) // which sends nothing
		if dialErr != nil {
			err = dialErr
			continue
		}
		ip := route.LocalAddr().(*net.UDPAddr).IP
		if _ = route.Close(); !ip.IsLoopback() {
			return ip.String(), nil
		}
		address = cmp.Or(address, ip.String())
	}
	return address, err
}

func (c *Config) commandRunner(dir *dataDir, address string, kept output.Store) (*command.Runner, error) {
	user, err := command.FindUser(c.User)
	if err != nil {
		return nil, fmt.Errorf("--user: %w", err)
	}
	if user.IsAgents() && !c.Transient {
		c.Logger.Warn("tasks run as the agent's own user, so they can read its key and files; to prevent that, start it as root with another --user", "user", user.Name)
	}
	group, err := c.cgroup(dir.id)
	if err != nil {
		return nil, err
	}
	runner, err := command.New(command.Config{
		Dir: dir.file(tasksDir), Output: kept, Address: address, Ports: c.Ports, User: user, Cgroup: group,
		Transient: c.Transient, Logger: c.Logger,
	})
	if err != nil {
		_ = group.Remove()
	}
	return runner, err
}

// cgroup does without one, unless it was asked for a particular one.
func (c *Config) cgroup(id string) (group cgroup.Group, err error) {
	name := "schedd-" + strings.ToLower(id[:8])
	switch c.Cgroup {
	case NoCgroup:
		return "", nil
	case "":
		parent, err := cgroup.Parent()
		if err == nil {
			group, err = command.PrepareCgroup(parent, name, c.Logger)
		}
		if err != nil {
			c.Logger.Warn(withoutCgroups, "cause", err)
		}
		return group, nil
	}
	parent, err := filepath.Abs(c.Cgroup)
	if err == nil {
		group, err = command.PrepareCgroup(cgroup.Group(parent), name, c.Logger)
	}
	if err != nil {
		return "", fmt.Errorf("--cgroup: %w", err)
	}
	return group, nil
}
