package identity

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/fifo"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store"
)

// ErrNotMember marks every reason that Expelled gives.
var ErrNotMember = errors.New("no longer a member")

// ErrReplaced marks a connection that is refused because one end has a new data directory.
var ErrReplaced = errors.New("it has forgotten its votes, and could help elect a leader that lacks a committed write")

// BootstrapIndex is that of the log entry with the first membership.
const BootstrapIndex = 1

// A Roster knows who this member is, and what it has heard of the others.
//
// A member that joined has its data directory in its id. The founders' ids had to be
// agreed before they met, so the roster remembers the first directory that each was seen with.
type Roster struct {
	Cluster ClusterID
	Self    ID

	log      Store
	expelled chan error

	mu      fifo.Mutex
	record  *storagev1.Identity // is replaced, never changed
	members Members             // from SetMembers; nil at first
	// levels has the feature level that each member supports, of those that were met.
	levels map[ID]uint32
}

// OpenRoster records that the member is now at an address.
func OpenRoster(log Store, record *storagev1.Identity, address string, level uint32) (*Roster, error) {
	r := &Roster{
		Cluster: ClusterID(record.Cluster), Self: IDOf(record), log: log, expelled: make(chan error, 1),
		mu: fifo.NewMutex(), record: record, levels: map[ID]uint32{IDOf(record): level},
	}
	was := record.Locations[string(r.Self)]
	if was.GetAddress() == address {
		return r, nil
	}
	return r, r.merge(Greeting{Moved: map[ID]location{r.Self: {Address: address, Moves: was.GetMoves() + 1}}})
}

// Greeting returns what this member tells the others.
func (r *Roster) Greeting() Greeting {
	r.mu.Lock()
	defer r.mu.Unlock()
	moved := map[ID]location{}
	for id, l := range r.record.Locations {
		// Former members would otherwise fill every greeting in time.
		if current := r.members == nil || r.members.Has(ID(id)) || ID(id) == r.Self; current && l.Moves > 0 {
			moved[ID(id)] = location{Address: l.Address, Moves: l.Moves}
		}
	}
	return Greeting{
		Name: r.Self.Name(), ID: r.Self, Level: r.levels[r.Self],
		Founders: r.record.Founders, Moved: moved, FormerClusters: r.record.FormerClusters,
	}
}

// CommonLevel returns the feature level that this member and all that it has met support.
func (r *Roster) CommonLevel() uint32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Min(slices.Collect(maps.Values(r.levels)))
}

// SetMembers says whose addresses are worth passing on. The others stay known, since this
// member may only be behind.
func (r *Roster) SetMembers(members Members) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = members
}

// AddressOf returns where a member is, given its address in Raft's configuration.
//
// That is only ever its first. Changing it would take a majority, which may be
// waiting to find this very member, and is a data race in Raft's replication.
func (r *Roster) AddressOf(id ID, configured string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.record.Locations[string(id)].GetAddress(), strings.TrimPrefix(configured, Target(id, "")))
}

// meet returns nil if Raft may talk to the sender of a greeting from this
// cluster. By then the sender's directory is on disk.
func (r *Roster) meet(g Greeting) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	differs := func(id ID) bool {
		ours, theirs := r.record.Founders[id.Name()], g.Founders[id.Name()]
		return id.Founder() && ours != "" && theirs != "" && ours != theirs
	}
	switch name := r.Self.Name(); {
	case g.ID == r.Self || g.ID.Founder() && g.Founders[g.ID.Name()] == "":
		return errBadGreeting
	case differs(g.ID):
		return fmt.Errorf("member %s has a new data directory: %w; remove it, and join it again", g.Name, ErrReplaced)
	case differs(r.Self):
		err := fmt.Errorf("%s knew member %s with another data directory: %w", g.Name, name, ErrReplaced)
		// If this member has had a leader, then it is the sender who is left over from an older cluster.
		if last, logErr := r.log.LastIndex(); logErr == nil && last == BootstrapIndex {
			r.Expel(fmt.Errorf("%w. Run 'schedctl cluster remove %s', unless that is done", err, name))
		}
		return err
	}
	r.levels[g.ID] = max(g.Level, store.FirstLevel)
	return r.merge(g)
}

// merge stores what a greeting says, of other members than its sender too. That covers
// members that have never been up at the same time as this one.
func (r *Roster) merge(g Greeting) error {
	record := proto.CloneOf(r.record)
	if record.Founders == nil {
		record.Founders = map[string]string{}
	}
	for name, directory := range g.Founders {
		record.Founders[name] = cmp.Or(record.Founders[name], directory)
	}
	for id, l := range g.Moved {
		if l.Moves > record.Locations[string(id)].GetMoves() {
			record.Locations[string(id)] = &storagev1.Location{Address: l.Address, Moves: l.Moves}
		}
	}
	for _, former := range g.FormerClusters {
		if !slices.Contains(record.FormerClusters, former) {
			record.FormerClusters = append(record.FormerClusters, former)
		}
	}
	if proto.Equal(record, r.record) {
		return nil
	}
	if err := Save(r.log, record); err != nil {
		return fmt.Errorf("record the members' directories and addresses: %w", err)
	}
	r.record = record
	return nil
}

// noticeRecovery stops a member whose cluster has gone on without it. With others
// like it, it could otherwise form a second majority and serve clients.
func (r *Roster) noticeRecovery(g Greeting) {
	if slices.Contains(g.FormerClusters, r.Cluster.String()) {
		r.Expel(fmt.Errorf("%s says that the cluster was recovered without member %s", g.Name, r.Self.Name()))
	}
}

// noticeEarlierSelf stops a cluster of one that another cluster takes for a member of
// its own. That member has lost its directory, and its flags made a new cluster.
func (r *Roster) noticeEarlierSelf(g Greeting) {
	name := r.Self.Name()
	_, was, joined := strings.Cut(string(g.To), "/")
	if !joined {
		was = g.Founders[name]
	}
	if own := r.Greeting().Founders[name]; r.Self.Founder() && g.To.Name() == name && was != "" && was != own {
		r.Expel(fmt.Errorf("%s knew member %s with another data directory, and this one would serve as a separate cluster. "+
			"Run 'schedctl cluster remove %[2]s'", g.Name, name))
	}
}

// Expel tells this member to stop for good.
func (r *Roster) Expel(cause error) {
	select {
	case r.expelled <- fmt.Errorf("%w: %w. To bring it back, empty its data directory and start it with --join instead of --peers", ErrNotMember, cause):
	default:
	}
}

// Expelled yields the first reason why this member must stop for good.
func (r *Roster) Expelled() <-chan error { return r.expelled }
