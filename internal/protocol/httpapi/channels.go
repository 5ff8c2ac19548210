package httpapi

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

type channel struct {
	connection *connection
	*connections.Channel
	meter
}

func (ch *channel) name() string { return apitypes.ChannelName(ch.connection.Name, ch.Number) }

func (ch *channel) describe(info *apitypes.ChannelInfo, want wanted) any {
	c := ch.connection
	*info = apitypes.ChannelInfo{
		ClientIdentity: c.identity(), Number: ch.Number, Vhost: c.Vhost, ActingUser: c.User, State: "running",
		Confirms: ch.Confirms, Transactional: ch.Transactional, Prefetch: ch.Prefetch, GlobalPrefetch: ch.GlobalPrefetch, Consumers: len(ch.Consumers),
		Unacked: ch.Unacked, Unconfirmed: ch.Unconfirmed, Uncommitted: ch.Uncommitted, UncommittedAcks: ch.UncommittedAcks,
	}
	if want.has(&info.Name, &info.Client) {
		info.Name, info.Client = ch.name(), c.client()
	}
	if want.has(&info.Connection) {
		info.Connection = c.details()
	}
	fillMessageStats(&ch.meter, &info.Stats, want, (*meter).fillClientStats)
	if want.has(&info.ConsumerDetails) && ch.request.hasWildcard("channel") {
		info.ConsumerDetails = consumerDetails(consumersOf(ch))
	}
	return info
}

func (ch *channel) details() apitypes.ChannelDetails {
	c := ch.connection
	d := apitypes.ChannelDetails{ClientIdentity: c.identity(), Peer: c.peer(), Number: ch.Number, Connection: c.Name}
	d.Name = ch.name()
	return d
}

func channelsOf(connections []*connection) (channels []*channel) {
	for _, c := range connections {
		for i := range c.Channels {
			ch := &c.Channels[i]
			channels = append(channels, &channel{c, ch, c.request.meterOf(inspect.ChannelID{Token: c.Token, Channel: ch.Number}, readingOf(&ch.Traffic))})
		}
	}
	return channels
}

func listChannels(r *request) (any, error) {
	found, err := r.namedConnections()
	if err != nil {
		return nil, err
	}
	return r.list(describeEach(channelsOf(found), (*channel).describe))
}

func showChannel(r *request) (any, error) {
	name := r.PathValue("channel")
	for _, ch := range channelsOf(r.connectionsOf(inspect.ConnectionQuery{Name: name[:max(strings.LastIndex(name, " ("), 0)]})) {
		switch {
		case ch.name() != name || !r.onNamedNode(ch.connection):
		case r.mayHandle(ch.connection.User):
			return r.showFirst(describeEach([]*channel{ch}, (*channel).describe))
		default:
			return nil, r.refuse(notYours)
		}
	}
	return nil, errNotFound
}
