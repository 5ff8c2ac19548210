package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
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

	trafficPlot = plot{"Traffic", formatByteRate, true, []figure{{"From client", "recv_oct"}, {"To client", "send_oct"}}}
)

func (v *visit) connectionListing() listing {
	client := field{"Client", "client", "name", func(c object) cell { return v.connectionCell(c, c.text("vhost")) }}
	return listing{
		noun: "connections", empty: "No client is connected.", also: "node ssl protocol",
		filterBy: []string{"name", "client", "user", "protocol"},
		fields: []field{
			client.badged(func(c object) []string {
				return []string{when(c.text("protocol") == kafkaProtocol, kafkaProtocol), when(c.flag("ssl"), "TLS")}
			}),
			textField("User", "user"), stateField, channelsField,
			receivedField, sentField, ageField("Open for", "connected_at"),
		},
	}
}

// clientCell names the client of a connection or of a channel, and leads to its page if the user may see that.
func (v *visit) clientCell(page string, o object, vhost string) cell {
	peer := apitypes.PeerOf(o.text("name"))
	c := cell{Text: o.text("client"), Note: when(o.text("client") != peer, peer)}
	if v.has(monitoring) || o.text("user") == v.session.user {
		// Two nodes can have the same name for a connection.
		c.Address = address(page, "vhost", vhost, "name", o.text("name"), "node", when(v.clustered, o.text("node")))
	}
	return c
}

func (v *visit) connectionCell(c object, vhost string) cell {
	return v.clientCell("connection", c, vhost)
}

// connectionField shows the connection whose details are a member.
func (v *visit) connectionField(label, member string) field {
	return field{label, member + ".client", "name", func(o object) cell { return v.connectionCell(o.inner(member), o.text("vhost")) }}
}

// clientTitle says within a sentence whose a connection is.
func clientTitle(c object) string {
	peer := apitypes.PeerOf(c.text("name"))
	return when(c.text("client") != peer, "of "+quote(c.text("client"))+" ") + "from " + peer
}

// tableOfClients is the list of connections or of channels, within the scope.
func (v *visit) tableOfClients(l listing, list string) *table {
	if v.isWithheld(v.scope()) { // the vhost's own list would be refused
		l.pairs = []string{"vhost", v.scope()}
	} else if v.scope() != "" {
		list = at("vhosts", v.scope(), list)
	}
	return v.table(v.acrossVhosts(l, "vhost"), list)
}

// onNode narrows a request about a connection or a channel to the node in the page's address.
func (v *visit) onNode() []string { return []string{"node", v.query.Get("node")} }

func (v *visit) mayClose(c object) bool {
	return v.has(administrator) || c.text("user") == v.session.user
}

func listConnections(v *visit) *view {
	return listView("Connections", v.tableOfClients(v.acrossNodes(v.connectionListing()), "connections"))
}

func showConnection(v *visit) *view {
	path := at("connections", v.name())
	c := v.find(apitypes.Connection, v.withHistory(path, v.onNode()...))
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
		channels := v.channelListing().within("channels", "Channels", "It has no channel open.")
		channels.pairs = v.onNode()
		tables = []*table{v.table(channels, path+"/channels")}
	}
	facts = append(facts, flagField("TLS", "ssl").of(c))
	if c.flag("ssl") {
		facts = append(facts, cellsOf(c, textField("Cipher", "ssl_cipher"), textField("Certificate", "peer_cert_subject"), textField("Issuer", "peer_cert_issuer"))...)
	}
	shown := &view{
		template: "report", Kind: "Connection to the vhost " + c.text("vhost"), Title: c.text("client"), Live: true,
		Body: report{
			Verdict: v.findingsAbout(apitypes.Connection), Charts: v.charts(c, trafficPlot), Tiles: tiles, Tables: tables,
			Panels: []panel{{Title: "Connection", Facts: facts}, {Title: "What the client says of itself", Empty: "Nothing.", Facts: entriesOf(c.inner("client_properties"))}},
		},
	}
	if v.mayClose(c) {
		shown.Actions = []link{{Label: "Close", Address: v.aboutConnection("close-connection"), Class: "wary"}}
	}
	return shown
}

// aboutConnection is another page about the same one.
func (v *visit) aboutConnection(page string) string {
	return address(page, append(v.onNode(), "vhost", v.scope(), "name", v.name())...)
}

func closeConnection(v *visit) *view {
	path := address(at("connections", v.name()), v.onNode()...)
	c := v.find(apitypes.Connection, path)
	if !v.mayClose(c) {
		return v.fail(&problem{http.StatusForbidden, "Only an administrator may close another user’s connection."})
	}
	return v.confirm(removal{
		verb: "Close", done: "Closed", what: "the connection " + clientTitle(c), target: path, hasDryRun: !v.cutOff,
		back: v.aboutConnection("connection"), next: address("connections", "vhost", v.scope()),
		consequence: when(c.text("protocol") == kafkaProtocol, "Its groups keep the offsets that they have committed. ") +
			when(v.cutOff, "Its exclusive and auto-delete queues may go with it, and cannot be counted from here. ") + "Most clients then connect again.",
	})
}
