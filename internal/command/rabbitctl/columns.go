package rabbitctl

import (
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
)

// This file has every table's columns. One that measures Erlang's insides is accepted, and is empty.

func missingVhost(c *call) error { return noVhost(c.vhost()) }

func missingUser(c *call) error { return noUserTerm(c.args[0]) }

// emptyVhost is for the lists that in RabbitMQ succeed without their vhost.
func emptyVhost(c *call) error {
	fmt.Fprintln(c.errs, noVhost(c.vhost()))
	return nil
}

// inVhost guards against a vhost whose name is also a route's, as /api/queues/detailed is.
func inVhost(c *call, item object) bool { return item["vhost"] == c.vhost() }

var (
	argumentsColumn = column{name: "arguments", as: asArguments}
	tagsColumn      = column{name: "tags", as: asAtoms}
	pidColumn       = column{"pid", "name", asPID}

	vhostList = &listing{path: "vhosts", usual: "name", columns: append(
		plain("name description default_queue_type tracing protected_from_deletion"),
		tagsColumn, column{name: "cluster_state", as: asClusterState})}

	userList = &listing{path: "users", columns: []column{{name: "user", from: "name"}, tagsColumn}}

	permissionList          = &listing{path: "vhosts/{vhost}/permissions", missing: missingVhost, columns: plain("user configure write read")}
	userPermissionList      = &listing{path: "users/{1}/permissions", missing: missingUser, columns: plain("vhost configure write read")}
	topicPermissionList     = &listing{path: "vhosts/{vhost}/topic-permissions", missing: missingVhost, columns: plain("user exchange write read")}
	userTopicPermissionList = &listing{
		path: "users/{1}/topic-permissions", missing: missingUser, columns: plain("vhost exchange write read"), headless: true,
	}

	policyColumns      = append(plain("vhost name pattern apply-to"), column{name: "definition", as: asDocument}, column{name: "priority"})
	policyList         = &listing{path: "policies/{vhost}", missing: missingVhost, columns: policyColumns}
	operatorPolicyList = &listing{path: "operator-policies/{vhost}", missing: missingVhost, columns: policyColumns}

	valueColumn         = column{name: "value", as: asDocument}
	globalParameterList = &listing{path: "global-parameters", columns: append(plain("name"), valueColumn)}
	parameterList       = &listing{
		path: "parameters/" + definitions.LimitsComponent + "/{vhost} parameters/" + definitions.OperatorPolicyComponent + "/{vhost}" +
			" parameters/" + definitions.ShovelComponent + "/{vhost}",
		missing: missingVhost, columns: append(plain("component name"), valueColumn),
	}

	vhostLimitList = &listing{path: "vhost-limits", columns: append(plain("vhost"), column{"limits", "value", asDocument})}
	userLimitList  = &listing{path: "user-limits", columns: append(plain("user"), column{"limits", "value", asDocument})}

	featureFlagList = &listing{path: "feature-flags", usual: "name state", columns: plain("name state stability provided_by desc doc_url")}

	queueList = &listing{path: "queues/{vhost}", missing: emptyVhost, usual: "name messages", streamed: true,
		keep: keepQueue, also: "state node", amend: addOnlyMember,
		columns: slices.Concat(plain(`name type state durable auto_delete exclusive policy operator_policy messages messages_ready
			messages_unacknowledged messages_delayed messages_parked message_bytes message_bytes_ready message_bytes_unacknowledged
			consumers exclusive_consumer_tag single_active_consumer_tag delivery_limit`),
			[]column{
				argumentsColumn, pidColumn, {"owner_pid", "owner_pid_details.name", asPID}, {name: "effective_policy_definition", as: asDefinition},
				{name: "leader", from: "node"}, {name: "members", as: asAtoms}, {name: "online", as: asAtoms},
			},
			plain(`memory messages_ram messages_ready_ram messages_unacknowledged_ram messages_persistent message_bytes_ram
			message_bytes_persistent head_message_timestamp disk_reads disk_writes consumer_utilisation consumer_capacity
			exclusive_consumer_pid`))}

	exchangeList = &listing{path: "exchanges/{vhost}", missing: emptyVhost, usual: "name type", streamed: true,
		columns: append(plain("name type durable auto_delete internal policy"), argumentsColumn)}

	bindingList = &listing{path: "bindings/{vhost}", missing: emptyVhost, streamed: true, columns: []column{
		{name: "source_name", from: "source"}, {"source_kind", "source", func(*call, any) any { return "exchange" }},
		{name: "destination_name", from: "destination"}, {name: "destination_kind", from: "destination_type"},
		{name: "routing_key"}, argumentsColumn,
	}}

	connectionList = &listing{path: "connections", usual: "user peer_host peer_port state", streamed: true, columns: slices.Concat(
		plain(`name user vhost state channels port peer_port auth_mechanism timeout frame_max channel_max connected_at recv_oct send_oct
			ssl ssl_protocol ssl_cipher peer_cert_subject peer_cert_issuer peer_cert_validity`),
		[]column{
			pidColumn, {name: "host", as: asAddress}, {name: "peer_host", as: asAddress}, {name: "protocol", as: asProtocol},
			{name: "client_properties", as: asArguments},
		},
		plain("recv_cnt send_cnt send_pend ssl_key_exchange ssl_hash container_id"))}

	channelList = &listing{path: "channels", usual: "pid user consumer_count messages_unacknowledged", streamed: true, columns: append(
		plain(`name number user vhost state transactional confirm consumer_count messages_unacknowledged messages_uncommitted
			acks_uncommitted messages_unconfirmed prefetch_count global_prefetch_count`),
		pidColumn, column{"connection", "connection_details.name", asPID})}

	consumerList = &listing{path: "consumers/{vhost}", missing: emptyVhost, streamed: true,
		usual: "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments",
		columns: append(plain("consumer_tag ack_required prefetch_count active activity_status"),
			column{name: "queue_name", from: "queue.name"}, column{"channel_pid", "channel_details.name", asPID}, argumentsColumn)}
)
