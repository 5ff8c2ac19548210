package node

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/datadir"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Membership says what a member's data directory holds. It changes nothing.
func Membership(dir string) (membership.StoredMember, error) {
	m, err := membership.ReadStoredMember(vfs.OS, dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is not the data directory of a cluster's node", dir)
	}
	return m, err
}

// Recover makes a stopped member the only one of a new cluster, and describes that. It serves nobody
// meanwhile: its one port is on loopback, under a secret that it makes up.
func Recover(dir string, logger *slog.Logger) (status apitypes.ClusterStatus, _ error) {
	if _, err := Membership(dir); err != nil {
		return status, err
	}
	if err := datadir.CheckOwner(dir); err != nil {
		return status, err
	}
	b, err := broker.Open(broker.Options{
		FS: vfs.OS, DataDir: dir, Logger: logger, Seed: new(catalog.Definitions),
		Cluster: &membership.Settings{Address: "127.0.0.1:0", Secret: []byte(rand.Text()), Recover: true},
	})
	if err != nil {
		return status, err
	}
	return inspect.ClusterStatus(b), b.Close()
}
