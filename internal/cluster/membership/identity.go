package membership

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// The identity file is a file header, JSON, and a CRC-32C of both.
var identityFormat = record.Format{Magic: "usagimem", Version: 1}

// identity is what a node must know before it can open its catalog. Its maps are never changed in place.
type identity struct {
	Cluster string   `json:"cluster"`
	Node    uint64   `json:"node"`
	Name    string   `json:"name"`
	Peers   peerList `json:"roll"`
	// Replicas are those that the node holds, by shard.
	Replicas map[uint32]raftgroup.ID `json:"replicas"`
	// Founders are set if the node founded its cluster together with others. They have the first numbers, in this order.
	Founders []founder `json:"founders,omitempty"`

	// Damage is what has been found wrong with the node's data. If it is set, the node joins again as a new member.
	Damage string `json:"damage,omitempty"`
	// SetAsideIn, if it is set, is the directory to which the data of the member that this one replaces has yet to be moved.
	SetAsideIn string `json:"aside,omitempty"`
	// Alone says that the node is in the midst of a recovery that makes it the only member of a new cluster.
	Alone bool `json:"alone,omitempty"`
}

// A peerList has the members' addresses, as of a version of the layout.
type peerList struct {
	Version   uint64            `json:"version"`
	Addresses map[uint64]string `json:"addresses"`
	LastNode  uint64            `json:"last_node"`
}

func (l *Layout) peers() peerList {
	r := peerList{Version: l.Version, Addresses: map[uint64]string{}, LastNode: l.LastNode}
	for _, m := range l.Members {
		r.Addresses[m.ID] = m.Address
	}
	return r
}

// removed says whether a node has been a member, and is no longer.
func (p peerList) removed(node uint64) bool { return node <= p.LastNode && p.Addresses[node] == "" }

// IsMember says whether a data directory is that of a cluster's node.
func IsMember(files vfs.FS, dir string) (bool, error) {
	_, err := vfs.ReadFile(files, filepath.Join(dir, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func readIdentity(files vfs.FS, dir string) (id identity, err error) {
	path := filepath.Join(dir, identityFile)
	data, err := vfs.ReadFile(files, path)
	if err == nil {
		data, err = identityFormat.Unseal(path, data)
	}
	if err == nil && (json.Unmarshal(data, &id) != nil || id.Node == 0 || id.Replicas[Catalog] == 0) {
		// Trusting it would delete the replicas that it fails to list.
		return identity{}, &record.DamageError{Path: path, Offset: record.FileHeaderSize, Cause: "it does not describe a member"}
	}
	return id, err
}

func (id *identity) encode() []byte {
	data, _ := json.Marshal(id) // it cannot fail for this type
	return identityFormat.Seal(append(identityFormat.AppendHeader(nil), data...))
}

// updateIdentity changes the identity, durably.
func (n *Node) updateIdentity(change func(*identity)) error {
	n.identityMu.Lock()
	defer n.identityMu.Unlock()
	next := *n.identity.Load()
	next.Replicas = maps.Clone(next.Replicas)
	change(&next)
	if old := n.identity.Load(); next.Cluster != old.Cluster || next.Node != old.Node { // it is a new member
		if err := moveOrDelete(n.options.FS, n.path(removedFile), ""); err != nil {
			return err
		}
	}
	err := vfs.WriteAtomic(n.options.FS, n.path(identityFile), next.encode())
	if err == nil {
		n.identity.Store(&next)
		n.mesh.SetPeers(next.Peers.Addresses)
	}
	return err
}

// updatePeers stores a peer list if it is newer. One comes with each layout, but also from any member that has it, since a
// node that was away may not know the address of the catalog's leader.
func (n *Node) updatePeers(r peerList) error {
	if r.Version <= n.identity.Load().Peers.Version {
		return nil
	}
	return n.updateIdentity(func(id *identity) {
		if r.Version > id.Peers.Version {
			id.Peers = r
		}
	})
}
