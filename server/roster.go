package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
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
	address string
	log     *raftLog
	// expelled gets the first reason why this member must stop for good.
	expelled chan error

	mu       sync.Mutex
	identity *storagev1.Identity // is replaced, never changed
	// heard is where members last said they are. It comes before the address in
	// Raft's configuration, which cannot be changed until a majority can connect.
	heard map[memberID]string
}

func newRoster(log *raftLog, identity *storagev1.Identity, address string) *roster {
	self := idOf(identity)
	return &roster{
		cluster: clusterID(identity.Cluster), self: self, address: address, log: log, expelled: make(chan error, 1),
		identity: identity, heard: map[memberID]string{self: address},
	}
}

func (r *roster) greeting() greeting {
	r.mu.Lock()
	defer r.mu.Unlock()
	return greeting{
		Name: r.self.name(), ID: r.self, Address: r.address,
		Founders: r.identity.Founders, FormerClusters: r.identity.FormerClusters,
	}
}

// addressOf returns where to find a member whose stored address is given.
func (r *roster) addressOf(id memberID, stored string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.heard[id], stored)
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
			r.expel(fmt.Errorf("%w. Run 'schedctl cluster remove %s'", err, name))
		}
		return err
	}
	if err := r.learn(g.Founders); err != nil {
		return fmt.Errorf("record the members' data directories: %w", err)
	}
	r.heard[g.ID] = g.Address
	return nil
}

// learn takes hearsay too, which covers founders that have never been up at the
// same time as this member.
func (r *roster) learn(founders map[string]string) error {
	merged := map[string]string{}
	maps.Copy(merged, founders)
	for name, directory := range r.identity.Founders {
		merged[name] = cmp.Or(directory, merged[name])
	}
	if maps.Equal(merged, r.identity.Founders) {
		return nil
	}
	identity := proto.CloneOf(r.identity)
	identity.Founders = merged
	if err := saveIdentity(r.log, identity); err != nil {
		return err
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

func (r *roster) expel(cause error) {
	select {
	case r.expelled <- fmt.Errorf("%w: %w. To bring it back, empty its data directory and start it with --join instead of --peers", ErrNotMember, cause):
	default:
	}
}
