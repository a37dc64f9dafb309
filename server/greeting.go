package server

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
)

var (
	errOtherCluster = errors.New("the member belongs to another cluster; the first members must start with the same --peers, " +
		"and later ones with --join and an empty data directory")
	errOtherMember = errors.New("another member is at the address")
	errBadGreeting = errors.New("the other end did not greet as a member does")
)

// A greeting says who opens or accepts a Raft connection.
type greeting struct {
	cluster clusterID

	Name string   `json:"name"`
	ID   memberID `json:"id"`
	// To is the member that a dialer wants, if not any.
	To memberID `json:"to,omitempty"`
	// Level is the highest feature level that the sender supports. A version of the
	// first level sends none.
	Level uint32 `json:"level,omitempty"`
	// The rest is from the sender's Identity.
	Founders       map[string]string     `json:"founders"`
	Moved          map[memberID]location `json:"moved,omitempty"`
	FormerClusters []string              `json:"formerClusters,omitempty"`
}

type location struct {
	Address string `json:"address"`
	Moves   uint64 `json:"moves"`
}

// exchangeGreetings is run by both ends of a Raft connection, which must hang up
// after an error. Each sends its cluster id, a big-endian 16-bit length and its
// greeting in JSON.
func exchangeGreetings(conn net.Conn, r *roster, to memberID) (theirs greeting, err error) {
	ours := r.greeting()
	ours.cluster, ours.To = r.cluster, to
	if err := ours.write(conn); err != nil {
		return theirs, err
	}
	if theirs, err = readGreeting(conn); err != nil {
		return theirs, err
	}
	if theirs.cluster != r.cluster {
		return theirs, errOtherCluster
	}
	return theirs, r.meet(theirs)
}

// greetMember is exchangeGreetings for the end that dialed, and that wants one
// member or, with no id, any. An address alone may have passed to another.
func greetMember(conn net.Conn, r *roster, want memberID) error {
	theirs, err := exchangeGreetings(conn, r, want)
	if errors.Is(err, errOtherCluster) {
		// Not when accepting, or a recovered copy of a directory could stop a live cluster.
		r.noticeRecovery(theirs)
	}
	if err == nil && want != "" && theirs.ID != want {
		return fmt.Errorf("%w: %s, not %s", errOtherMember, theirs.ID, want)
	}
	return err
}

func (g greeting) write(w io.Writer) error {
	encoded, err := json.Marshal(g)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint16(g.cluster[:], uint16(len(encoded))), encoded...))
	}
	return err
}

func readGreeting(r io.Reader) (g greeting, err error) {
	var prefix struct {
		Cluster clusterID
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
