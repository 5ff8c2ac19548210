package config

// Interceptors say what a node adds to each message that is published through it.
type Interceptors struct{ Timestamp, RoutingNode Interceptor }

// An Interceptor sets something in a message. It keeps what the publisher has set there, unless it is to Overwrite.
type Interceptor struct{ On, Overwrite bool }

var interceptor = convert(boolean, func(overwrite bool) Interceptor { return Interceptor{On: true, Overwrite: overwrite} })

const (
	timestampKey   = "message_interceptors.incoming.set_header_timestamp.overwrite"
	routingNodeKey = "message_interceptors.incoming.set_header_routing_node.overwrite"
)

var interceptorKeys = []key{
	{name: timestampKey, usual: "off",
		about: "set the property `timestamp` and the header `timestamp_in_ms`: `false` where they are missing, `true` always",
		term: "rabbit.message_interceptors.rabbit_msg_interceptor_timestamp rabbit.incoming_message_interceptors.set_header_timestamp " +
			"rabbitmq_message_timestamp.overwrite_timestamps",
		fromTerm: overwriteTerm, set: into(interceptor, func(d *draft) *Interceptor { return &d.Interceptors.Timestamp })},
	{name: routingNodeKey, usual: "off",
		about: "the same for the header `x-routed-by`, the name of the publisher's node",
		term:  "rabbit.message_interceptors.rabbit_msg_interceptor_routing_node rabbit.incoming_message_interceptors.set_header_routing_node", fromTerm: overwriteTerm,
		set: into(interceptor, func(d *draft) *Interceptor { return &d.Interceptors.RoutingNode })},
}

// pluginKeys has, for each of RabbitMQ's old plugins that an interceptor replaced, the key that does its work when it is false.
var pluginKeys = map[string]string{timestampPlugin: timestampKey, routingNodePlugin: routingNodeKey}

// SettingForPlugin returns the line of settings that does the work of a plugin which is not built in, or nothing.
func SettingForPlugin(plugin string) string {
	if name := pluginKeys[plugin]; name != "" {
		return name + " = false"
	}
	return ""
}

const timestampPlugin, routingNodePlugin = "rabbitmq_message_timestamp", "rabbitmq_routing_node_stamp"

// interceptorOf returns the interceptor that replaced a plugin, or nil.
func (d *draft) interceptorOf(plugin string) *Interceptor {
	return map[string]*Interceptor{timestampKey: &d.Interceptors.Timestamp, routingNodeKey: &d.Interceptors.RoutingNode}[pluginKeys[plugin]]
}
