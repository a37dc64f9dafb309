package client

import (
	"context"
	"iter"
	"slices"
	"time"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// How long a roll call waits for a member. One that misses it is vetted later, if
// it is needed.
const (
	// Every new client waits this long while a member of its cluster is hung.
	listedPatience = 200 * time.Millisecond
	// A given address that the cluster does not list is more likely a mistake.
	unlistedPatience = time.Second
	// This outlasts a link's pause between attempts to connect.
	redialPatience = maxRedialPause * 3 / 2
)

// A witness is a member's word on its cluster.
type witness struct {
	link *link
	// connection is the link's, by number. The next may lead to another process.
	connection uint64
	cluster    string // empty until a new member knows it
	members    []string
}

// ask returns what the member knows by itself. Even with an error, the witness
// says which connection was asked.
func (l *link) ask(ctx context.Context) (witness, error) {
	w := witness{link: l, connection: l.connections.Load()}
	status, err := v1.NewClusterServiceClient(l).Status(ctx, &v1.StatusRequest{Local: true})
	w.cluster = status.GetClusterId()
	for _, member := range status.GetMembers() {
		w.members = append(w.members, member.GetAddress())
	}
	return w, err
}

// pass lets calls use the connection that was asked.
func (w witness) pass() { w.link.vettedConnection.Store(w.connection) }

func (w witness) lists(address string) bool {
	return slices.Contains(w.members, address) && !onlyThere(address, w.link)
}

// rollCall asks all links at once, and yields the answers as they come. It waits
// for each as long as patience says, unless it is hopeless that it will connect.
func rollCall(links []*link, patience func(*link) time.Duration, hopeless func(*link) bool) iter.Seq[witness] {
	return func(yield func(witness) bool) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		answers := make(chan *witness, len(links))
		for _, l := range links {
			go func() {
				ctx, cancel := context.WithTimeout(ctx, patience(l))
				defer cancel()
				l.awaitReady(ctx, func() bool { return hopeless(l) })
				if w, err := l.ask(ctx); err == nil {
					answers <- &w
				} else {
					answers <- nil
				}
			}()
		}
		for range links {
			if w := <-answers; w != nil && !yield(*w) {
				return
			}
		}
	}
}
