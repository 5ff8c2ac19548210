package membership

import (
	"context"
	"errors"
	"syscall"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

const pingMethod = "ping"

func servePing(context.Context, peernet.Identity, bool) (bool, error) { return true, nil }

// Ping returns once a member has answered, or with the reason why it has not.
func (n *Node) Ping(ctx context.Context, node uint64) error {
	_, err := peernet.Call[bool](ctx, n.mesh, node, pingMethod, true)
	return err
}

// Hangs says whether a member neither answers before ctx ends, nor refuses connections. Its clients then have had no sign
// that it is gone, as they have when its process has ended.
func (n *Node) Hangs(ctx context.Context, node uint64) bool {
	err := n.Ping(ctx, node)
	return err != nil && !errors.Is(err, syscall.ECONNREFUSED)
}

// Refuses says whether a member refuses connections, as it does when its process has ended.
func (n *Node) Refuses(ctx context.Context, node uint64) bool {
	return errors.Is(n.Ping(ctx, node), syscall.ECONNREFUSED)
}
