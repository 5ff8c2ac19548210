package console

var consumerListing = listing{
	noun: "consumers", empty: "No AMQP client is consuming.", also: "queue channel_details ack_required exclusive active",
	filterBy: []string{"consumer_tag", "queue.name", "channel_details.name", "channel_details.user"},
	fields: []field{
		textField("Tag", "consumer_tag").badged(func(c object) []string {
			return []string{when(!c.flag("ack_required"), "auto-ack"), when(c.flag("exclusive"), "exclusive"), when(!c.flag("active"), "waiting")}
		}),
		{"Queue", "queue.name", "name", func(c object) cell { return linkField("", "name", "queue").show(c.inner("queue")) }},
		{"Channel", "channel_details.name", "", func(c object) cell { return channelCell(c.inner("channel_details"), c.text("queue.vhost")) }},
		textField("User", "channel_details.user"), prefetchField,
	},
}

func listConsumers(v *visit) *view {
	shown := listView("Consumers", v.table(v.acrossVhosts(consumerListing, "queue.vhost"), v.scoped("consumers")))
	shown.Lead = "Those of AMQP. Groups of Kafka consumers are on their topics’ pages."
	return shown
}

// consumersOf has the first of a queue's or a channel's. The filter finds the rest in the whole list.
func (v *visit) consumersOf(o object, filter string) *table {
	all := o.list("consumer_details")
	t := consumerListing.within("", "Consumers", consumerListing.empty).plain(all[:min(len(all), partSize)])
	if len(all) > partSize {
		t.Actions = []link{{Label: "All " + plural(len(all), "consumer"), Address: address("consumers", "vhost", o.text("vhost"), "filter", filter)}}
	}
	return t
}
