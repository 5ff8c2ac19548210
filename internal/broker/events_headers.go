package broker

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// This file gives each event the headers that it has in RabbitMQ. Some of those are Erlang terms as text, which consumers parse.

const (
	performedBy  = "user_who_performed_action"
	loginRefused = "user.authentication.failure"
	// nobody is who performs what no user has asked for.
	nobody = "rmq-internal"
)

// nameHeaders has, by the beginning of an action, the header for an entry's name where that is not "name".
var nameHeaders = map[string]string{"permission.": "user", "topic.permission.": "user", "user.limits.": "username", "binding.": "destination_name"}

func (e *events) announceChange(change audit.Entry) {
	name := "name"
	for prefix, header := range nameHeaders {
		if strings.HasPrefix(change.Action, prefix) {
			name = header
		}
	}
	headers := audit.Details(name, change.Name, performedBy, cmp.Or(change.User, nobody))
	if change.Vhost != "" {
		headers = headers.With("vhost", fieldtable.Text(change.Vhost))
	}
	if strings.HasPrefix(change.Action, "binding.") {
		headers = headers.With("source_kind", fieldtable.Text("exchange"))
	}
	for name, value := range change.Details.All() {
		if table, _ := value.Table(); string(name) == "arguments" {
			value = asTerms(table)
		} else if string(name) == "type" && strings.HasPrefix(change.Action, "queue.") {
			value = fieldtable.Text("rabbit_" + value.String() + "_queue")
		}
		headers = headers.Append(name, value)
	}
	e.add(change.Action, headers)
}

// asTerms is an array that has each field as the text of a tuple.
func asTerms(table fieldtable.Table) fieldtable.Value {
	var terms []fieldtable.Value
	for name, value := range table.All() {
		terms = append(terms, fieldtable.Text(fmt.Sprintf("{%s,%s,%s}", fieldtable.Text(string(name)).Term(), value.TypeName(), value.Term())))
	}
	return fieldtable.Array(terms...)
}

// hostTerm is an IP address as a tuple of its bytes, or for IPv6 of its pairs of bytes.
func hostTerm(address netip.Addr) string {
	var parts []string
	for rest := address.Unmap().AsSlice(); len(rest) > 0; {
		part := int(rest[0])
		rest = rest[1:]
		if address.Unmap().Is6() {
			part, rest = part<<8|int(rest[0]), rest[1:]
		}
		parts = append(parts, fmt.Sprint(part))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func (e *events) announceAlarm(resource string, raised bool) {
	if e == nil {
		return
	}
	key := "alarm.cleared"
	if raised {
		key = "alarm.set"
	}
	e.add(key, audit.Details("source", resource, "node", e.broker.options.Name))
}

// announceLogin leaves out the HTTP API's successes, of which there is one for each request.
func (e *events) announceLogin(user string, from audit.Origin, refused string) {
	if e == nil || refused == "" && from.Protocol == audit.HTTP {
		return
	}
	peer, _ := netip.ParseAddrPort(from.Address) // what has none is shown as empty
	key, headers := "user.authentication.success", audit.Details(
		"name", strangersText(user), "connection_type", "network", "peer_host", hostTerm(peer.Addr()), "peer_port", int(peer.Port()))
	if refused != "" {
		key, headers = loginRefused, headers.With("error", fieldtable.Text(strangersText(refused)))
	}
	e.add(key, headers)
}

// pid stands in for the Erlang process of a registered client's connection, or of one of its channels. Consumers pair events by it.
func (c *Client) pid(channel uint16) string {
	return fmt.Sprintf("<%s.%d.%d.%d>", c.broker.options.Name, uint32(c.Token()), c.entry.ID, channel)
}

// An announcedConnection is what later events need to know of a registered client.
type announcedConnection struct {
	name     string
	channels map[uint16]bool // those that are open
}

func (c *Client) announceOpened() {
	if c.broker.events != nil {
		d := c.entry.Describe()
		c.announced = &announcedConnection{d.Name, map[uint16]bool{}}
		c.announceConnection("connection.created", d)
	}
}

func (c *Client) announceClosed() {
	if c.announced != nil {
		for number := range c.announced.channels {
			c.announceChannel(number, false)
		}
		c.announceConnection("connection.closed", c.entry.Describe())
	}
}

func (c *Client) announceConnection(key string, d connections.Connection) {
	remote, local := cmp.Or(d.Remote, new(net.TCPAddr)).AddrPort(), cmp.Or(d.Local, new(net.TCPAddr)).AddrPort()
	protocol := d.Protocol
	if protocol == "AMQP 0-9-1" {
		protocol = "{0,9,1}"
	}
	headers := audit.Details(
		"name", d.Name, "pid", c.pid(0), "node", c.broker.options.Name, "type", "network", "protocol", protocol,
		"user", c.User(), performedBy, cmp.Or(c.User(), nobody), "vhost", c.Vhost(), "auth_mechanism", d.Mechanism, "ssl", d.TLS != nil,
		"peer_host", hostTerm(remote.Addr()), "peer_port", int(remote.Port()), "host", hostTerm(local.Addr()), "port", int(local.Port()),
		"connected_at", d.Opened.UnixMilli(), "timeout", int(d.Heartbeat.Seconds()), "frame_max", d.FrameMax, "channel_max", d.ChannelMax,
	).With("client_properties", asTerms(d.ClientProperties))
	if name := d.ClientName(); name != "" {
		headers = headers.With("user_provided_name", fieldtable.Text(name))
	}
	c.broker.events.add(key, headers)
}

func (c *Client) announceChannel(number uint16, open bool) {
	if c.announced == nil {
		return
	}
	key := "channel.closed"
	delete(c.announced.channels, number)
	if open {
		key, c.announced.channels[number] = "channel.created", true
	}
	c.broker.events.add(key, audit.Details(
		"name", fmt.Sprintf("%s (%d)", c.announced.name, number), "number", int(number), "pid", c.pid(number), "connection", c.pid(0),
		"user", c.User(), performedBy, cmp.Or(c.User(), nobody), "vhost", c.Vhost()))
}

// AnnounceConsumer publishes the event that a consumer was created or deleted. Any goroutine may call it, under any lock, until
// the client's consumers have ended.
func (c *Client) AnnounceConsumer(created bool, channel uint16, consumer connections.Consumer) {
	if c.announced == nil {
		return
	}
	key := "consumer.deleted"
	if created {
		key = "consumer.created"
	}
	c.broker.events.add(key, audit.Details(
		"consumer_tag", consumer.Tag, "queue", consumer.Queue, "channel", c.pid(channel), performedBy, cmp.Or(c.User(), nobody), "vhost", c.Vhost(),
		"ack_required", !consumer.AutoAck, "exclusive", consumer.Exclusive, "prefetch_count", consumer.Prefetch,
	).With("arguments", asTerms(consumer.Arguments)))
}
