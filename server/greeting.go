package server

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
)

var (
	errOtherCluster = errors.New("the member belongs to another cluster; all members must first start with the same --peers")
	errBadGreeting  = errors.New("the other end did not greet as a member does")
)

// A greeting says who opens or accepts a Raft connection.
type greeting struct {
	Name string `json:"name"`
	// Known includes the sender's own incarnation.
	Known incarnations `json:"known"`
}

// exchangeGreetings is run by both ends of a Raft connection, which must hang up
// after an error. Each sends its cluster id, and if the two agree, a big-endian
// 16-bit length and its greeting in JSON.
func exchangeGreetings(conn net.Conn, r *roster) error {
	if _, err := conn.Write(r.cluster[:]); err != nil {
		return err
	}
	var cluster clusterID
	if _, err := io.ReadFull(conn, cluster[:]); err != nil {
		return err
	}
	if cluster != r.cluster {
		return errOtherCluster
	}
	if err := r.greeting().write(conn); err != nil {
		return err
	}
	theirs, err := readGreeting(conn)
	if err != nil {
		return err
	}
	if theirs.Name == r.self || theirs.Known[theirs.Name] == "" {
		return errBadGreeting
	}
	return r.meet(theirs)
}

func (g greeting) write(w io.Writer) error {
	encoded, err := json.Marshal(g)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(encoded))), encoded...))
	}
	return err
}

func readGreeting(r io.Reader) (g greeting, err error) {
	var length uint16
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return g, err
	}
	encoded := make([]byte, length)
	if _, err := io.ReadFull(r, encoded); err != nil {
		return g, err
	}
	if json.Unmarshal(encoded, &g) != nil {
		return g, errBadGreeting
	}
	return g, nil
}
