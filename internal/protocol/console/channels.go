package console

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func prefetchField(prefetch *int) field {
	return numberField("Prefetch", prefetch, func(n float64) string { return cmp.Or(when(n == 0, "no limit"), formatCount(n)) })
}

func (v *visit) channelListing() listing[apitypes.ChannelInfo] {
	ch := new(apitypes.ChannelInfo)
	channel := field{"Channel", &ch.Client, "name", func() cell { return v.channelCell(ch.ClientIdentity, ch.Client, ch.Number, ch.Vhost) }}
	return listing[apitypes.ChannelInfo]{
		row: ch, noun: "channels", empty: "No channel is open.",
		also: []any{&ch.Number, &ch.Node, &ch.Confirms, &ch.Transactional}, filterBy: []any{&ch.Name, &ch.Client, &ch.User},
		fields: []field{
			channel.badged(func() []string {
				return []string{when(ch.Confirms, "confirms"), when(ch.Transactional, "transactions")}
			}),
			textField("User", &ch.User), countField("Consumers", &ch.Consumers), prefetchField(&ch.Prefetch), countField("Unacked", &ch.Unacked),
			countField("Unconfirmed", &ch.Unconfirmed), rateField("In", &ch.Stats.PublishDetails), rateField("Out", &ch.Stats.DeliverGetDetails),
		},
	}
}

func (v *visit) channelCell(channel apitypes.ClientIdentity, client string, number int, vhost string) cell {
	c := v.clientCell("channel", channel, client, vhost)
	c.Text = apitypes.ChannelName(c.Text, number)
	return c
}

func listChannels(v *visit) *view {
	l := v.channelListing()
	return listView("Channels", readClients(v, l.acrossVhosts(v, &l.row.Vhost)))
}

func showChannel(v *visit) *view {
	ch := find[apitypes.ChannelInfo](v, apitypes.Channel, v.withHistory(apiPath("channels", v.name()), v.onNode()...))
	consumers := v.consumersOf(ch.ConsumerDetails, len(ch.ConsumerDetails), ch.Vhost)
	consumers.Empty = "This channel has no consumer."
	return &view{
		template: "report", Kind: "Channel in the vhost " + ch.Vhost, Title: apitypes.ChannelName(ch.Client, ch.Number), Live: true,
		Body: report{
			Verdict: v.findingsAbout(apitypes.Channel), Charts: v.charts(ratesPlot(&ch.Stats.QueueStats)), Tables: []*table{consumers},
			Tiles: cellsOf(countField("Unacked", &ch.Unacked), countField("Unconfirmed", &ch.Unconfirmed), countField("Consumers", &ch.Consumers), prefetchField(&ch.Prefetch)),
			Panels: []panel{{Title: "Channel", Facts: append([]cell{v.connectionFact("Connection", ch.Connection, ch.Vhost)}, cellsOf(
				textField("User", &ch.User), flagField("Confirms", &ch.Confirms), flagField("Transactions", &ch.Transactional), countField("Uncommitted", &ch.Uncommitted),
			)...)}},
		},
	}
}
