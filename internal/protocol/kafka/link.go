package kafka

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// about is what a client has said of itself.
type about struct{ mechanism, id, product, version string }

func (c *connection) introduce(r request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.about.id = orEmpty(r.clientID)
	if versions, ok := r.Request.(*kmsg.ApiVersionsRequest); ok && versions.ClientSoftwareName != "" {
		c.about.product, c.about.version = versions.ClientSoftwareName, versions.ClientSoftwareVersion
	}
}

// A link is a connection as operators see it.
type link struct{ c *connection }

func (l link) Close(reason string) { l.c.end(errors.New(reason)) }

// Review has nothing to do, since each request is checked anew.
func (link) Review() {}

// Unsettled has nothing to visit, since what is fetched needs no ack.
func (link) Unsettled(time.Duration, func(broker.Unsettled)) {}

func (l link) Traffic() counters.Counts {
	l.c.mu.Lock()
	defer l.c.mu.Unlock()
	return l.c.traffic
}

func (l link) Describe() broker.Connection {
	c := l.c
	described := broker.Connection{
		Name: listener.NameOf(c.socket), Protocol: "Kafka", Peer: listener.PeerOf(c.socket), Opened: c.opened,
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	described.Mechanism, described.Blocked, described.Traffic = c.about.mechanism, c.blocked, c.traffic
	for _, p := range [][2]string{{"connection_name", c.about.id}, {"product", c.about.product}, {"version", c.about.version}} {
		if p[1] != "" {
			described.ClientProperties = described.ClientProperties.With(p[0], fieldtable.Text(p[1]))
		}
	}
	return described
}
