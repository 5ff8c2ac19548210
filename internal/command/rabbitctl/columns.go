package rabbitctl

import (
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// This file has the tables that the list verbs print, with their columns.

func missingVhost(c *call) error { return noVhost(c.vhost()) }

func missingUser(c *call) error { return noUserTerm(c.args[0]) }

// emptyVhost is for the lists that in RabbitMQ succeed without their vhost.
func emptyVhost(c *call) error {
	fmt.Fprintln(c.errs, noVhost(c.vhost()))
	return nil
}

func policyColumns(p *apitypes.PolicyInfo) []column {
	return append(plain(&p.Vhost, &p.Name, &p.Pattern, &p.ApplyTo), column{field: &p.Definition, as: asDocument}, column{field: &p.Priority})
}

var (
	vhostList = &listing[apitypes.VhostInfo]{path: "vhosts", defaults: "name", columns: func(v *apitypes.VhostInfo) []column {
		return append(plain(&v.Name, &v.Description, &v.QueueType, &v.Tracing, &v.Protected),
			column{field: &v.Tags, as: asAtoms}, column{field: &v.ClusterState, as: asClusterState})
	}}

	userList = &listing[apitypes.UserInfo]{path: "users", columns: func(u *apitypes.UserInfo) []column {
		return []column{{name: "user", field: &u.Name}, {field: &u.Tags, as: asAtoms}}
	}}

	permissionList = &listing[apitypes.Permission]{path: "vhosts/{vhost}/permissions", missing: missingVhost,
		columns: func(p *apitypes.Permission) []column { return plain(&p.User, &p.Configure, &p.Write, &p.Read) }}
	userPermissionList = &listing[apitypes.Permission]{path: "users/{1}/permissions", missing: missingUser,
		columns: func(p *apitypes.Permission) []column { return plain(&p.Vhost, &p.Configure, &p.Write, &p.Read) }}
	topicPermissionList = &listing[apitypes.TopicPermission]{path: "vhosts/{vhost}/topic-permissions", missing: missingVhost,
		columns: func(p *apitypes.TopicPermission) []column { return plain(&p.User, &p.Exchange, &p.Write, &p.Read) }}
	userTopicPermissionList = &listing[apitypes.TopicPermission]{path: "users/{1}/topic-permissions", missing: missingUser, headless: true,
		columns: func(p *apitypes.TopicPermission) []column { return plain(&p.Vhost, &p.Exchange, &p.Write, &p.Read) }}

	policyList         = &listing[apitypes.PolicyInfo]{path: "policies/{vhost}", missing: missingVhost, columns: policyColumns}
	operatorPolicyList = &listing[apitypes.PolicyInfo]{path: "operator-policies/{vhost}", missing: missingVhost, columns: policyColumns}

	globalParameterList = &listing[apitypes.Parameter]{path: "global-parameters", columns: func(p *apitypes.Parameter) []column {
		return []column{{field: &p.Name}, {field: &p.Value, as: asDocument}}
	}}
	parameterList = &listing[apitypes.Parameter]{
		path: "parameters/" + definitions.LimitsComponent + "/{vhost} parameters/" + definitions.OperatorPolicyComponent + "/{vhost}" +
			" parameters/" + definitions.ShovelComponent + "/{vhost}",
		missing: missingVhost, columns: func(p *apitypes.Parameter) []column {
			return append(plain(&p.Component, &p.Name), column{field: &p.Value, as: asDocument})
		},
	}

	vhostLimitList = &listing[apitypes.LimitsInfo]{path: "vhost-limits", columns: func(l *apitypes.LimitsInfo) []column {
		return []column{{field: &l.Vhost}, {name: "limits", field: &l.Limits, as: asDocument}}
	}}
	userLimitList = &listing[apitypes.LimitsInfo]{path: "user-limits", columns: func(l *apitypes.LimitsInfo) []column {
		return []column{{field: &l.User}, {name: "limits", field: &l.Limits, as: asDocument}}
	}}

	featureFlagList = &listing[apitypes.Feature]{path: "feature-flags", defaults: "name state", columns: func(f *apitypes.Feature) []column {
		return plain(&f.Name, &f.State, &f.Stability, &f.ProvidedBy, &f.Description, &f.DocURL)
	}}

	queueList = &listing[apitypes.QueueInfo]{path: "queues/{vhost}", missing: emptyVhost, defaults: "name messages", streamed: true,
		keep: keepQueue, view: viewQueue, also: func(q *apitypes.QueueInfo) []any { return []any{&q.State, &q.Node} },
		columns: func(q *apitypes.QueueInfo) []column {
			return slices.Concat(
				plain(&q.Name, &q.Type, &q.State, &q.Durable, &q.AutoDelete, &q.Exclusive, &q.Policy, &q.OperatorPolicy,
					&q.Messages, &q.Ready, &q.Unacked, &q.Scheduled, &q.Parked, &q.Bytes, &q.ReadyBytes, &q.UnackedBytes,
					&q.ScheduledBytes, &q.ParkedBytes, &q.HeadTimestamp, &q.IdleSince, &q.Utilisation, &q.Capacity,
					&q.Consumers, &q.ExclusiveConsumer, &q.SingleActiveConsumer, &q.DeliveryLimit),
				[]column{
					{field: &q.Arguments, as: asArguments}, {name: "pid", field: &q.Name, as: asPID}, {name: "owner_pid", field: &q.Owner.Name, as: asPID},
					{field: &q.EffectivePolicy, as: asDefinition},
					{name: "leader", field: &q.Node}, {field: &q.Members, as: asAtoms}, {field: &q.Online, as: asAtoms},
				},
				blank(`memory messages_ram messages_ready_ram messages_unacknowledged_ram messages_persistent message_bytes_ram
				message_bytes_persistent disk_reads disk_writes exclusive_consumer_pid`))
		}}

	exchangeList = &listing[apitypes.ExchangeInfo]{path: "exchanges/{vhost}", missing: emptyVhost, defaults: "name type", streamed: true,
		columns: func(x *apitypes.ExchangeInfo) []column {
			return append(plain(&x.Name, &x.Type, &x.Durable, &x.AutoDelete, &x.Internal, &x.Policy), column{field: &x.Arguments, as: asArguments})
		}}

	bindingList = &listing[apitypes.BindingInfo]{path: "bindings/{vhost}", missing: emptyVhost, streamed: true,
		columns: func(b *apitypes.BindingInfo) []column {
			return []column{
				{name: "source_name", field: &b.Source}, {name: "source_kind", field: &b.Source, as: func(*call, any) any { return "exchange" }},
				{name: "destination_name", field: &b.Destination}, {name: "destination_kind", field: &b.DestinationType},
				{field: &b.Key}, {field: &b.Arguments, as: asArguments},
			}
		}}

	connectionList = &listing[apitypes.ConnectionInfo]{path: "connections", defaults: "user peer_host peer_port state", streamed: true,
		columns: func(c *apitypes.ConnectionInfo) []column {
			return slices.Concat(
				plain(&c.Name, &c.User, &c.Vhost, &c.State, &c.Channels, &c.Port, &c.PeerPort, &c.Mechanism, &c.Heartbeat, &c.FrameMax, &c.ChannelMax,
					&c.ConnectedAt, &c.Received, &c.Sent, &c.TLS, &c.TLSVersion, &c.Cipher, &c.CertSubject, &c.CertIssuer, &c.CertValidity),
				[]column{
					{name: "pid", field: &c.Name, as: asPID}, {field: &c.Host, as: asAddress}, {field: &c.PeerHost, as: asAddress},
					{field: &c.Protocol, as: asProtocol}, {field: &c.Properties, as: asArguments},
				},
				blank("recv_cnt send_cnt send_pend ssl_key_exchange ssl_hash container_id"))
		}}

	channelList = &listing[apitypes.ChannelInfo]{path: "channels", defaults: "pid user consumer_count messages_unacknowledged", streamed: true,
		columns: func(ch *apitypes.ChannelInfo) []column {
			return append(
				plain(&ch.Name, &ch.Number, &ch.User, &ch.Vhost, &ch.State, &ch.Transactional, &ch.Confirms, &ch.Consumers, &ch.Unacked,
					&ch.Uncommitted, &ch.UncommittedAcks, &ch.Unconfirmed, &ch.Prefetch, &ch.GlobalPrefetch),
				column{name: "pid", field: &ch.Name, as: asPID}, column{name: "connection", field: &ch.Connection.Name, as: asPID})
		}}

	consumerList = &listing[apitypes.ConsumerInfo]{path: "consumers/{vhost}", missing: emptyVhost, streamed: true,
		defaults: "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments",
		columns: func(c *apitypes.ConsumerInfo) []column {
			return append(plain(&c.Tag, &c.AckRequired, &c.Prefetch, &c.Active, &c.Activity), column{name: "queue_name", field: &c.Queue.Name},
				column{name: "channel_pid", field: &c.Channel.Name, as: asPID}, column{field: &c.Arguments, as: asArguments})
		}}
)
