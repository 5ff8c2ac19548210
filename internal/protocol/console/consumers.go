package console

import "github.com/dustin/go-humanize/english"

func (v *visit) consumerListing() listing {
	return listing{
		noun: "consumers", empty: "No AMQP client is consuming.", also: "queue channel_details ack_required exclusive active",
		filterBy: []string{"consumer_tag", "queue.name", "channel_details.name", "channel_details.client", "channel_details.user"},
		fields: []field{
			textField("Tag", "consumer_tag").badged(func(c object) []string {
				return []string{when(!c.flag("ack_required"), "auto-ack"), when(c.flag("exclusive"), "exclusive"), when(!c.flag("active"), "waiting")}
			}),
			{"Queue", "queue.name", "name", func(c object) cell {
				vhost, name := c.text("queue.vhost"), c.text("queue.name")
				return cell{Text: name, Address: when(!v.isWithheld(vhost), addressOf("queue", vhost, name))}
			}},
			{"Channel", "channel_details.client", "wide", func(c object) cell { return v.channelCell(c.inner("channel_details"), c.text("queue.vhost")) }},
			textField("User", "channel_details.user"), prefetchField,
		},
	}
}

func listConsumers(v *visit) *view {
	shown := listView("Consumers", v.table(v.acrossVhosts(v.consumerListing(), "queue.vhost"), v.scoped("consumers")))
	shown.Lead = "Those of AMQP. Groups of Kafka consumers are on their topics’ pages."
	return shown
}

// consumersOf has the first of a queue's or a channel's. The filter finds the rest in the whole list.
func (v *visit) consumersOf(o object, filter string) *table {
	all, l := o.list("consumer_details"), v.consumerListing()
	t := l.within("", "Consumers", l.empty).plain(all[:min(len(all), partSize)])
	if len(all) > partSize {
		t.Actions = []link{{Label: "All " + english.Plural(len(all), "consumer", ""), Address: address("consumers", "vhost", o.text("vhost"), "filter", filter)}}
	}
	// The queue's leader counts them, but each is described by the node that it is connected to.
	if missing := o.count("consumers") - len(all); missing > 0 && v.clustered {
		t.Empty, t.Gaps = "There are no consumers that you can see.", "Not examined: "+english.Plural(missing, "consumer", "")+" that no node described."
	}
	return t
}
