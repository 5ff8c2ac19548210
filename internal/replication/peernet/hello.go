package peernet

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// protocolVersion numbers all that nodes say to each other, in every package. Nodes with the same number work
// together, and so can be upgraded one at a time. Any other is refused at the greeting.
//
// Raise it, once between two releases, for any change that a node of the last release would refuse, ignore or
// apply differently: a frame, a method or a field of a call, a kind of record in a replicated log, what such a
// record does, or the files of a snapshot. Then say in CHANGELOG.md that clusters must be stopped to upgrade.
const protocolVersion = 4

// A versionError refuses a peer with another protocolVersion. Callers see it inside [ErrUnreachable], since
// that peer is of no more use than one that is down, and may be upgraded at any time.
type versionError struct{ version uint16 }

func (e versionError) Error() string {
	return fmt.Sprintf("it speaks version %d of the cluster protocol, and this node version %d: "+
		"stop all nodes, upgrade them to the same release, and start them again", e.version, protocolVersion)
}

// Identity says who a node is. One that has yet to join has an empty Cluster and Node 0.
type Identity struct {
	Cluster string
	Node    uint64
	Name    string
}

func (i Identity) String() string {
	if i.Node == 0 {
		return fmt.Sprintf("node %q", i.Name)
	}
	return fmt.Sprintf("node %d (%q)", i.Node, i.Name)
}

// purpose is what a connection is for.
type purpose uint8

const (
	forService purpose = iota
	forCalls
	forJoining
)

// Inside TLS the caller sends a hello and the acceptor a helloReply, each as
//
//	protocolVersion (2) | length (2) | gob
//
// The first two fields, and From in the gob, must stay as they are in every version.
type hello struct {
	From    Identity
	Address string // the one that the caller advertises
	Expects uint64 // not known when joining
	Purpose purpose
	Service string
}

type helloReply struct {
	From    Identity
	Refused *failure
}

func writeGreeting[T hello | helloReply](w io.Writer, greeting T) error {
	encoded, err := encode(make([]byte, 4), greeting)
	if err != nil {
		return err
	}
	length := len(encoded) - 4
	if length >= 1<<16 {
		return fmt.Errorf("a greeting of %d bytes is over the limit of 64 KiB", length)
	}
	binary.BigEndian.PutUint16(encoded, protocolVersion)
	binary.BigEndian.PutUint16(encoded[2:], uint16(length))
	_, err = w.Write(encoded)
	return err
}

// readGreeting returns what it can decode of another version's greeting, with a versionError.
func readGreeting[T hello | helloReply](r io.Reader) (greeting T, err error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return greeting, err
	}
	encoded := make([]byte, binary.BigEndian.Uint16(header[2:]))
	if _, err := io.ReadFull(r, encoded); err != nil {
		return greeting, err
	}
	greeting, err = decode[T](encoded)
	if version := binary.BigEndian.Uint16(header[:]); version != protocolVersion {
		err = versionError{version}
	}
	return greeting, err
}

// check returns why the node self must refuse a hello, in words that are true at either end.
func (h hello) check(self Identity) error {
	switch {
	case h.From.Cluster != "" && self.Cluster != "" && h.From.Cluster != self.Cluster:
		return refusal.New(refusal.Denied, "%v is of another cluster than %v: %q, not %q", h.From, self, h.From.Cluster, self.Cluster)
	case h.Purpose == forJoining:
		return nil
	case h.From.Cluster == "":
		return refusal.New(refusal.Denied, "%v is in no cluster, and may only ask to join", h.From)
	case self.Cluster == "":
		return refusal.New(refusal.Unavailable, "node %d was expected, but its address is answered by %v, which has yet to join", h.Expects, self)
	case h.Expects != self.Node:
		return refusal.New(refusal.Denied, "node %d was expected, but its address is answered by %v", h.Expects, self)
	}
	return nil
}
