package console

import (
	"cmp"
	"fmt"

	"github.com/usagi-mq/usagi/internal/answer"
)

var (
	prefetchField    = numberField("Prefetch", "prefetch_count", func(n float64) string { return cmp.Or(when(n == 0, "no limit"), formatCount(n)) })
	unconfirmedField = countField("Unconfirmed", "messages_unconfirmed")

	channelListing = listing{
		noun: "channels", empty: "No channel is open.", also: "number confirm transactional",
		fields: []field{
			field{"Channel", "name", "name", func(ch object) cell { return channelCell(ch, ch.text("vhost")) }}.badged(func(ch object) []string {
				return []string{when(ch.flag("confirm"), "confirms"), when(ch.flag("transactional"), "transactions")}
			}),
			textField("User", "user"), countField("Consumers", "consumer_count"), prefetchField, unackedField,
			unconfirmedField, rateField("In", "publish"), rateField("Out", "deliver_get"),
		},
	}
)

func channelName(connection string, number int) string {
	return fmt.Sprintf("%s (%d)", connection, number)
}

func channelCell(ch object, vhost string) cell {
	return cell{Text: channelName(peerOf(ch.text("name")), ch.count("number")), Address: addressOf("channel", vhost, ch.text("name"))}
}

func listChannels(v *visit) *view {
	return listView("Channels", v.table(v.acrossVhosts(channelListing, "vhost"), v.ofClients("channels")))
}

func showChannel(v *visit) *view {
	ch := v.find(answer.Channel, v.withHistory(at("channels", v.name())))
	return &view{
		template: "report", Kind: "Channel in the vhost " + ch.text("vhost"), Title: channelCell(ch, "").Text, Live: true,
		Body: report{
			Verdict: v.findingsAbout(answer.Channel), Charts: v.charts(ch, ratesPlot), Tables: []*table{v.consumersOf(ch, peerOf(v.name()))},
			Tiles: cellsOf(ch, unackedField, unconfirmedField, countField("Consumers", "consumer_count"), prefetchField),
			Panels: []panel{{Title: "Channel", Facts: cellsOf(ch,
				linkField("Connection", "connection_details.name", "connection"), textField("User", "user"),
				flagField("Confirms", "confirm"), flagField("Transactions", "transactional"), countField("Uncommitted", "messages_uncommitted"),
			)}},
		},
	}
}
