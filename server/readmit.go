package server

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"

	v1 "github.com/schedd-project/schedd/proto/schedd/v1"
)

// introduce greets a member until that succeeds once. Followers have no other
// reason to connect, and must know each other before the leader is lost.
func (s *Server) introduce(ctx context.Context, address string) {
	for {
		err := s.greet(address)
		if errors.Is(err, errReplaced) {
			s.raftLogger.Warn("not admitted yet", "peer", address, "error", err)
		}
		if err == nil || !sleep(ctx, s.cfg.ElectionTimeout) {
			return
		}
	}
}

// greet returns nil if the member at an address is up and on good terms with this one.
func (s *Server) greet(address string) error {
	conn, err := s.transport.streams.Dial(raft.ServerAddress(address), dialTimeout)
	if err != nil {
		return err
	}
	return conn.Close()
}

// readmit accepts members with a new data directory, once an entry has been
// committed since they appeared. They are kept out until then, so a majority
// without them holds that entry and all before it: what they have forgotten can
// no longer decide an election.
func (s *Server) readmit(ctx context.Context) {
	roster := s.data.roster
	for roster.suspected.wait(ctx) {
		suspects := roster.currentSuspects()
		if len(suspects) == 0 {
			continue
		}
		// A suspect keeps greeting, which brings another try.
		if !s.othersCommit(ctx, suspects) {
			sleep(ctx, s.cfg.ElectionTimeout)
			continue
		}
		if err := roster.admit(suspects); err != nil {
			s.raftLogger.Error("cannot admit a member", "error", err)
			continue
		}
		for name := range suspects {
			s.cfg.Logger.Info("admitted a member with a new data directory", "member", name)
		}
	}
}

// othersCommit tries a linearizable read through each trusted member. Its own
// view of the leader would not do: a suspect that the others admitted while this
// member was down may lead by now.
func (s *Server) othersCommit(ctx context.Context, suspects incarnations) bool {
	for name, address := range s.cfg.Peers {
		if name == s.cfg.Name || suspects[name] != "" || s.greet(address) != nil {
			continue
		}
		conn, err := s.peers.conn(address)
		if err != nil {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, rpcTimeout)
		_, err = v1.NewSchedulerServiceClient(conn).ListNamespaces(attempt, &v1.ListNamespacesRequest{PageSize: 1})
		cancel()
		if err == nil {
			return true
		}
	}
	return false
}
