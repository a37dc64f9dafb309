package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/schedd-project/schedd/internal/fifo"
	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store"
)

// ErrNotMember is what Close returns after a member has stopped by itself because
// its cluster no longer takes it. Starting it again will not help.
var ErrNotMember = errors.New("no longer a member")

// errReplaced marks a connection that is refused because one end has a new data directory.
var errReplaced = errors.New("it has forgotten its votes, and could help elect a leader that lacks a committed write")

// A roster knows who this member is, and what it has heard of the others.
//
// Raft is safe only if members keep their votes and the entries that they
// acknowledged, so a member is tied to its data directory. One that joined has the
// directory in its id. The founders' ids had to be agreed before they met, so the
// roster remembers the first directory that each was seen with.
type roster struct {
	cluster clusterID
	self    memberID
	log     *raftLog
	// expelled gets the first reason why this member must stop for good.
	expelled chan error

	mu       fifo.Mutex
	identity *storagev1.Identity // is replaced, never changed
	members  seats               // as last noted; nil at first
	// levels has the feature level that each member supports, of those that were met.
	levels map[memberID]uint32
}

// openRoster records that the member is now at an address.
func openRoster(log *raftLog, identity *storagev1.Identity, address string, level uint32) (*roster, error) {
	r := &roster{
		cluster: clusterID(identity.Cluster), self: idOf(identity), log: log, expelled: make(chan error, 1),
		mu: fifo.NewMutex(), identity: identity, levels: map[memberID]uint32{idOf(identity): level},
	}
	was := identity.Locations[string(r.self)]
	if was.GetAddress() == address {
		return r, nil
	}
	return r, r.learn(greeting{Moved: map[memberID]location{r.self: {Address: address, Moves: was.GetMoves() + 1}}})
}

func (r *roster) greeting() greeting {
	r.mu.Lock()
	defer r.mu.Unlock()
	moved := map[memberID]location{}
	for id, l := range r.identity.Locations {
		// Former members would otherwise fill every greeting in time.
		if current := r.members == nil || r.members.has(memberID(id)) || memberID(id) == r.self; current && l.Moves > 0 {
			moved[memberID(id)] = location{Address: l.Address, Moves: l.Moves}
		}
	}
	return greeting{
		Name: r.self.name(), ID: r.self, Level: r.levels[r.self],
		Founders: r.identity.Founders, Moved: moved, FormerClusters: r.identity.FormerClusters,
	}
}

// levelMet returns the feature level that this member and all that it has met support.
func (r *roster) levelMet() uint32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Min(slices.Collect(maps.Values(r.levels)))
}

// note says whose addresses are worth passing on. The others stay known, since this
// member may only be behind.
func (r *roster) note(members seats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = members
}

// addressOf returns where a member is, given its address in Raft's configuration.
//
// That is only ever its first. Changing it would take a majority, which may be
// waiting to find this very member, and is a data race in Raft's replication.
func (r *roster) addressOf(id memberID, configured raft.ServerAddress) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.identity.Locations[string(id)].GetAddress(), strings.TrimPrefix(string(configured), string(dialTarget(id, ""))))
}

// meet returns nil if Raft may talk to the sender of a greeting from this
// cluster. By then the sender's directory is on disk.
func (r *roster) meet(g greeting) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	differs := func(id memberID) bool {
		ours, theirs := r.identity.Founders[id.name()], g.Founders[id.name()]
		return id.founder() && ours != "" && theirs != "" && ours != theirs
	}
	switch name := r.self.name(); {
	case g.ID == r.self || g.ID.founder() && g.Founders[g.ID.name()] == "":
		return errBadGreeting
	case differs(g.ID):
		return fmt.Errorf("member %s has a new data directory: %w; remove it, and join it again", g.Name, errReplaced)
	case differs(r.self):
		err := fmt.Errorf("%s knew member %s with another data directory: %w", g.Name, name, errReplaced)
		// If it has been led, then it is the greeter who is left over from an older cluster.
		if last, logErr := r.log.LastIndex(); logErr == nil && last == bootstrapIndex {
			r.expel(fmt.Errorf("%w. Run 'schedctl cluster remove %s', unless that is done", err, name))
		}
		return err
	}
	r.levels[g.ID] = max(g.Level, store.FirstLevel)
	return r.learn(g)
}

// learn takes hearsay too, which covers members that have never been up at the
// same time as this one.
func (r *roster) learn(g greeting) error {
	identity := proto.CloneOf(r.identity)
	if identity.Founders == nil {
		identity.Founders = map[string]string{}
	}
	for name, directory := range g.Founders {
		identity.Founders[name] = cmp.Or(identity.Founders[name], directory)
	}
	for id, l := range g.Moved {
		if l.Moves > identity.Locations[string(id)].GetMoves() {
			identity.Locations[string(id)] = &storagev1.Location{Address: l.Address, Moves: l.Moves}
		}
	}
	for _, former := range g.FormerClusters {
		if !slices.Contains(identity.FormerClusters, former) {
			identity.FormerClusters = append(identity.FormerClusters, former)
		}
	}
	if proto.Equal(identity, r.identity) {
		return nil
	}
	if err := saveIdentity(r.log, identity); err != nil {
		return fmt.Errorf("record the members' directories and addresses: %w", err)
	}
	r.identity = identity
	return nil
}

// noticeRecovery stops a member whose cluster has gone on without it. With others
// like it, it could otherwise form a second majority and serve clients.
func (r *roster) noticeRecovery(g greeting) {
	if slices.Contains(g.FormerClusters, r.cluster.String()) {
		r.expel(fmt.Errorf("%s says that the cluster was recovered without member %s", g.Name, r.self.name()))
	}
}

// noticeEarlierSelf stops a cluster of one that another cluster takes for a member of
// its own. That member has lost its directory, and its flags made a new cluster.
func (r *roster) noticeEarlierSelf(g greeting) {
	name := r.self.name()
	_, was, joined := strings.Cut(string(g.To), "/")
	if !joined {
		was = g.Founders[name]
	}
	if own := r.greeting().Founders[name]; r.self.founder() && g.To.name() == name && was != "" && was != own {
		r.expel(fmt.Errorf("%s knew member %s with another data directory, and this one would serve as a separate cluster. "+
			"Run 'schedctl cluster remove %[2]s'", g.Name, name))
	}
}

func (r *roster) expel(cause error) {
	select {
	case r.expelled <- fmt.Errorf("%w: %w. To bring it back, empty its data directory and start it with --join instead of --peers", ErrNotMember, cause):
	default:
	}
}
