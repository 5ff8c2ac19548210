package rabbitctl

import "slices"

var shovelList = &listing{path: "shovels", streamed: true, columns: slices.Concat(plain("name pending type state"), []column{
	{name: "source", from: "src_uri"}, {name: "destination", from: "dest_uri"}, {name: "vhost"}, {name: "termination_reason", from: "reason"},
	{name: "destination_protocol", from: "dest_protocol"}, {name: "source_protocol", from: "src_protocol"}, {name: "last_changed", from: "timestamp"},
	{name: "source_queue", from: "src_queue"}, {name: "destination_queue", from: "dest_queue"},
}, plain("remaining remaining_unacked forwarded"), []column{
	{name: "source_exchange", from: "src_exchange"}, {name: "source_exchange_key", from: "src_exchange_key"},
	{name: "destination_exchange", from: "dest_exchange"}, {name: "destination_exchange_key", from: "dest_exchange_key"}, {name: "node"},
})}

// changeShovel sends a DELETE to a shovel's path, or to one below it.
func changeShovel(below ...string) func(*call) error {
	return func(c *call) error {
		missing := fail(exitUnavailable, "Shovel with the given name was not found in virtual host '%s'", c.vhost())
		return explain(c.delete(append([]string{"shovels", "vhost", c.vhost(), c.args[0]}, below...)...), missing)
	}
}
