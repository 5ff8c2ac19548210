package httpapi

import (
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

type channel struct {
	connection *connection
	*broker.Channel
	meter
}

func (ch *channel) name() any { return apitypes.ChannelName(ch.connection.Name, ch.Number) }

var (
	channelIdentity = shape[*channel]{
		{"name", (*channel).name},
		{"number", func(ch *channel) any { return ch.Number }},
		{"user", func(ch *channel) any { return ch.connection.User }},
		{"node", func(ch *channel) any { return ch.connection.Node }},
		{"client", func(ch *channel) any { return ch.connection.client() }},
	}
	channelDetails = slices.Concat(channelIdentity, shape[*channel]{
		{"connection_name", func(ch *channel) any { return ch.connection.Name }},
		{"peer_host", func(ch *channel) any { return hostOf(ch.connection.Remote) }},
		{"peer_port", func(ch *channel) any { return portOf(ch.connection.Remote) }},
	})
	channelShape = slices.Concat(channelIdentity, shape[*channel]{
		{"vhost", func(ch *channel) any { return ch.connection.Vhost }},
		{"connection_details", func(ch *channel) any { return connectionDetails.of(ch.connection) }},
		{"user_who_performed_action", func(ch *channel) any { return ch.connection.User }},
		{"state", func(*channel) any { return "running" }},
		{"confirm", func(ch *channel) any { return ch.Confirms }},
		{"transactional", func(ch *channel) any { return ch.Transactional }},
		{"prefetch_count", func(ch *channel) any { return ch.Prefetch }},
		{"global_prefetch_count", func(ch *channel) any { return ch.GlobalPrefetch }},
		{"consumer_count", func(ch *channel) any { return len(ch.Consumers) }},
		{"messages_unacknowledged", func(ch *channel) any { return ch.Unacked }},
		{"messages_unconfirmed", func(ch *channel) any { return ch.Unconfirmed }},
		{"messages_uncommitted", func(ch *channel) any { return ch.Uncommitted }},
		{"acks_uncommitted", func(ch *channel) any { return ch.UncommittedAcks }},
		messageStats[*channel](clientTraffic),
	})
	channelInFull = slices.Concat(channelShape, shape[*channel]{
		{"consumer_details", func(ch *channel) any { return consumerShape.all(consumersOf(ch)) }},
	})
)

func channelsOf(connections []*connection) (channels []*channel) {
	for _, c := range connections {
		for i := range c.Channels {
			ch := &c.Channels[i]
			channels = append(channels, &channel{c, ch, c.request.meterOf(broker.ChannelID{Token: c.Token, Channel: ch.Number}, readingOf(&ch.Traffic))})
		}
	}
	return channels
}

func listChannels(r *request) (any, error) {
	found, err := r.namedConnections()
	if err != nil {
		return nil, err
	}
	return r.list(channelShape.all(channelsOf(found)))
}

func showChannel(r *request) (any, error) {
	name := r.PathValue("channel")
	for _, ch := range channelsOf(r.connectionsOf(broker.ConnectionQuery{Name: name[:max(strings.LastIndex(name, " ("), 0)]})) {
		switch {
		case ch.name() != name || !r.onNamedNode(ch.connection):
		case r.mayHandle(ch.connection.User):
			return r.show(channelInFull.of(ch))
		default:
			return nil, r.refuse(notYours)
		}
	}
	return nil, errNotFound
}
