package config

// Interceptors say what a node adds to each message that is published through it.
type Interceptors struct{ Timestamp, RoutingNode Interceptor }

// An Interceptor sets something in a message. It keeps what the publisher has set there, unless it is to Overwrite.
type Interceptor struct{ On, Overwrite bool }

var interceptor = convert(boolean, func(overwrite bool) Interceptor { return Interceptor{On: true, Overwrite: overwrite} })

var interceptorKeys = []key{
	{name: "message_interceptors.incoming.set_header_timestamp.overwrite", usual: "off",
		about: "set the property `timestamp` and the header `timestamp_in_ms`: `false` where they are missing, `true` always",
		term:  "rabbit.message_interceptors.rabbit_msg_interceptor_timestamp rabbit.incoming_message_interceptors.set_header_timestamp", fromTerm: overwriteTerm,
		set: into(interceptor, func(d *draft) *Interceptor { return &d.Interceptors.Timestamp })},
	{name: "message_interceptors.incoming.set_header_routing_node.overwrite", usual: "off",
		about: "the same for the header `x-routed-by`, the name of the publisher's node",
		term:  "rabbit.message_interceptors.rabbit_msg_interceptor_routing_node rabbit.incoming_message_interceptors.set_header_routing_node", fromTerm: overwriteTerm,
		set: into(interceptor, func(d *draft) *Interceptor { return &d.Interceptors.RoutingNode })},
}

// interceptorOf returns the interceptor whose work one of RabbitMQ's old plugins did, or nil.
func (d *draft) interceptorOf(plugin string) *Interceptor {
	switch plugin {
	case "rabbitmq_message_timestamp":
		return &d.Interceptors.Timestamp
	case "rabbitmq_routing_node_stamp":
		return &d.Interceptors.RoutingNode
	}
	return nil
}
