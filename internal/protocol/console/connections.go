package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// kafkaProtocol has no channels, heartbeats or frames.
const kafkaProtocol = "Kafka"

func stateField(c *apitypes.ConnectionInfo) field {
	return field{"State", &c.State, "", func() cell { return cell{Text: c.State, Class: when(c.State != "running", "critical")} }}
}

func channelsField(c *apitypes.ConnectionInfo) field {
	return countField("Channels", &c.Channels).amended(func(shown *cell) {
		if c.Protocol == kafkaProtocol {
			*shown = cell{}
		}
	})
}

func trafficFields(s *apitypes.ByteStats) (received, sent field) {
	return numberField("From client", &s.ReceivedDetails.Rate, formatByteRate), numberField("To client", &s.SentDetails.Rate, formatByteRate)
}

func trafficPlot(s *apitypes.ByteStats) plot {
	return plot{"Traffic", formatByteRate, true, []figure{{"From client", s.Received, s.ReceivedDetails}, {"To client", s.Sent, s.SentDetails}}}
}

// clientCell names the client of a connection or of a channel, and leads to its page if the user may see that.
func (v *visit) clientCell(page string, id apitypes.ClientIdentity, client, vhost string) cell {
	peer := apitypes.PeerOf(id.Name)
	c := cell{Text: client, Note: when(client != peer, peer)}
	if v.has(monitoring) || id.User == v.session.user {
		// Two nodes can have the same name for a connection.
		c.Address = address(page, "vhost", vhost, "name", id.Name, "node", when(v.clustered, id.Node))
	}
	return c
}

func (v *visit) connectionFact(label string, c apitypes.ConnectionDetails, vhost string) cell {
	return field{label, nil, "name", func() cell { return v.clientCell("connection", c.ClientIdentity, c.Client, vhost) }}.cell()
}

// clientTitle describes a connection's client, for use within a sentence.
func clientTitle(c *apitypes.ConnectionInfo) string {
	peer := apitypes.PeerOf(c.Name)
	return when(c.Client != peer, "of "+quote(c.Client)+" ") + "from " + peer
}

// readClients reads the list of connections or of channels, within the scope.
func readClients[T any](v *visit, l listing[T]) *table {
	list := l.noun
	if v.isWithheld(v.scope()) { // the vhost's own list would be refused
		l.pairs = []string{"vhost", v.scope()}
	} else if v.scope() != "" {
		list = apiPath("vhosts", v.scope(), list)
	}
	return l.read(v, list)
}

// onNode narrows a request about a connection or a channel to the node in the page's address.
func (v *visit) onNode() []string { return []string{"node", v.query.Get("node")} }

func (v *visit) mayClose(c *apitypes.ConnectionInfo) bool {
	return v.has(administrator) || c.User == v.session.user
}

func listConnections(v *visit) *view {
	c := new(apitypes.ConnectionInfo)
	client := field{"Client", &c.Client, "name", func() cell { return v.clientCell("connection", c.ClientIdentity, c.Client, c.Vhost) }}
	received, sent := trafficFields(&c.ByteStats)
	l := listing[apitypes.ConnectionInfo]{
		row: c, noun: "connections", empty: "No client is connected.",
		also: []any{&c.Node, &c.TLS, &c.Protocol}, filterBy: []any{&c.Name, &c.Client, &c.User, &c.Protocol},
		fields: []field{
			client.badged(func() []string { return []string{when(c.Protocol == kafkaProtocol, kafkaProtocol), when(c.TLS, "TLS")} }),
			textField("User", &c.User), stateField(c), channelsField(c), received, sent, ageField("Open for", &c.ConnectedAt),
		},
	}
	return listView("Connections", readClients(v, l.withPlace(v.clustered, textField("Node", &c.Node)).acrossVhosts(v, &c.Vhost)))
}

func showConnection(v *visit) *view {
	path := apiPath("connections", v.name())
	c := find[apitypes.ConnectionInfo](v, apitypes.Connection, v.withHistory(path, v.onNode()...))
	facts := cellsOf(codeField("Name", &c.Name), textField("User", &c.User), textField("Protocol", &c.Protocol), textField("Login", &c.Mechanism))
	if v.clustered {
		facts = append(facts, textField("Node", &c.Node).cell())
	}
	received, sent := trafficFields(&c.ByteStats)
	tiles := cellsOf(stateField(c), ageField("Open for", &c.ConnectedAt), received, sent)
	var tables []*table
	if c.Protocol != kafkaProtocol {
		facts = append(facts, cellsOf(
			numberField("Heartbeat", &c.Heartbeat, func(seconds float64) string { return cmp.Or(when(seconds == 0, "none"), formatSpan(seconds*1000)) }),
			numberField("Largest frame", &c.FrameMax, formatBytes))...)
		tiles = slices.Insert(tiles, 1, channelsField(c).cell())
		channels := v.channelListing().within("channels", "Channels", "It has no channel open.")
		channels.pairs = v.onNode()
		tables = []*table{channels.read(v, path+"/channels")}
	}
	facts = append(facts, flagField("TLS", &c.TLS).cell())
	if c.TLS {
		facts = append(facts, textField("Cipher", &c.Cipher).cell(),
			orDash(cell{Label: "Certificate", Text: valueOf(c.CertSubject)}), orDash(cell{Label: "Issuer", Text: valueOf(c.CertIssuer)}))
	}
	shown := &view{
		template: "report", Kind: "Connection to the vhost " + c.Vhost, Title: c.Client, Live: true,
		Body: report{
			Verdict: v.findingsAbout(apitypes.Connection), Charts: v.charts(trafficPlot(&c.ByteStats)), Tiles: tiles, Tables: tables,
			Panels: []panel{{Title: "Connection", Facts: facts}, {Title: "What the client says of itself", Empty: "Nothing.", Facts: entriesOf(c.Properties)}},
		},
	}
	if v.mayClose(c) {
		shown.Actions = []link{{Label: "Close", Address: v.aboutConnection("close-connection"), Class: "wary"}}
	}
	return shown
}

// aboutConnection returns the address of another page about the same connection.
func (v *visit) aboutConnection(page string) string {
	return address(page, append(v.onNode(), "vhost", v.scope(), "name", v.name())...)
}

func closeConnection(v *visit) *view {
	path := address(apiPath("connections", v.name()), v.onNode()...)
	c := find[apitypes.ConnectionInfo](v, apitypes.Connection, path)
	if !v.mayClose(c) {
		return v.fail(&problem{http.StatusForbidden, "Only an administrator may close another user’s connection."})
	}
	return v.confirm(removal{
		verb: "Close", done: "Closed", what: "the connection " + clientTitle(c), target: path, hasDryRun: !v.cutOff,
		back: v.aboutConnection("connection"), next: address("connections", "vhost", v.scope()),
		consequence: when(c.Protocol == kafkaProtocol, "Its groups keep the offsets that they have committed. ") +
			when(v.cutOff, "Its exclusive and auto-delete queues may go with it, and cannot be counted from here. ") + "Most clients then connect again.",
	})
}
