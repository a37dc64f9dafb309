package identity

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
)

var (
	// ErrOtherCluster refuses a member with another ClusterID.
	ErrOtherCluster = errors.New("the member belongs to another cluster; the first members must start with the same --peers, " +
		"and later ones with --join and an empty data directory")
	// ErrOtherMember says that a member of this cluster answered, but not the one that was dialed.
	ErrOtherMember = errors.New("another member is at the address")
	errBadGreeting = errors.New("the other end did not greet as a member does")
)

// A Greeting says who opens or accepts a Raft connection.
type Greeting struct {
	cluster ClusterID

	Name string `json:"name"`
	ID   ID     `json:"id"`
	// To is the member that a dialer wants, if not any.
	To ID `json:"to,omitempty"`
	// Level is the highest feature level that the sender supports. A version of the
	// first level sends none.
	Level uint32 `json:"level,omitempty"`
	// The rest is from the sender's Identity.
	Founders       map[string]string `json:"founders"`
	Moved          map[ID]location   `json:"moved,omitempty"`
	FormerClusters []string          `json:"formerClusters,omitempty"`
}

type location struct {
	Address string `json:"address"`
	Moves   uint64 `json:"moves"`
}

// exchangeGreetings is run by both ends of a Raft connection, which must hang up
// after an error. Each sends its cluster id, a big-endian 16-bit length and its
// greeting in JSON.
func (r *Roster) exchangeGreetings(conn net.Conn, to ID) (theirs Greeting, err error) {
	ours := r.Greeting()
	ours.cluster, ours.To = r.Cluster, to
	if err := ours.write(conn); err != nil {
		return theirs, err
	}
	if theirs, err = readGreeting(conn); err != nil {
		return theirs, err
	}
	if theirs.cluster != r.Cluster {
		return theirs, ErrOtherCluster
	}
	return theirs, r.meet(theirs)
}

// Greet returns nil if Raft may use a connection that this member has dialed. It wants
// one member or, with no id, any: an address alone may have passed to another.
func (r *Roster) Greet(conn net.Conn, want ID) error {
	theirs, err := r.exchangeGreetings(conn, want)
	if errors.Is(err, ErrOtherCluster) {
		// Not when accepting, or a recovered copy of a directory could stop a live cluster.
		r.noticeRecovery(theirs)
	}
	if err == nil && want != "" && theirs.ID != want {
		return fmt.Errorf("%w: %s, not %s", ErrOtherMember, theirs.ID, want)
	}
	return err
}

// Accept returns nil if Raft may use a connection that another has dialed. alone
// reports whether this member's cluster has no other.
func (r *Roster) Accept(conn net.Conn, alone func() bool) error {
	theirs, err := r.exchangeGreetings(conn, "")
	// If this cluster has grown, it is rather the dialer who is left over from an older one.
	if errors.Is(err, ErrOtherCluster) && alone() {
		r.noticeEarlierSelf(theirs)
	}
	return err
}

func (g Greeting) write(w io.Writer) error {
	encoded, err := json.Marshal(g)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint16(g.cluster[:], uint16(len(encoded))), encoded...))
	}
	return err
}

func readGreeting(r io.Reader) (g Greeting, err error) {
	var prefix struct {
		Cluster ClusterID
		Length  uint16
	}
	if err := binary.Read(r, binary.BigEndian, &prefix); err != nil {
		return g, err
	}
	encoded := make([]byte, prefix.Length)
	if _, err := io.ReadFull(r, encoded); err != nil {
		return g, err
	}
	if json.Unmarshal(encoded, &g) != nil {
		return g, errBadGreeting
	}
	g.cluster = prefix.Cluster
	return g, nil
}
