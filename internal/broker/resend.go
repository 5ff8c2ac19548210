package broker

import (
	"cmp"
	"fmt"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/drops"
	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/shard"
	"github.com/usagi-mq/usagi/internal/wall"
)

// A destination is a queue that a [Transfer] sends messages to.
type destination struct {
	name    string
	queue   *catalog.Queue
	refusal error
	checked bool
	// full lasts for the rest of the transfer, so that no message overtakes one that was turned away.
	full bool

	count int
	bytes int64
	// before is what waited in a queue with limits when it was last looked at, less what had been sent by then.
	before *shard.Counts
}

// look notes how full the queue is.
func (d *destination) look(b *Broker) {
	state, _ := b.InspectNow(d.queue)
	d.before = &shard.Counts{Ready: state.Ready + state.Held - d.count, Bytes: state.Bytes - d.bytes}
}

// fits says whether there would be room for one more message, if none had left since the last look.
func (d *destination) fits(size int) bool {
	limits, length, bytes := d.queue.Settings(), d.before.Ready+d.count+1, d.before.Bytes+d.bytes+int64(size)
	return uint64(length) <= uint64(limits.MaxLength) && uint64(bytes) <= uint64(limits.MaxBytes) // Unlimited is the largest
}

func (t *Transfer) findTarget(name string) (*catalog.Queue, error) {
	if err := t.CheckWrite(name); err != nil {
		return nil, err
	}
	switch q := t.broker.catalog.Queue(t.Vhost(), name); {
	case q == nil:
		return nil, refusal.New(refusal.NotFound, "no queue '%s' in vhost '%s'", name, t.Vhost())
	case q == t.from && t.action == Move:
		return nil, whereTheyAre(q)
	default:
		if _, local := catalog.NodeOf(q.Shard()); local { // no outbox keeps messages for it until its node is back
			if state, _ := t.broker.InspectNow(q); state.Away {
				return nil, explain(q, t.broker.cluster.Unserved(q.Shard()))
			}
		}
		return q, nil
	}
}

func whereTheyAre(q *catalog.Queue) error {
	return refusal.New(refusal.Precondition, "%s is where they are already", q)
}

// destinationOf gives nil for a deletion. If the message must stay, it counts it as skipped.
func (t *Transfer) destinationOf(seen *shard.Seen) (_ *destination, ok bool) {
	name := t.chosen.To
	switch {
	case t.action == Delete:
		return nil, true
	case t.action == Move:
	case seen.Standing() == shard.Parked:
		name = t.from.Name
	case !seen.Message.Died(): // a publisher's own x-death could name any queue
		t.skip("", noDeadLetter, 1)
		return nil, false
	default:
		_, properties, _ := seen.Message.Parts()
		name = message.LastDeath(message.Headers(properties)).Queue
		if name == t.from.Name {
			t.skip(name, whereTheyAre(t.from).Error(), 1)
			return nil, false
		}
	}
	d := t.destinations[name]
	if d == nil {
		d = &destination{name: name}
		t.destinations[name] = d
	}
	if !d.checked {
		d.queue, d.refusal = t.findTarget(name)
		d.checked = true
	}
	if d.refusal != nil {
		t.skip(name, d.refusal.Error(), 1)
	} else if d.full {
		t.turnAway(d)
	}
	return d, d.refusal == nil && !d.full
}

func (t *Transfer) turnAway(d *destination) {
	d.full = true
	t.skip(d.name, fmt.Sprintf("%s is full", d.queue), 1)
}

func (t *Transfer) count(d *destination, size int) {
	if t.report.Count++; d != nil {
		d.count, d.bytes = d.count+1, d.bytes+int64(size)
	}
}

func limited(settings *queue.Settings) bool {
	return settings.MaxLength != queue.Unlimited || settings.MaxBytes != queue.Unlimited
}

// rehearse counts what carry would do, if no consumer made room meanwhile.
func (t *Transfer) rehearse(going []shard.Seen, to []*destination) {
	for i, d := range to {
		_, _, body := going[i].Message.Parts()
		if d != nil && limited(d.queue.Settings()) {
			if d.before == nil {
				d.look(t.broker)
			}
			if d.full || !d.fits(len(body)) {
				t.turnAway(d)
				continue
			}
		}
		t.count(d, len(body))
	}
}

