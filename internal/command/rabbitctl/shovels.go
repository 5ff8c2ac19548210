package rabbitctl

import "github.com/usagi-mq/usagi/internal/format/apitypes"

var shovelList = &listing[apitypes.ShovelInfo]{path: "shovels", streamed: true, columns: func(s *apitypes.ShovelInfo) []column {
	return append(plain(&s.Name, &s.Pending, &s.Type, &s.State), []column{
		{name: "source", field: &s.SourceURI}, {name: "destination", field: &s.DestinationURI}, {field: &s.Vhost}, {name: "termination_reason", field: &s.Reason},
		{name: "destination_protocol", field: &s.DestinationProtocol}, {name: "source_protocol", field: &s.SourceProtocol}, {name: "last_changed", field: &s.Since},
		{name: "source_queue", field: &s.SourceQueue}, {name: "destination_queue", field: &s.DestinationQueue},
		{field: &s.Remaining}, {field: &s.RemainingUnacked}, {field: &s.Forwarded},
		{name: "source_exchange", field: &s.SourceExchange}, {name: "source_exchange_key", field: &s.SourceKey},
		{name: "destination_exchange", field: &s.DestinationExchange}, {name: "destination_exchange_key", field: &s.DestinationKey}, {field: &s.Node},
		{name: "source_topic", field: &s.SourceTopic}, {name: "destination_topic", field: &s.DestinationTopic},
	}...)
}}

// changeShovel sends a DELETE to a shovel's path, or to one below it.
func changeShovel(below ...string) func(*call) error {
	return func(c *call) error {
		missing := fail(exitUnavailable, "Shovel with the given name was not found in virtual host '%s'", c.vhost())
		return ifNotFound(c.delete(append([]string{"shovels", "vhost", c.vhost(), c.args[0]}, below...)...), missing)
	}
}
