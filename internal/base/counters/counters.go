// Package counters names what is counted about a queue, a channel or a connection. Counts start at
// zero with the node and only grow; whoever wants a rate takes two readings.
package counters

// Kind is something that happens to messages.
type Kind uint8

// The kinds. A queue counts those up to Ack.
const (
	Publish Kind = iota
	Deliver
	DeliverNoAck
	Get
	GetNoAck
	GetEmpty
	Redeliver // is one of the four kinds of delivery as well
	Ack
	Confirm
	Return // unroutable, and given back
	Drop   // unroutable, and not
	BytesIn
	BytesOut
	kinds
)

// Counts has a count for each Kind. Its owner guards it.
type Counts [kinds]uint64

// Add adds other counts to these.
func (c *Counts) Add(more *Counts) {
	for kind, n := range more {
		c[kind] += n
	}
}

// CountDelivery counts one delivery, which was pushed to a consumer or else asked for.
func (c *Counts) CountDelivery(pushed, autoAck, redelivered bool) {
	kind := Get
	if pushed {
		kind = Deliver
	}
	if autoAck {
		kind++
	}
	c[kind]++
	if redelivered {
		c[Redeliver]++
	}
}

// Deliveries sums the four kinds of delivery.
func (c *Counts) Deliveries() uint64 { return c[Deliver] + c[DeliverNoAck] + c[Get] + c[GetNoAck] }
