package console

import (
	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func (v *visit) consumerListing() listing[apitypes.ConsumerInfo] {
	c := new(apitypes.ConsumerInfo)
	return listing[apitypes.ConsumerInfo]{
		row: c, noun: "consumers", empty: "No AMQP client is consuming.", also: []any{&c.Queue, &c.Channel, &c.AckRequired, &c.Exclusive, &c.Active},
		filterBy: []any{&c.Tag, &c.Queue.Name, &c.Channel.Name, &c.Channel.Client, &c.Channel.User},
		fields: []field{
			textField("Tag", &c.Tag).badged(func() []string {
				return []string{when(!c.AckRequired, "auto-ack"), when(c.Exclusive, "exclusive"), when(!c.Active, "waiting")}
			}),
			{"Queue", &c.Queue.Name, "name", func() cell {
				return cell{Text: c.Queue.Name, Address: when(!v.isWithheld(c.Queue.Vhost), addressOf("queue", c.Queue.Vhost, c.Queue.Name))}
			}},
			{"Channel", &c.Channel.Client, "wide", func() cell {
				return v.channelCell(c.Channel.ClientIdentity, c.Channel.Client, c.Channel.Number, c.Queue.Vhost)
			}},
			textField("User", &c.Channel.User), prefetchField(&c.Prefetch),
		},
	}
}

func listConsumers(v *visit) *view {
	l := v.consumerListing()
	shown := listView("Consumers", l.acrossVhosts(v, &l.row.Queue.Vhost).read(v, v.scoped("consumers")))
	shown.Lead = "Those of AMQP. Groups of Kafka consumers have a page of their own."
	return shown
}

// consumersOf shows the first consumers of the page's queue or channel, and links to the rest in the filtered list.
// counted is how many there should be: a queue's leader counts them, but each is described by the node it is connected to.
func (v *visit) consumersOf(all []apitypes.ConsumerInfo, counted int, vhost string) *table {
	l := v.consumerListing()
	t := l.within("", "Consumers", l.empty).plain(all[:min(len(all), smallPageSize)])
	if len(all) > smallPageSize {
		t.Actions = []link{{Label: "All " + english.Plural(len(all), "consumer", ""), Address: address("consumers", "vhost", vhost, "filter", v.name())}}
	}
	if missing := counted - len(all); missing > 0 && v.clustered {
		t.Empty, t.Gaps = "There are no consumers that you can see.", "Not examined: "+english.Plural(missing, "consumer", "")+" that no node described."
	}
	return t
}