// carry takes messages out of the queue and puts each in its destination.
func (t *Transfer) carry(browser *shard.Browser, going []shard.Seen, to []*destination) error {
	if len(going) == 0 {
		return nil
	}
	release, err := t.makeRoom(going)
	if err != nil {
		return err
	}
	defer release()
	now := wall.Now()
	for i, receipt := range browser.Withdraw(going) {
		switch m, d := going[i].Message.Message(), to[i]; {
		case receipt == shard.Receipt{}:
			t.skip("", gone, 1)
		case d == nil:
			t.Settle(&t.batch, receipt, shard.Acked)
			t.broker.discarded.Note(t.Vhost(), drops.Place{Name: t.from.Name}, drops.Deleted, 1, &m, now)
			t.count(nil, 0)
		case !d.full && t.resend(&going[i], receipt, d, now):
			t.count(d, len(m.Body))
		default:
			t.Settle(&t.batch, receipt, shard.Untouched)
			t.turnAway(d)
		}
	}
	if t.Submit(&t.batch); t.action != Delete && !t.Throttle(t.broker.Done()) { // a deletion may be what frees the disk
		return shard.ErrStopped
	}
	return nil
}

func (t *Transfer) makeRoom(going []shard.Seen) (release func(), err error) {
	weight := 0
	for i := range going {
		weight += len(going[i].Message)
	}
	if t.action == Delete {
		return func() {}, nil
	}
	return t.MakeRoom(weight)
}

// resend adds a message's publish and its ack to the batch, unless the queue is full: a transfer
// never makes one drop its head.
func (t *Transfer) resend(seen *shard.Seen, receipt shard.Receipt, d *destination, now int64) (taken bool) {
	q, m, extras := d.queue, seen.Message.Message(), seen.Message.Extras()
	var properties message.Properties
	_ = properties.Parse(m.Properties) // they were checked when they were published
	if t.action == Replay && seen.Standing() != shard.Parked {
		death := message.LastDeath(properties.Headers)
		m.Exchange, m.Key, extras.SoleKey = death.Exchange, death.Key, false
	} else {
		extras.Moved = extras.Died
	}
	// It starts afresh, but for a delay that its publisher asked for.
	if extras.Due <= now || extras.Returns > 0 || extras.Fate != 0 {
		extras.Due = 0
	}
	extras.Returns, extras.Fate, m.Time, m.Extras = 0, 0, now, &extras

	settings := q.Settings()
	target := shard.Target{
		Key:        queue.Key{Queue: q.ID, Lane: laneFor(settings, &m, properties.Priority)},
		Persistent: t.keeps(q, settings, !seen.Transient || properties.Persistent),
		Admission:  shard.Admission{Guarded: limited(settings), Gentle: true},
		Downgraded: properties.Persistent && !q.Durable,
	}
	add := func() {
		t.batch.partFor(q).Enqueue(&m, []shard.Target{target}, shard.Check{})
		t.Settle(&t.batch, receipt, shard.Acked)
	}
	if !target.Guarded {
		add()
		return true
	}
	// Another shard cannot count those that are still in the outbox, so they must arrive before its limit is near.
	if t.far != nil && q.Shard() != t.from.Shard() && (d.before == nil || !d.fits(len(m.Body))) {
		if t.Submit(&t.batch); t.await() != nil {
			return false
		}
		d.look(t.broker)
	}
	// Those on their way take up room, which a consumer may free once they, and its lease, are on disk.
	return t.offer(add) || t.await() == nil && t.offer(add)
}

// offer submits what add puts in the batch by itself, so that it can be refused alone.
func (t *Transfer) offer(add func()) (taken bool) {
	if t.Submit(&t.batch); t.doubt != nil {
		return false
	}
	add()
	taken, err := t.submitWhole(&t.batch)
	if t.doubt = cmp.Or(t.doubt, err); taken {
		t.Submit(&t.batch)
	}
	t.batch.Reset()
	return taken
}
