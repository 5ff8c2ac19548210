package membership

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// This file is for clusters that are formed by commands, from nodes that already run. Before a node gives up its data to join
// another, it asks that one for its cluster. A lone node that is asked founds one, and answers when it has.

const clusterMethod = "cluster"

// AskForCluster returns the identity of the cluster of the node at an address, once that has one. asker is this node's name.
func AskForCluster(ctx context.Context, secret []byte, address, asker string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	var cause error
	for ctx.Err() == nil {
		cluster, err := peernet.CallFromOutside[string](ctx, peernet.TCP, secret, address, clusterMethod, asker)
		if refusal.Is(err, refusal.Denied) {
			return "", refusal.New(refusal.Precondition, "%v, or the same Erlang cookie", err)
		}
		if err == nil || !isTemporary(err) {
			return cluster, err
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		clock.Pause(ctx, quickRounds)
	}
	return "", refusal.New(refusal.Unavailable, "no node at %s has answered within %v: %v. It must run as rabbitmq-server, "+
		"with the same Erlang cookie of at least 16 characters, or else be in a cluster that has this secret", address, joinTimeout, cause)
}

func (n *Node) serveCluster(context.Context, peernet.Identity, string) (string, error) {
	if n.identity.Load().Node == 0 || !n.Leased() {
		return "", errCutOff
	}
	return n.identity.Load().Cluster, n.checkJoinable()
}

// StandBy listens for a node that runs alone. When another asks for its cluster, found must restart it as the first member of
// one, or say why not. It must not wait for stop.
func StandBy(settings Settings, logger *slog.Logger, found func(asker string) error) (stop func(), _ error) {
	mesh, err := peernet.Listen(peernet.Options{Address: settings.Address, Advertised: settings.Advertised, Secret: settings.Secret, Logger: logger})
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the cluster's nodes: %w", err)
	}
	peernet.HandleJoin(mesh, clusterMethod, func(_ context.Context, _ peernet.Identity, asker string) (string, error) {
		if err := found(asker); err != nil {
			return "", err
		}
		return "", refusal.New(refusal.Unavailable, "the node is founding a cluster")
	})
	mesh.StartJoining()
	return mesh.Close, nil
}

// Leave begins this node's own removal. The node fails once that is done, and [WasRemoved] then tells this from a fault.
func (n *Node) Leave() error {
	_, err := n.changeLayout(func(l *Layout) error {
		m, err := l.requireMember(n.Name())
		if err != nil {
			return err
		}
		return n.beginRemoval(l, m, false)
	})
	return err
}

// WasRemoved says whether the node in a data directory has heard that it is no longer a member.
func WasRemoved(files vfs.FS, dir string) bool {
	names, _ := files.List(dir) // what cannot be read shows no removal
	return slices.Contains(names, removedFile)
}
