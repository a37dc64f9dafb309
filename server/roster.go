package server

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/schedd-project/schedd/internal/boltfile"
)

// errReplaced marks a connection that is refused because one end has a new data directory.
var errReplaced = errors.New("it is kept out until a majority has a leader without it")

// incarnations maps members' names to the random ids of their data directories.
type incarnations map[string]string

// A roster remembers which data directory each member has.
//
// Raft is safe only if members keep their votes and the entries that they
// acknowledged. One that comes back with an empty directory could elect a leader
// that lacks a committed entry, so the others do not talk to it; see readmit.
type roster struct {
	cluster clusterID
	self    string
	store   raft.StableStore
	// suspected is raised when there is a suspect.
	suspected signal

	mu    sync.Mutex
	known incarnations // is replaced, never changed
	// suspects have shown another incarnation than the known one.
	suspects incarnations
}

func openRoster(log *raftLog, self string) (*roster, error) {
	r := &roster{cluster: log.cluster, self: self, store: log, suspected: newSignal(), suspects: incarnations{}}
	stored, err := log.Get(rosterKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return r, r.save(incarnations{self: rand.Text()})
	}
	if err == nil && (json.Unmarshal(stored, &r.known) != nil || r.known[self] == "") {
		err = fmt.Errorf("%s: %w: its list of members is unreadable; %s", logFile, boltfile.ErrDamaged, lostLogAdvice)
	}
	return r, err
}

func (r *roster) save(known incarnations) error {
	if maps.Equal(known, r.known) {
		return nil
	}
	encoded, err := json.Marshal(known)
	if err == nil {
		err = r.store.Set(rosterKey, encoded)
	}
	if err != nil {
		return fmt.Errorf("record the members' data directories: %w", err)
	}
	r.known = known
	return nil
}

func (r *roster) greeting() greeting {
	r.mu.Lock()
	defer r.mu.Unlock()
	return greeting{Name: r.self, Known: r.known}
}

// meet returns nil if Raft may talk to the sender of a greeting. By then the
// sender's incarnation is on disk.
func (r *roster) meet(g greeting) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.known[g.Name]; known != "" && known != g.Known[g.Name] {
		r.suspects[g.Name] = g.Known[g.Name]
		r.suspected.raise()
		return fmt.Errorf("member %s has a new data directory, and has forgotten its votes; %w", g.Name, errReplaced)
	}
	// Hearsay covers members that have never been up at the same time as this one.
	merged := maps.Clone(g.Known)
	maps.Copy(merged, r.known)
	if err := r.save(merged); err != nil {
		return err
	}
	if was := g.Known[r.self]; was != "" && was != r.known[r.self] {
		return fmt.Errorf("%s knew this member with another data directory; %w", g.Name, errReplaced)
	}
	return nil
}

func (r *roster) currentSuspects() incarnations {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.suspects)
}

// admit makes suspects' new incarnations the known ones.
func (r *roster) admit(suspects incarnations) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := maps.Clone(r.known)
	maps.Copy(known, suspects)
	if err := r.save(known); err != nil {
		return err
	}
	maps.DeleteFunc(r.suspects, func(name, id string) bool { return known[name] == id })
	return nil
}
