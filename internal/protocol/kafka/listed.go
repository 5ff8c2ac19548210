package kafka

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// clientInfo is what a client has said of itself.
type clientInfo struct{ mechanism, id, product, version string }

func (c *connection) recordClientInfo(r request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.info.id = orEmpty(r.clientID)
	if versions, ok := r.Request.(*kmsg.ApiVersionsRequest); ok && versions.ClientSoftwareName != "" {
		c.info.product, c.info.version = versions.ClientSoftwareName, versions.ClientSoftwareVersion
	}
}

// listed is a connection as the broker lists it for operators.
type listed struct{ c *connection }

func (l listed) Close(reason string) { l.c.cancel(errors.New(reason)) }

// Review has nothing to do, since each request is checked anew.
func (listed) Review() {}

// Unsettled has nothing to visit, since what is fetched needs no ack.
func (listed) Unsettled(time.Duration, func(connections.Unsettled)) {}

func (l listed) Traffic() counters.Counts {
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	return l.c.traffic
}

func (l listed) Describe() connections.Connection {
	c := l.c
	described := connections.Connection{
		Name: listener.NameOf(c.socket), Protocol: "Kafka", Peer: listener.PeerOf(c.socket), Opened: c.opened,
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	described.Mechanism, described.Blocked, described.Traffic = c.info.mechanism, c.blocked.Load(), c.traffic
	for _, p := range [][2]string{{"connection_name", c.info.id}, {"product", c.info.product}, {"version", c.info.version}} {
		if p[1] != "" {
			described.ClientProperties = described.ClientProperties.With(p[0], fieldtable.Text(p[1]))
		}
	}
	return described
}
