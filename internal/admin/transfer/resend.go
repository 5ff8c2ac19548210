package transfer

import (
	"cmp"
	"fmt"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A destination is a queue that a [Transfer] sends messages to.
type destination struct {
	name    string
	queue   *catalog.Queue
	refusal error
	checked bool
	// declined lasts for the rest of the transfer, so that no message overtakes one that was declined.
	declined shard.Decline

	count int
	bytes int64
	// before is what waited in a queue with limits when it was last measured, less what had been sent by then.
	before *shard.Counts
}

// measure finds out how full the queue is.
func (d *destination) measure(b *broker.Broker) {
	state, _ := b.InspectNow(d.queue)
	d.before = &shard.Counts{Ready: state.Ready + state.Held - d.count, Bytes: state.Bytes - d.bytes}
}

// fits reports whether there would be room for one more message, if none had left since it was measured.
func (d *destination) fits(seen *shard.BrowsedMessage) bool {
	if d.before == nil {
		return true
	}
	limits, length, bytes := d.queue.Settings(), d.before.Ready+d.count+1, d.before.Bytes+d.bytes+int64(bodySize(seen))
	return uint64(length) <= uint64(limits.MaxLength) && uint64(bytes) <= uint64(limits.MaxBytes) // Unlimited is the largest
}

func (t *Transfer) findTarget(name string) (*catalog.Queue, error) {
	if err := t.CheckWrite(name); err != nil {
		return nil, err
	}
	switch q := t.Broker().Catalog().Queue(t.Vhost(), name); {
	case q == nil:
		return nil, refusal.New(refusal.NotFound, "no queue '%s' in vhost '%s'", name, t.Vhost())
	case q == t.from && t.action == Move:
		return nil, errSameQueue(q)
	default:
		if _, local := catalog.NodeOf(q.Shard()); local { // no outbox keeps messages for it until its node is back
			if state, _ := t.Broker().InspectNow(q); state.Away {
				return nil, broker.QueueError(q, t.Broker().Cluster().Unserved(q.Shard()))
			}
		}
		return q, nil
	}
}

func errSameQueue(q *catalog.Queue) error {
	return refusal.New(refusal.Precondition, "%s is where they are already", q)
}

// destinationOf returns nil for a deletion. If the message must stay, it counts it as skipped.
func (t *Transfer) destinationOf(seen *shard.BrowsedMessage) (_ *destination, ok bool) {
	name := t.chosen.To
	switch {
	case t.action == Delete:
		return nil, true
	case t.action == Move:
	case seen.State() == shard.Parked:
		name = t.from.Name
	case !seen.Message.Died(): // a publisher's own x-death could name any queue
		t.skip("", noDeadLetter, 1)
		return nil, false
	default:
		_, properties, _ := seen.Message.Parts()
		name = message.LastDeath(message.Headers(properties)).Queue
		if name == t.from.Name {
			t.skip(name, errSameQueue(t.from).Error(), 1)
			return nil, false
		}
	}
	d := t.destinations[name]
	if d == nil {
		d = &destination{name: name}
		t.destinations[name] = d
	}
	if !d.checked && d.declined == 0 {
		t.checkDestination(d)
	}
	if d.declined != 0 {
		t.skipDeclined(d, d.declined, 1)
	} else if d.refusal != nil {
		t.skip(name, d.refusal.Error(), 1)
	}
	return d, d.refusal == nil && d.declined == 0
}

// checkDestination keeps to the queue that it first found, and not to a later one of that name.
func (t *Transfer) checkDestination(d *destination) {
	var found *catalog.Queue
	found, d.refusal = t.findTarget(d.name)
	d.queue, d.checked = cmp.Or(d.queue, found), true
	if found != d.queue && !t.Broker().Catalog().Has(d.queue) {
		d.declined = shard.Deleted
	}
}

// skipDeclined counts messages that stay because their destination has declined them.
func (t *Transfer) skipDeclined(d *destination, reason shard.Decline, n int) {
	d.declined = reason
	why := [...]string{shard.Deleted: "has been deleted", shard.Full: "is full", shard.Relocating: "is changing its shard: try again"}
	t.skip(d.name, fmt.Sprintf("%s %s", d.queue, why[reason]), n)
}

// countReturned takes back the count of those that were declined in another shard.
func (t *Transfer) countReturned() {
	for returned, n := range t.scan.TakeReturned() {
		for _, d := range t.destinations {
			if d.queue != nil && d.queue.ID == returned.Queue {
				t.report.Count, d.count = t.report.Count-n, d.count-n
				t.skipDeclined(d, returned.Reason, n)
			}
		}
	}
}

// count notes that a message has gone, or with -1 that it has not after all.
func (t *Transfer) count(d *destination, n int, seen *shard.BrowsedMessage) {
	t.report.Count += n
	if d != nil {
		d.count, d.bytes = d.count+n, d.bytes+int64(n*bodySize(seen))
	}
}

func bodySize(seen *shard.BrowsedMessage) int {
	_, _, body := seen.Message.Parts()
	return len(body)
}

// measure makes sure that each of some destinations that has limits has been measured.
func (t *Transfer) measure(to []*destination) {
	for _, d := range to {
		if d != nil && d.before == nil && broker.Limited(d.queue.Settings()) && t.await() == nil {
			d.measure(t.Broker())
		}
	}
}

// countDryRun counts what execute would do, if no consumer made room meanwhile.
func (t *Transfer) countDryRun(going []shard.BrowsedMessage, to []*destination) {
	t.measure(to)
	t.dryRun.Count(going, func(i int) bool {
		d := to[i]
		if d != nil && (d.declined != 0 || !d.fits(&going[i])) {
			t.skipDeclined(d, shard.Full, 1)
			return false
		}
		t.count(d, 1, &going[i])
		return true
	})
}

// A withdrawal is a message that a transfer has taken out of its queue.
type withdrawal struct {
	*shard.BrowsedMessage
	receipt shard.Receipt
	to      *destination
}

// execute takes messages out of the queue and puts each in its destination.
func (t *Transfer) execute(going []shard.BrowsedMessage, to []*destination) error {
	if len(going) == 0 {
		return nil
	}
	release, err := t.admit(going)
	if err != nil {
		return err
	}
	defer release()
	t.measure(to)
	receipts, missed := t.scan.Withdraw(going)
	t.skipGone(missed)
	withdrawn := t.withdrawn[:0]
	now := clock.Now()
	for i, receipt := range receipts {
		switch {
		case receipt == shard.Receipt{}:
		case to[i] == nil:
			t.Settle(&t.batch, receipt, shard.Acked)
			m := going[i].Message.Message()
			t.Broker().Discarded().Record(t.Vhost(), drops.Place{Name: t.from.Name, Exchange: t.from.Delays}, drops.Deleted, 1, &m, now)
			t.count(nil, 1, &going[i])
		default:
			withdrawn = append(withdrawn, withdrawal{&going[i], receipt, to[i]})
		}
	}
	t.withdrawn = withdrawn
	t.resendAll(withdrawn)
	t.Submit(&t.batch)
	if t.action != Delete && !t.Throttle(t.Broker().Done()) { // a deletion may be what frees the disk
		return shard.ErrStopped
	}
	return nil
}

func (t *Transfer) admit(going []shard.BrowsedMessage) (release func(), err error) {
	weight := 0
	for i := range going {
		weight += len(going[i].Message)
	}
	if t.action == Delete {
		return func() {}, nil
	}
	return t.Broker().Admit(weight, broker.Refuse)
}

// fruitlessOffers in a row show that a destination is full. Those on their way take up room, which a consumer
// may free only once they, and then its delivery mark, are on disk.
const fruitlessOffers = 3

// resendAll offers messages for as long as consumers make room, and puts back the rest: a transfer never makes a
// queue drop its head.
func (t *Transfer) resendAll(withdrawn []withdrawal) {
	for fruitless := 0; len(withdrawn) > 0 && fruitless < fruitlessOffers && t.awaitErr == nil; {
		offered := len(withdrawn)
		withdrawn = t.offer(withdrawn)
		fruitless++
		if len(withdrawn) < offered {
			fruitless = 0
		}
		var full []*destination
		for _, w := range withdrawn {
			w.to.before, full = nil, append(full, w.to)
		}
		t.measure(full)
	}
	for _, w := range withdrawn {
		t.putBack(w, shard.Full)
	}
}

func (t *Transfer) putBack(w withdrawal, reason shard.Decline) {
	t.Settle(&t.batch, w.receipt, shard.Untouched)
	t.skipDeclined(w.to, cmp.Or(w.to.declined, reason), 1)
}

// offer sends those that seem to fit, and returns those that found no room.
func (t *Transfer) offer(withdrawn []withdrawal) (left []withdrawal) {
	t.resender.Begin(t.Client, &t.batch)
	verdicts, full, now := make([]shard.Decline, len(withdrawn)), map[*destination]bool{}, clock.Now()
	for i, w := range withdrawn {
		switch {
		case w.to.declined != 0:
			verdicts[i] = w.to.declined
		case full[w.to] || !w.to.fits(w.BrowsedMessage):
			verdicts[i], full[w.to] = shard.Full, true
		default:
			t.resend(w, i, now)
			t.count(w.to, 1, w.BrowsedMessage)
		}
	}
	err := t.resender.Submit(func(i int, reason shard.Decline) {
		verdicts[i] = reason
		t.count(withdrawn[i].to, -1, withdrawn[i].BrowsedMessage)
	})
	t.awaitErr = cmp.Or(t.awaitErr, err)
	for i, w := range withdrawn {
		if verdicts[i] == shard.Full && w.to.declined == 0 {
			left = append(left, w)
		} else if verdicts[i] != 0 {
			t.putBack(w, verdicts[i])
		}
	}
	return left
}

// resend adds a message's publish and its ack to the batch.
func (t *Transfer) resend(w withdrawal, index int, now int64) {
	m, extras := w.Message.Message(), &t.extras
	*extras = w.Message.Extras()
	var properties message.Properties
	_ = properties.Parse(m.Properties) // they were checked when they were published
	if t.action == Replay && w.State() != shard.Parked {
		death := message.LastDeath(properties.Headers)
		m.Exchange, m.Key, extras.SoleKey = death.Exchange, death.Key, false
	} else {
		extras.Moved = extras.Died
	}
	// It starts afresh, but for a delay that its publisher asked for.
	if extras.Due <= now || extras.Returns > 0 || extras.DeathReason != 0 {
		extras.Due = 0
	}
	extras.Returns, extras.DeathReason, extras.ID, m.Time, m.Extras = 0, 0, message.LocalID{}, now, extras

	resend := broker.Resend{Original: w.receipt, To: w.to.queue, Message: &m, Properties: &properties, WasPersistent: !w.Transient}
	t.resender.Add(index, resend, func() shard.Fallback {
		head := w.Message[:len(w.Message)-len(m.Body)].AppendWithID(nil, w.ID())
		return shard.Fallback{To: backlog.Key{Queue: t.from.ID, Lane: w.ReturnLane()}, Head: head, Scan: t.scan.ID}
	})
}
