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
	Cluster string `json:"cluster"`
	Node    uint64 `json:"node"`
	Name    string `json:"name"`
	Roll    roll   `json:"roll"`
	// Replicas are those that the node holds, by shard.
	Replicas map[uint32]raftgroup.ID `json:"replicas"`

	// Damage is what has been found wrong with the node's data.
	Damage string `json:"damage,omitempty"`
	// Aside is the directory to which the data of the node that this one replaces has still to be moved.
	Aside string `json:"aside,omitempty"`
	// Alone says that it is in the midst of becoming a cluster of its own.
	Alone bool `json:"alone,omitempty"`
}

// A roll is where the members are, as of a version of the layout.
type roll struct {
	Version   uint64            `json:"version"`
	Addresses map[uint64]string `json:"addresses"`
	LastNode  uint64            `json:"last_node"`
}

func (l *Layout) roll() roll {
	r := roll{Version: l.Version, Addresses: map[uint64]string{}, LastNode: l.LastNode}
	for _, m := range l.Members {
		r.Addresses[m.ID] = m.Address
	}
	return r
}

// struckOff says that a node has been a member, and is no longer.
func (r roll) struckOff(node uint64) bool { return node <= r.LastNode && r.Addresses[node] == "" }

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
		// To go by it would be to delete the replicas that it fails to list.
		return identity{}, &record.DamageError{Path: path, Offset: record.FileHeaderSize, Cause: "it does not describe a member"}
	}
	return id, err
}

func (id *identity) encode() []byte {
	data, _ := json.Marshal(id) // it has nothing without a form in JSON
	return identityFormat.Seal(append(identityFormat.AppendHeader(nil), data...))
}

// amend changes the identity, durably.
func (n *Node) amend(change func(*identity)) error {
	n.amending.Lock()
	defer n.amending.Unlock()
	next := *n.identity.Load()
	next.Replicas = maps.Clone(next.Replicas)
	change(&next)
	err := vfs.WriteAtomic(n.options.FS, n.path(identityFile), next.encode())
	if err == nil {
		n.identity.Store(&next)
		n.mesh.SetPeers(next.Roll.Addresses)
	}
	return err
}

// learn takes a roll if it is newer. It comes with the catalog, or sooner from any node that has it, since
// a node that was away may not know where the catalog's leader is.
func (n *Node) learn(r roll) error {
	if r.Version <= n.identity.Load().Roll.Version {
		return nil
	}
	return n.amend(func(id *identity) {
		if r.Version > id.Roll.Version {
			id.Roll = r
		}
	})
}
