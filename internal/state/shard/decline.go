package shard

import "slices"

// A message that the broker itself moves has no publisher to resend it, so its new queue must not lose it silently.
// That queue declines the message if it has been deleted meanwhile. Otherwise it counts the message from admission on,
// so that a deletion sees it. A declined message stays with the caller, or comes back from the outbox (fallback.go).

// Decline is why a queue did not take a message that was [GuardFlags.Declinable].
type Decline uint8

// The reasons. The last two are only for a message that is [GuardFlags.NeverEvicts].
const (
	Deleted Decline = iota + 1
	Full
	// Relocating says that the queue is between two shards, so its length is unknown.
	Relocating
)

// declineShift is the bit at which a refused token holds its Decline. A declinable message's token must fit below it.
const declineShift = 60

// Mark returns the refused token that reports a declined message.
func (d Decline) Mark(token uint64) uint64 { return token | uint64(d)<<declineShift }

// DeclineOf undoes Mark. The Decline is zero for a message that was refused in the ordinary way.
func DeclineOf(marked uint64) (token uint64, _ Decline) {
	return marked & (1<<declineShift - 1), Decline(marked >> declineShift)
}

// AckUnlessDeclined adds the ack that goes with the batch's latest declinable message. If that is declined,
// the receipt is still to be settled.
func (b *Batch) AckUnlessDeclined(receipt Receipt) {
	b.Settle(receipt, Acked)
	for i := range slices.Backward(b.guards) {
		if b.guards[i].target.Declinable {
			b.guards[i].ack = len(b.settlements)
			return
		}
	}
}

// declines returns why a queue, which may be nil, would not take a declinable message, or zero if it would.
func declines(q *liveQueue, g *guard) Decline {
	switch {
	case q == nil || q.closed:
		return Deleted
	case !g.target.NeverEvicts:
		return 0
	case q.relocation.stage == relocated, !q.serving && (limit(q.MaxLength) != never || limit(q.MaxBytes) != never):
		return Relocating
	case q.exceeds(q.lengthWith(g.size)):
		return Full
	}
	return 0
}

// decline takes a message and its ack out of a batch, if its queue declines it. A queue that has declined one message
// declines the rest of the batch, which would otherwise overtake it.
func (v *verdict) decline(b *Batch, q *liveQueue, g *guard) (declined bool) {
	reason := v.declined[g.target.Queue]
	if reason == 0 {
		reason = declines(q, g)
	}
	if reason == 0 {
		return false
	}
	if v.declined == nil {
		v.declined = map[uint64]Decline{}
	}
	v.declined[g.target.Queue] = reason
	v.refused = append(v.refused, reason.Mark(g.token))
	b.records[g.offset] |= flagVoid
	if g.ack > 0 {
		b.settlements[g.ack-1] = settlement{}
	}
	return true
}

// dropDeclinedAcks closes the holes that decline has left in the batch's settlements.
func (v *verdict) dropDeclinedAcks(b *Batch) {
	if v.declined != nil {
		b.settlements = slices.DeleteFunc(b.settlements, func(s settlement) bool { return s.consumer == nil })
	}
}
