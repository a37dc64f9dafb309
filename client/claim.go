package client

import (
	"context"
	"iter"
	"slices"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// How long askClusterIDs waits for a member. One that misses it is verified later, if
// it is needed.
const (
	// Every new client waits this long while a member of its cluster is hung.
	listedPatience = 200 * time.Millisecond
	// A given address that the cluster does not list is more likely a mistake.
	unlistedPatience = time.Second
	// This outlasts a link's pause between attempts to connect.
	redialPatience = maxRedialPause * 3 / 2
)

// A clusterClaim is what a member says of the cluster that it belongs to.
type clusterClaim struct {
	link *link
	// connection is the link's, by number. The next may lead to another process.
	connection uint64
	cluster    string // empty until a new member knows it
	members    []string
	leader     string // its address, or empty
	healthy    bool
}

// ask returns what the member knows by itself. Even with an error, the claim
// says which connection was asked.
func (l *link) ask(ctx context.Context) (clusterClaim, error) {
	claim := clusterClaim{link: l, connection: l.connections.Load()}
	status, err := v1.NewClusterServiceClient(l).Status(ctx, &v1.StatusRequest{Local: true})
	claim.cluster, claim.members, claim.leader = status.GetClusterId(), addressesOf(status), leaderOf(status)
	claim.healthy = !slices.ContainsFunc(status.GetMembers(), func(m *v1.Member) bool { return m.GetProblem() != "" })
	return claim, err
}

func leaderOf(status *v1.StatusResponse) (address string) {
	for _, member := range status.GetMembers() {
		if member.GetLeader() {
			address = member.GetAddress()
		}
	}
	return address
}

func addressesOf(status *v1.StatusResponse) (addresses []string) {
	for _, member := range status.GetMembers() {
		addresses = append(addresses, member.GetAddress())
	}
	return addresses
}

// allowCalls lets calls use the connection that was asked.
func (claim clusterClaim) allowCalls() { claim.link.verifiedConnection.Store(claim.connection) }

func (claim clusterClaim) lists(address string) bool {
	return slices.Contains(claim.members, address) && !isRemoteLoopback(address, claim.link)
}

// askClusterIDs asks all links at once, and yields the answers as they come. It waits
// for each as long as patience says, unless it is hopeless that it will connect.
func askClusterIDs(links []*link, patience func(*link) time.Duration, hopeless func(*link) bool) iter.Seq[clusterClaim] {
	return func(yield func(clusterClaim) bool) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		answers := make(chan *clusterClaim, len(links))
		for _, l := range links {
			go func() {
				ctx, cancel := context.WithTimeout(ctx, patience(l))
				defer cancel()
				l.awaitReady(ctx, func() bool { return hopeless(l) })
				if claim, err := l.ask(ctx); err == nil {
					answers <- &claim
				} else {
					answers <- nil
				}
			}()
		}
		for range links {
			if claim := <-answers; claim != nil && !yield(*claim) {
				return
			}
		}
	}
}
