package connections

import (
	"math"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A Handle is a protocol's end of a client's connection. Any goroutine may call its methods.
type Handle interface {
	// Describe returns the connection as it is now.
	Describe() Connection
	// Traffic is the Traffic of Describe, and cheaper.
	Traffic() counters.Counts
	// Unsettled visits the deliveries that it has held for so long or longer. visit runs under the
	// connection's lock, so it must be quick, and take no other.
	Unsettled(heldFor time.Duration, visit func(Unsettled))
	// Close begins to close the connection, and tells the client why.
	Close(reason string)
	// Review has it check that its consumers may still read their queues.
	Review()
}

// Connection describes a client's connection.
type Connection struct {
	Name                string // unique among those that are open
	Protocol, Mechanism string
	listener.Peer
	Opened           time.Time
	ClientProperties fieldtable.Table

	Heartbeat            time.Duration
	FrameMax, ChannelMax int
	Blocked              bool // by an alarm

	Traffic  counters.Counts // of its closed channels too
	Channels []Channel       // by number
}

// ClientName is what the client calls its connection, if anything.
func (c *Connection) ClientName() string {
	value, _ := c.ClientProperties.Get("connection_name")
	name, _ := value.Text()
	return string(name[:min(len(name), math.MaxUint8)])
}

// Unsettled is a delivery that awaits its ack.
type Unsettled struct {
	Receipt     shard.Receipt
	Channel     int
	Consumer    string // its tag, or nothing after a get
	Since       time.Time
	Redelivered bool
}

// Channel describes one of a connection's channels.
type Channel struct {
	Number                   int
	Confirms, Transactional  bool
	Prefetch, GlobalPrefetch int

	Unacked, Unconfirmed         int
	Uncommitted, UncommittedAcks int

	Traffic   counters.Counts
	Consumers []Consumer // by tag
}

// Consumer describes a subscription.
type Consumer struct {
	Tag, Queue         string
	AutoAck, Exclusive bool
	Prefetch           int
	Timeout            time.Duration
	Arguments          fieldtable.Table
	// Active says that it is not waiting behind a single active one. A Handle that cannot tell gives the RemoteToken instead.
	Active      bool
	RemoteToken uint64
}
