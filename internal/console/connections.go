package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/answer"
)

// kafkaProtocol has no channels, heartbeats or frames.
const kafkaProtocol = "Kafka"

var (
	stateField = field{"State", "state", "", func(c object) cell {
		return cell{Text: c.text("state"), Class: when(c.text("state") != "running", "critical")}
	}}
	channelsField = field{"Channels", "channels", "number", func(c object) cell {
		if c.text("protocol") == kafkaProtocol {
			return cell{}
		}
		return countField("", "channels").show(c)
	}}
	receivedField = numberField("From client", "recv_oct_details.rate", formatByteRate)
	sentField     = numberField("To client", "send_oct_details.rate", formatByteRate)

	connectionListing = listing{
		noun: "connections", empty: "No client is connected.", also: "user_provided_name ssl protocol",
		filterBy: []string{"name", "user_provided_name", "user", "protocol"},
		fields: []field{
			field{"Client", "name", "name", func(c object) cell {
				shown := linkField("", "name", "connection").show(c)
				shown.Text, shown.Note = cmp.Or(c.text("user_provided_name"), peerOf(shown.Text)), when(c.text("user_provided_name") != "", peerOf(shown.Text))
				return shown
			}}.badged(func(c object) []string {
				return []string{when(c.text("protocol") == kafkaProtocol, kafkaProtocol), when(c.flag("ssl"), "TLS")}
			}),
			textField("User", "user"), stateField, channelsField,
			receivedField, sentField, ageField("Open for", "connected_at"),
		},
	}
	trafficPlot = plot{"Traffic", formatByteRate, true, []figure{{"From client", "recv_oct"}, {"To client", "send_oct"}}}
)

// peerOf is the client's end of a connection's name.
func peerOf(connection string) string {
	peer, _, _ := strings.Cut(connection, " -> ")
	return peer
}

// ofClients narrows the list of connections or of channels to the scope.
func (v *visit) ofClients(list string) string {
	return when(v.scope() != "", at("vhosts", v.scope())+"/") + list
}

func listConnections(v *visit) *view {
	return listView("Connections", v.table(v.acrossVhosts(v.acrossNodes(connectionListing), "vhost"), v.ofClients("connections")))
}

func showConnection(v *visit) *view {
	path := at("connections", v.name())
	c := v.find(answer.Connection, v.withHistory(path))
	facts := cellsOf(c, codeField("Name", "name"), textField("User", "user"), textField("Protocol", "protocol"), textField("Login", "auth_mechanism"))
	if v.clustered {
		facts = append(facts, textField("Node", "node").of(c))
	}
	tiles := cellsOf(c, stateField, ageField("Open for", "connected_at"), receivedField, sentField)
	var tables []*table
	if c.text("protocol") != kafkaProtocol {
		facts = append(facts, cellsOf(c,
			numberField("Heartbeat", "timeout", func(seconds float64) string { return cmp.Or(when(seconds == 0, "none"), formatSpan(seconds*1000)) }),
			numberField("Largest frame", "frame_max", formatBytes))...)
		tiles = slices.Insert(tiles, 1, channelsField.of(c))
		tables = []*table{v.table(channelListing.within("channels", "Channels", "It has no channel open."), path+"/channels")}
	}
	if facts = append(facts, flagField("TLS", "ssl").of(c)); c.flag("ssl") {
		facts = append(facts, cellsOf(c, textField("Cipher", "ssl_cipher"), textField("Certificate", "peer_cert_subject"), textField("Issuer", "peer_cert_issuer"))...)
	}
	return &view{
		template: "report", Kind: "Connection to the vhost " + c.text("vhost"), Title: cmp.Or(c.text("user_provided_name"), peerOf(v.name())), Live: true,
		Actions: []link{{Label: "Close", Address: addressOf("close-connection", v.scope(), v.name()), Class: "wary"}},
		Body: report{
			Verdict: v.findingsAbout(answer.Connection), Charts: v.charts(c, trafficPlot), Tiles: tiles, Tables: tables,
			Panels: []panel{{Title: "Connection", Facts: facts}, {Title: "What the client says of itself", Empty: "Nothing.", Facts: entriesOf(c.inner("client_properties"))}},
		},
	}
}

func closeConnection(v *visit) *view {
	path := at("connections", v.name())
	cost := "discards no message, and its groups keep the offsets that they have committed"
	if c := v.find(answer.Connection, path); c.text("protocol") != kafkaProtocol {
		cost = v.costOfClosing(c)
	}
	return v.confirm(removal{
		verb: "Close", done: "Closed", what: "the connection from " + peerOf(v.name()), target: path,
		back: addressOf("connection", v.scope(), v.name()), next: address("connections", "vhost", v.scope()),
		consequence: "This " + cost + ". Most clients then connect again.",
	})
}

// costOfClosing says what becomes of the messages that some connections hold or own.
func (v *visit) costOfClosing(connections ...object) string {
	closing := map[string]bool{}
	for _, c := range connections {
		closing[c.text("name")] = true
	}
	sum := func(list, connection, messages string) (things, total int) {
		var all []object
		v.read(address(list, "columns", connection+","+messages), &all)
		for _, o := range all {
			if closing[o.text(connection)] {
				things, total = things+1, total+o.count(messages)
			}
		}
		return things, total
	}
	_, unacked := sum("channels", "connection_details.name", "messages_unacknowledged")
	queues, lost := sum("queues", "owner_pid_details.name", "messages")
	return "requeues " + plural(unacked, "unacked message") + when(queues > 0, ", and discards "+plural(lost, "message")+" with "+plural(queues, "exclusive queue"))
}
