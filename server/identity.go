package server

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/hashicorp/raft"

	storagev1 "github.com/schedd-project/schedd/proto/schedd/storage/v1"
	"github.com/schedd-project/schedd/store/boltfile"
)

// A clusterID keeps members of different clusters from talking to each other. Users
// see it only where the first leader drew no other; see foundingEntry.
type clusterID [8]byte

// newClusterID derives the id from the first membership, so that the first
// members agree on it without talking, and only if they agree on that.
func newClusterID(peers map[string]string) clusterID {
	if len(peers) == 1 {
		return randomClusterID()
	}
	sum := sha256.Sum256([]byte(formatPeers(peers)))
	return clusterID(sum[:])
}

func randomClusterID() (id clusterID) {
	_, _ = rand.Read(id[:]) // it never fails
	return id
}

func (id clusterID) String() string { return hex.EncodeToString(id[:]) }

// A memberID is how Raft knows a member, and is never given out twice. It is the
// name of a founder, one of the first members, and NAME/DIRECTORY for any other.
type memberID string

func idOf(identity *storagev1.Identity) memberID {
	if identity.Founder {
		return memberID(identity.Name)
	}
	return memberID(identity.Name + "/" + identity.Directory)
}

func (id memberID) name() string {
	name, _, _ := strings.Cut(string(id), "/")
	return name
}

func (id memberID) founder() bool { return string(id) == id.name() }

// newIdentity is for a new data directory, and has no cluster yet.
func newIdentity(name, address string, founder bool) *storagev1.Identity {
	identity := &storagev1.Identity{Name: name, Directory: strings.ToLower(rand.Text()[:16]), Founder: founder}
	identity.Locations = map[string]*storagev1.Location{string(idOf(identity)): {Address: address}}
	return identity
}

// founderIdentity is newIdentity for one of the given first members.
func founderIdentity(name string, peers map[string]string) *storagev1.Identity {
	identity, cluster := newIdentity(name, peers[name], true), newClusterID(peers)
	identity.Cluster, identity.Founders = cluster[:], map[string]string{}
	for peer := range peers {
		identity.Founders[peer] = ""
	}
	identity.Founders[name] = identity.Directory
	return identity
}

func saveIdentity(to raft.StableStore, identity *storagev1.Identity) error {
	sealed, err := boltfile.Seal(identity)
	if err != nil {
		return err
	}
	return to.Set(identityKey, sealed)
}

func loadIdentity(from raft.StableStore) (*storagev1.Identity, error) {
	identity := &storagev1.Identity{}
	sealed, err := from.Get(identityKey)
	if err != nil || boltfile.Unseal(sealed, identity) != nil || len(identity.Cluster) != len(clusterID{}) || len(identity.Locations) == 0 {
		return nil, fmt.Errorf("%w: it does not say whose it is", boltfile.ErrDamaged)
	}
	return identity, nil
}
