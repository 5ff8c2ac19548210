package listener

import (
	"log/slog"
	"math"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

// These descriptors are kept from clients, but never more than half, so that the storage can always
// open its files. A member of a cluster has more shards, its links, and unauthenticated sockets at its cluster port.
const spareAlone, spareInCluster = 100, 600

// open counts the connections of all protocols, since descriptors are the process's.
var open atomic.Int64

// Descriptors is the process's limit on open files.
func Descriptors() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// A DescriptorQuota is a listener's view of the descriptors that clients may have.
type DescriptorQuota struct {
	logger   *slog.Logger
	capacity int64
	warnings rate.Sometimes
}

// NewDescriptorQuota sizes a quota by the process's present limit on open files.
func NewDescriptorQuota(logger *slog.Logger, clustered bool) *DescriptorQuota {
	all, spare := Descriptors(), spareAlone
	if clustered {
		spare = spareInCluster
	}
	return &DescriptorQuota{logger: logger, capacity: int64(max(all-spare, all/2)), warnings: rate.Sometimes{Interval: 10 * time.Second}}
}

// Enter counts a socket until Leave, and reports whether it may stay.
func (q *DescriptorQuota) Enter(socket net.Conn) bool {
	if open.Add(1) <= q.capacity {
		return true
	}
	q.warnings.Do(func() {
		q.logger.Error("turning connections away: raise the limit on open files (ulimit -n)",
			"peer", socket.RemoteAddr().String(), "connections", q.capacity)
	})
	return false
}

// Leave stops counting a socket. Call it once after every Enter, even one that returned false.
func (*DescriptorQuota) Leave() { open.Add(-1) }
