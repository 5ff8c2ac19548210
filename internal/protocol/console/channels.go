package console

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

var (
	prefetchField    = numberField("Prefetch", "prefetch_count", func(n float64) string { return cmp.Or(when(n == 0, "no limit"), formatCount(n)) })
	unconfirmedField = countField("Unconfirmed", "messages_unconfirmed")
)

func (v *visit) channelListing() listing {
	channel := field{"Channel", "client", "name", func(ch object) cell { return v.channelCell(ch, ch.text("vhost")) }}
	return listing{
		noun: "channels", empty: "No channel is open.", also: "number node confirm transactional", filterBy: []string{"name", "client", "user"},
		fields: []field{
			channel.badged(func(ch object) []string {
				return []string{when(ch.flag("confirm"), "confirms"), when(ch.flag("transactional"), "transactions")}
			}),
			textField("User", "user"), countField("Consumers", "consumer_count"), prefetchField, unackedField,
			unconfirmedField, rateField("In", "publish"), rateField("Out", "deliver_get"),
		},
	}
}

func (v *visit) channelCell(ch object, vhost string) cell {
	c := v.clientCell("channel", ch, vhost)
	c.Text = apitypes.ChannelName(c.Text, ch.count("number"))
	return c
}

func listChannels(v *visit) *view {
	return listView("Channels", v.tableOfClients(v.channelListing(), "channels"))
}

func showChannel(v *visit) *view {
	ch := v.find(apitypes.Channel, v.withHistory(at("channels", v.name()), v.onNode()...))
	consumers := v.consumersOf(ch, v.name())
	consumers.Empty = "This channel has no consumer."
	return &view{
		template: "report", Kind: "Channel in the vhost " + ch.text("vhost"), Title: v.channelCell(ch, "").Text, Live: true,
		Body: report{
			Verdict: v.findingsAbout(apitypes.Channel), Charts: v.charts(ch, ratesPlot), Tables: []*table{consumers},
			Tiles: cellsOf(ch, unackedField, unconfirmedField, countField("Consumers", "consumer_count"), prefetchField),
			Panels: []panel{{Title: "Channel", Facts: cellsOf(ch,
				v.connectionField("Connection", "connection_details"), textField("User", "user"),
				flagField("Confirms", "confirm"), flagField("Transactions", "transactional"), countField("Uncommitted", "messages_uncommitted"),
			)}},
		},
	}
}
